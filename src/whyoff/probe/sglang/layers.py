"""Sends a batch through one layer of each kind, to see which kernels it reaches and which tuned files it looks for."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ..simulation import machine, stand_in
from .startup import defined

BATCH = 16
_MULTIPLIES = re.compile(r"gem[mv]|matmul|(^|_)b?mm(_|$)|linear|moe|marlin|experts", re.IGNORECASE)
_HELPS = re.compile(r"align|topk|_sum|permute|reorder|prepare|preprocess|shuffle|workspace|quant(ize)?$|^get_|^[A-Z]")


@dataclass
class Pass:
    """What one layer did with a batch."""

    layer: Any
    kernels: list[stand_in.Kernel] = field(default_factory=list)
    lookups: list[machine.Lookup] = field(default_factory=list)
    errors: list[BaseException] = field(default_factory=list)
    finished: bool = False
    first_kernel: int = 0

    @property
    def gemm(self) -> stand_in.Kernel | None:
        """The first kernel that multiplies, as opposed to those that sort, quantize or sum around it."""
        for kernel in self.kernels:
            function = kernel.name.rpartition(".")[2]
            if _MULTIPLIES.search(function) and not _HELPS.search(function):
                return kernel
        return None

    @property
    def reads_tuned_file(self) -> bool:
        """Some layers look for a file only to choose between Triton and another kernel."""
        return bool(self.lookups) and (self.gemm is None or self.gemm.name.startswith("triton."))

    @property
    def named_backend(self) -> str | None:
        """The backend that an MoE layer was built for, unless that is Triton.

        A quantization method may keep a Triton runner and still call another kernel, so that name proves nothing.
        """
        if not is_a(self.layer, "FusedMoE") or self.reads_tuned_file:
            return None
        runner = getattr(vars(self.layer).get("scheme") or self.layer.quant_method, "runner", None)
        name = str((getattr(runner, "runner_backend", None) or defined("get_moe_runner_backend")()).value)
        return None if name in ("auto", "triton") else name

    @property
    def is_known(self) -> bool:
        """Whether it is clear which kernel does this layer's work."""
        return bool(self.finished or self.gemm or self.named_backend)


def is_a(layer: Any, class_name: str) -> bool:
    return any(each.__name__ == class_name for each in type(layer).__mro__)


def _with_what_is_missing(kind: Any) -> type:
    """The class of a layer whose preparation stopped halfway: what it would have gained is stood in."""

    def attribute(layer: Any, name: str) -> Any:
        try:
            return kind.__getattr__(layer, name)
        except AttributeError:
            return stand_in.StandIn(f"the prepared layer's {name}", is_result=True)

    return type(kind.__name__, (kind,), {"__getattr__": attribute})


@contextlib.contextmanager
def _watched(layer: Any) -> Iterator[Pass]:
    seen = Pass(layer)
    try:  # some kernels are chosen as the loaded weights are rearranged, which itself may need a GPU
        with torch.no_grad():
            layer.quant_method.process_weights_after_loading(layer)
    except Exception as error:
        seen.errors.append(error)
        layer.__class__ = _with_what_is_missing(type(layer))
    seen.first_kernel, lookups = len(stand_in.kernels), len(machine.lookups)
    try:
        with torch.no_grad():
            yield seen
        seen.finished = True
    except Exception as error:
        seen.errors.append(error)
    seen.kernels = stand_in.kernels[seen.first_kernel :]
    seen.lookups = [each for each in machine.lookups[lookups:] if re.search(r"device_name=[^/]*\.json$", each.path)]


def _distinct(model: Any, class_name: str) -> list[tuple[str, Any]]:
    kinds: dict[Any, tuple[str, Any]] = {}
    for name, layer in model.named_modules():
        if is_a(layer, class_name) and getattr(layer, "quant_method", None) is not None:
            shapes = tuple(each.shape for each in layer._parameters.values() if each is not None)
            kinds.setdefault((type(layer.quant_method), type(vars(layer).get("scheme")), shapes), (name, layer))
    return list(kinds.values())


def _routing(block: Any, layer: Any, hidden: Any) -> Any:
    """The router's output in the form that this block's own top-k gives it."""
    experts = layer.num_experts - getattr(layer, "num_fused_shared_experts", 0)
    logits = torch.empty(BATCH, experts, dtype=torch.float32, device="cuda")
    router = next((each for each in block.children() if is_a(each, "TopK")), None)
    with contextlib.suppress(Exception):
        routing = router(hidden, logits)  # type: ignore[misc]
        if type(routing).__name__ != "StandardTopKOutput":
            return routing
    top_k = layer.moe_runner_config.top_k or layer.top_k or router.topk_config.top_k  # type: ignore[union-attr]
    weights, ids = (torch.empty(BATCH, top_k, dtype=each, device="cuda") for each in (torch.float32, torch.int32))
    return defined("StandardTopKOutput")(weights, ids, logits)


def experts(model: Any, dtype: Any) -> list[Pass]:
    with contextlib.suppress(TypeError):  # a real batch sets these first
        defined("set_dp_buffer_len")(BATCH, BATCH, False)
        defined("set_is_extend_in_batch")(False)
    passes = []
    for name, layer in _distinct(model, "FusedMoE"):
        with _watched(layer) as seen:
            hidden = torch.empty(BATCH, layer.hidden_size, dtype=dtype, device="cuda")
            routing = _routing(model.get_submodule(name.rpartition(".")[0]), layer, hidden)
            seen.first_kernel = len(stand_in.kernels)
            layer(hidden, routing)
        passes.append(seen)
    return passes


def linears(model: Any, dtype: Any) -> list[Pass]:
    passes = []
    for _, layer in _distinct(model, "LinearBase"):
        width = getattr(layer, "input_size_per_partition", layer.input_size)
        with _watched(layer) as seen:
            layer.quant_method.apply(layer, torch.empty(BATCH, width, dtype=dtype, device="cuda"), None)
        passes.append(seen)
    return passes
