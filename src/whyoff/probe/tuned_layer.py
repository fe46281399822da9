"""The MoE layer behind a tuned file, read off the engine's call that picks its tile. It serves any engine."""

import inspect
import os
from typing import Any

from .choices import PICKER, choices
from .provenance.node import relative
from .provenance.trace import Call
from .simulation.machine import Lookup
from .simulation.stand_in import Kernel

_QUANTIZATIONS = ("fp8_w8a8", "int8_w8a8", "int8_w8a16", "int4_w4a16")


def _shape(given: dict[str, Any], options: dict[str, Any], module: Any) -> dict[str, Any]:
    experts, hidden, width = given["w2_shape"]
    used = [name for name in _QUANTIZATIONS if options.get(f"use_{name}") is True or given["dtype"] == name]
    width *= 2 if "int4_w4a16" in used else 1  # two weights to a byte
    everywhere = getattr(module, "global_num_experts", None) or getattr(module, "num_experts", None)
    shared = getattr(module, "num_fused_shared_experts", 0)
    return {
        "experts": experts,
        "width": width,
        "hidden": hidden,
        "topk": given["top_k"],
        "activations": "fp16" if ".float16" in repr(options.get("compute_type")) else "bf16",
        "quantization": used[0] if used else None,
        "block": list(given["block_shape"]) if any(given.get("block_shape") or ()) else None,
        "per_channel": True in (given.get("per_channel_quant"), options.get("per_channel_quant") is True),
        "gated": given["w1_shape"][1] != width,
        "remote_experts": max(everywhere - experts, 0) if isinstance(everywhere, int) else 0,
        "shared_experts": shared if isinstance(shared, int) else 0,
    }


def details(tries: list[Lookup], gemm: Kernel | None, module: Any) -> dict[str, Any]:
    """`searched` and `layer` of a `KernelConfig`, from the look-ups of one file name by one layer of the model."""
    found: dict[str, Any] = {"searched": list(dict.fromkeys(relative(os.path.dirname(each.path)) for each in tries))}
    call: Call | None = tries[0].call
    while call and call.code.co_name != PICKER:
        call = call.caller
    if call is None or call.caller is None or tries[0].path.endswith("_down.json"):
        return found
    picker, options = call.frame.f_globals[PICKER], gemm.options if gemm else {}
    try:
        given = {name: call.frame.f_locals[name] for name in inspect.signature(picker).parameters}
        shape = _shape(given, options, module)
    except (KeyError, TypeError, ValueError):  # this release describes its layer in another way
        return found
    return found | {
        "layer": {
            "shape": shape,
            "choices": choices(picker, given),
            "separate_down": bool(given.get("return_down_config")),
            "swaps_operands": any(name.lower() == "swap_ab" for name in options),
            "file": relative(call.caller.file),
            "line": call.caller_line,
        }
    }
