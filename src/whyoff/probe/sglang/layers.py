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
_MULTIPLIES = re.compile(r"gemm|matmul|(^|_)b?mm(_|$)|linear|moe|marlin|experts", re.IGNORECASE)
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


def is_a(layer: Any, class_name: str) -> bool:
    return any(each.__name__ == class_name for each in type(layer).__mro__)


@contextlib.contextmanager
def _watched(layer: Any) -> Iterator[Pass]:
    seen = Pass(layer)
    try:  # some kernels are chosen as the loaded weights are rearranged, which itself may need a GPU
        with torch.no_grad():
            layer.quant_method.process_weights_after_loading(layer)
    except Exception as error:
        seen.errors.append(error)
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
            kinds.setdefault((type(layer.quant_method), type(getattr(layer, "scheme", None)), shapes), (name, layer))
    return list(kinds.values())


def _routing(block: Any, layer: Any, hidden: Any) -> Any:
    """The router's output in the form that this block's own top-k gives it."""
    experts = layer.num_experts - getattr(layer, "num_fused_shared_experts", 0)
    logits = torch.empty(BATCH, experts, dtype=torch.float32, device="cuda")
    with contextlib.suppress(Exception):
        routing = next(each for each in block.children() if is_a(each, "TopK"))(hidden, logits)
        if type(routing).__name__ != "StandardTopKOutput":
            return routing
    top_k = layer.moe_runner_config.top_k or layer.top_k
    weights, ids = (torch.empty(BATCH, top_k, dtype=each, device="cuda") for each in (torch.float32, torch.int32))
    return defined("StandardTopKOutput")(weights, ids, logits)


def experts(model: Any, dtype: Any) -> list[Pass]:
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
