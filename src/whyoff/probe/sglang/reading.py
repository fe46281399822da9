"""Puts together what a finished start-up shows: every feature, the tuned files and any crash."""

import traceback
from collections.abc import Callable

from .. import flashinfer, outcome
from ..provenance import failures
from ..provenance.statements import Statements
from ..server import Message
from ..verdict import Verdict
from . import features, kernel_features
from .layers import Pass
from .patches import progress


def _verdicts(reader: features.Reader, experts: list[Pass], linears: list[Pass]) -> dict[str, Verdict]:
    verdicts: dict[str, Verdict] = {}
    readings: dict[str, Callable[[], Verdict]] = {
        "decode-cuda-graphs": lambda: features.graphs(reader, "decode"),
        "prefill-cuda-graphs": lambda: features.graphs(reader, "prefill"),
        "torch-compile": lambda: features.torch_compile(reader, verdicts["decode-cuda-graphs"]),
        "allreduce-fusion": lambda: features.allreduce_fusion(reader),
        "custom-allreduce": lambda: features.custom_allreduce(reader),
        "attention-backend": lambda: features.attention(reader),
        "overlap-scheduling": lambda: features.overlap(reader),
        "prefix-cache": lambda: features.prefix_cache(reader),
    }
    if reader.model is not None:
        readings |= {
            "moe-backend": lambda: kernel_features.moe_backend(reader, experts),
            "gemm-backend": lambda: kernel_features.gemm_backend(reader, linears),
            "kernel-autotune": lambda: kernel_features.autotune(reader, experts + linears),
            "moe-config": lambda: kernel_features.tuned_config(reader, experts, "moe-config"),
            "dense-config": lambda: kernel_features.tuned_config(reader, linears, "dense-config"),
            "moe-sum-fusion": lambda: kernel_features.sum_fusion(reader, experts),
            "shared-experts-fusion": lambda: kernel_features.shared_experts(reader, experts),
        }
    for feature in features.SWITCHES:
        try:
            verdicts[feature] = readings.get(feature, reader.unknown)().checked()
        except Exception as error:
            traceback.print_exc()
            verdicts[feature] = Verdict("unknown", reason=f"reading it failed with {failures.describe(error)}")
    return verdicts


def _traits(has_experts: bool) -> list[str]:
    config = getattr(progress.objects.get("Scheduler"), "model_config", None)
    if config is None:
        return []
    kind = config.quantization or str(config.dtype).removeprefix("torch.")
    return [kind, *["MoE"] * has_experts, *["multimodal"] * bool(config.is_multimodal)]


def read(statements: Statements, experts: list[Pass], linears: list[Pass], installed: bool) -> Message:
    verdicts = _verdicts(features.Reader(statements), experts, linears)
    files = kernel_features.tuned_files(experts, "moe-config") + kernel_features.tuned_files(linears, "dense-config")
    if kernel_features.tunable(experts) and (bundled := flashinfer.bundled_tuning_file()):
        files.append(bundled)
    in_layers = [each.errors[0] for each in experts + linears if each.errors]
    crash, stumbles = outcome.of_start_up(progress.errors, in_layers, statements, installed)
    return {
        "features": {feature: verdict.export() for feature, verdict in verdicts.items()},
        "kernel_configs": files,
        "crash": crash,
        "stumbles": stumbles,
        "traits": _traits(bool(experts)),
    }
