"""The engine's own MoE kernel, the function that launches it and the one that picks its tile. Found by name."""

import contextlib
import importlib
import inspect
import os
import re
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import triton.language as tl
from triton.runtime.jit import JITFunction

from ..choices import PICKER, choices
from .excerpt import Excerpts

Message = dict[str, Any]
_QUANTIZATIONS = ("fp8_w8a8", "int8_w8a8", "int8_w8a16", "int4_w4a16")
GROWING = {"EM", "num_valid_tokens"}
"""Triton would compile again for each way that these divide by 16. They are only compared and divided."""


class _Unset:
    """Settings that were never given, and a log that goes nowhere."""

    def __getattr__(self, _: str) -> "_Unset":
        return self

    def __call__(self, *_: Any, **__: Any) -> "_Unset":
        return self

    def __bool__(self) -> bool:
        return False


class _Platform:
    """vLLM's own asks its compiled extension."""

    def __init__(self, card: Message) -> None:
        self.name, self.number = card["name"], card["capability"][0] * 10 + card["capability"][1]
        self.integrated = card["integrated"]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def number(wanted: Any) -> int:
            return int(wanted if isinstance(wanted, int) else wanted[0] * 10 + wanted[1])

        answers: dict[str, Callable[..., Any]] = {
            "get_device_name": lambda *_, **__: self.name,
            "is_integrated_gpu": lambda *_: self.integrated,
            "is_device_capability": lambda wanted, *_: number(wanted) == self.number,
            "has_device_capability": lambda wanted, *_: number(wanted) <= self.number,
            "is_device_capability_family": lambda wanted, *_: number(wanted) // 10 == self.number // 10,
        }
        if name not in answers and not name.startswith("is_"):
            raise AttributeError(f"whyoff's stand-in for current_platform has no {name}")
        return answers.get(name, lambda *_: name.startswith("is_cuda"))


def _call(function: Any, **offered: Any) -> Any:
    """With those of the arguments that this release's function takes."""
    return function(**{name: offered[name] for name in inspect.signature(function).parameters if name in offered})


class Engine:
    def __init__(self, setup: Message) -> None:
        self.shape, self.scale = setup["shape"], None
        self.launched: list[Any] = []
        self.run_kernel: Callable[..., Any] = JITFunction.run
        self.flags = {f"use_{name}": name == self.shape["quantization"] for name in _QUANTIZATIONS}
        self.dtype = torch.bfloat16 if self.shape["activations"] == "bf16" else torch.float16
        self.ours = {
            "triton": importlib.import_module("triton"),
            "tl": tl,
            "re": re,  # these two would need packages of the engine's that a host with just torch lacks
            "is_arch_support_pdl": lambda: setup["card"]["capability"][0] >= 9,
            "current_platform": _Platform(setup["card"]),
            "ops": _Unset(),
            **dict.fromkeys(("logger", "get_global_server_args", "get_server_args", "get_exec"), _Unset()),
            "moe_align_block_size": lambda *_, **__: (True,),
        }
        Excerpts(setup["root"], setup["engine"], self._substitute)
        self.picking = importlib.import_module(setup["picker_module"])
        self.launching = importlib.import_module(setup["launcher_module"])
        self.launcher = getattr(self.launching, setup["launcher"])
        self.takes = set(inspect.signature(self.launcher).parameters)
        self.assign = getattr(self.launching, "_prepare_expert_assignment", None)
        self.unsorted: dict[int, bool] = {}
        JITFunction.run = lambda *given, **options: self._launch(*given, **options)

    def _substitute(self, name: str) -> Any:
        """Inputs are quantized once, ahead of time, so that only the GEMM is timed."""
        quantizes = re.fullmatch(r"\w*_quant_(fp8|int8)|scaled_(fp8|int8)_quant", name)
        return (lambda given, *_, **__: (given, self.scale)) if quantizes else self.ours.get(name)

    def _launch(self, kernel: Any, *given: Any, **options: Any) -> None:
        if not vars(kernel).get("unspecialized"):
            vars(kernel)["unspecialized"] = True
            for parameter in kernel.params:
                parameter.do_not_specialize = parameter.do_not_specialize or parameter.name in GROWING
        self.launched.append(self.run_kernel(kernel, *given, **options))

    def skips_sorting(self, batch: int) -> bool:
        """Whether a batch is so small that the engine gives each token a block of its own."""
        if batch not in self.unsorted:
            shape, remote = self.shape, self.shape["remote_experts"]
            ids = torch.empty(batch, shape["topk"], dtype=torch.int32)
            self.unsorted[batch] = (
                bool(self.assign)
                and not remote
                and not _call(
                    self.assign,
                    topk_ids=ids,
                    config={"BLOCK_SIZE_M": 16},
                    num_tokens=batch,
                    top_k_num=shape["topk"],
                    global_num_experts=shape["experts"],
                    expert_map=None,
                    block_shape=shape["block"],
                    **self.flags,
                )[0]
            )
        return self.unsorted[batch]

    def uses_descriptors(self, step: Message) -> bool:
        """Whether the launcher must be told of a config's USE_TMA. Otherwise it reads the key itself."""
        return "b_use_tma" in self.takes and bool(step["config"].get("USE_TMA"))

    def multiply(self, step: Message, operands: Message) -> Any:
        """One GEMM, through the engine's launcher. Gives what Triton gave, or None if no Triton kernel ran."""
        down, config, tma = step["gemm"] == "down", dict(step["config"]), self.uses_descriptors(step)
        if "b_use_tma" in self.takes:
            config.pop("USE_TMA", None)
        offered = (
            operands
            | self.flags
            | {
                "bias": None,
                "B_zp": None,
                "config": config,
                "mul_routed_weight": down,
                "top_k": 1 if down else self.shape["topk"],
                "router_topk": self.shape["topk"],
                "compute_type": tl.bfloat16 if self.dtype == torch.bfloat16 else tl.float16,
                "per_channel_quant": self.shape["per_channel"],
                "block_shape": self.shape["block"],
                "filter_expert": bool(self.shape["remote_experts"]),
                "fuse_sum_all_reduce": step.get("sum") == "fused",
                "a_use_tma": tma and down,
                "b_use_tma": tma,
            }
        )
        self.scale, self.launched = operands["A_scale"], []
        self.launcher(**{name: value for name, value in offered.items() if name in self.takes})
        return self.launched[-1] if self.launched else None

    def look_up(self, weights: dict[str, tuple[int, ...]], variables: dict[str, str]) -> Message:
        """The files that the engine's own look-up tries, and what it then picks."""
        naming = getattr(self.picking, "get_config_dtype_str", None) or self.picking._get_config_dtype_str
        picker = getattr(self.picking, PICKER)
        offered = {
            "w1_shape": weights["up"],
            "w2_shape": weights["down"],
            "top_k": self.shape["topk"],
            "dtype": _call(naming, dtype=self.dtype, **self.flags),
            "block_shape": self.shape["block"],
            "per_channel_quant": self.shape["per_channel"],
            "return_down_config": True,
        }
        given = {name: offered[name] for name in inspect.signature(picker).parameters if name in offered}
        self.picking.get_moe_configs.cache_clear()
        with mock.patch.dict(os.environ, variables), _files_tried() as tried:
            picked = choices(picker, given)
        return {"tried": list(tried.items()), "choices": picked, "separate_down": "return_down_config" in given}


@contextlib.contextmanager
def _files_tried() -> Iterator[dict[str, bool]]:
    tried, real = dict[str, bool](), os.path.exists

    def exists(path: Any) -> bool:
        return tried.setdefault(str(path), real(path)) if "device_name=" in str(path) else real(path)

    with mock.patch("os.path.exists", exists):
        yield tried
