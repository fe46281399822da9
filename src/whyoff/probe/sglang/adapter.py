"""One SGLang rehearsal, stage by stage. A stage that fails keeps what the earlier ones found."""

import importlib
import os
import random
import re
import traceback
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .. import flashinfer, outcome
from ..command_line import CommandLine
from ..provenance import failures, node, switches, trace
from ..provenance.rewrite import Spelling
from ..provenance.settings import Settings, flatten
from ..provenance.statements import Statements
from ..provenance.values import plain
from ..server import Message, OutOfTime
from ..verdict import DEPTH, Verdict
from . import features, kernel_features, layers, patches, registry, startup

_ESSENTIAL = (
    r"(model|tokenizer)_path|\w*(tp|pp|dp|ep|cp)_size|nnodes|node_rank|device|\w*dtype|quantization|disaggregation_mode"
)
"""Settings that say what is served and on what. No fix may touch them."""


class Adapter:
    spelling = Spelling(
        files=r"/srt/(server_args\.py|arg_groups/)", holders=r"\w*server_args", setters=r"_?declare\w*|override"
    )

    def __init__(self, setup: Message) -> None:
        self.setup = setup
        node.roots[:] = [setup["root"], *map(os.path.dirname, setup["sources"].values())]

    def imported(self, module: ModuleType) -> None:
        patches.apply(module)

    def load(self) -> None:
        registry.narrow_listing()
        patches.stop_threads()
        for module in startup.MODULES:
            importlib.import_module(module)

    def rehearse(self, job: Message) -> Iterator[Message]:
        settings = Settings(
            r"ServerArgs|Resolv\w+|_ConfigBag|ParallelContext", r"ModelConfig|Pre[Tt]rainedConfig|QuantizationConfig"
        )
        random.seed(0)  # or two rehearsals of one launch would differ in their `random_seed`
        command_line, began, arguments, failure = CommandLine(), trace.now(), None, None
        try:
            arguments = startup.parse(job["arguments"], job["entry"] == "serve")
            startup.resolve(arguments)
        except BaseException as error:
            failure = error
        resolved = startup.values(arguments) if failure is None else command_line.parsed
        settings.values, settings.given = flatten(resolved, settings.records), command_line.given()
        settings.resolved_at = trace.now()
        values = {name: plain(value, name) for name, value in settings.values.items()} if failure is None else {}
        result = {
            "values": values,
            "given": {name: [each.flag, plain(each.value, name)] for name, each in settings.given.items()},
            "cards": startup.cards_per_host(values) if values else 0,
            "essential": [name for name in values if re.fullmatch(_ESSENTIAL, name)],
            "options": command_line.options() if job["explain"] else {},
            "switches": {
                feature: [name for name in values if re.fullmatch(pattern, name)]
                for feature, pattern in features.SWITCHES.items()
            },
        }
        pointless = job["unless"] and all(values.get(name) == value for name, value in job["unless"].items())
        goes_on = failure is None and not job["arguments_only"] and not pointless
        passes = self._start(arguments, settings) if goes_on else ([], [])

        statements, chosen = Statements(settings), switches.collect() if job["publish"] or job["against"] else {}
        if job["publish"]:
            switches.publish(os.path.join(self.setup["scratch"], job["publish"]), chosen)
        result["launch"] = outcome.of_arguments(failure, began, statements, self.setup["installed"])
        if goes_on:
            result |= self._read(statements, *passes)
        if job["explain"]:
            focus = [
                *result["switches"].get(job["focus"].replace("_", "-"), []),
                *command_line.meant_by(job["focus"], values),
            ]
            result["focus"] = list(dict.fromkeys(focus))
            result["causes"] = {name: _setting(statements, name, DEPTH if name in focus else 1) for name in values}
            result["rules"] = [rule.export(2) for name in result["focus"] for rule in statements.rules(name)]
        yield {"result": result}
        if job["against"] and goes_on:
            yield {"lost": switches.lost(os.path.join(self.setup["scratch"], job["against"]), chosen, statements)}

    def _start(self, arguments: Any, settings: Settings) -> tuple[list[layers.Pass], list[layers.Pass]]:
        try:
            startup.start(arguments, settings.values)
            if context := startup.defined("get_exec"):  # the scheduler reads nested settings from copies
                flatten({"cuda_graph_config": context().graph.cuda_graph_config}, settings.records)
            if (model := patches.progress.objects.get("model")) is not None:
                dtype = patches.progress.objects["ModelRunner"].model_config.dtype
                return layers.experts(model, dtype), layers.linears(model, dtype)
        except (Exception, OutOfTime, SystemExit) as error:
            patches.progress.errors.append(("start-up", error))
            patches.progress.objects.pop("model", None)
        return [], []

    def _read(self, statements: Statements, experts: list[layers.Pass], linears: list[layers.Pass]) -> Message:
        reader, verdicts = features.Reader(statements), dict[str, Verdict]()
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
        files = kernel_features.tuned_files(experts, "moe-config") + kernel_features.tuned_files(
            linears, "dense-config"
        )
        files += filter(None, [flashinfer.bundled_tuning_file()] if kernel_features.tunable(experts) else [])
        in_layers = [each.errors[0] for each in experts + linears if each.errors]
        crash, stumbles = outcome.of_start_up(patches.progress.errors, in_layers, statements, self.setup["installed"])
        return {
            "features": {feature: verdict.export() for feature, verdict in verdicts.items()},
            "kernel_configs": files,
            "crash": crash,
            "stumbles": stumbles,
            "traits": _traits(reader, bool(experts)),
        }


def _setting(statements: Statements, name: str, depth: int) -> list[Message]:
    settings = statements.settings
    return [each.export(depth) for each in statements.of_setting(name, settings.values[name], settings.resolved_at)]


def _traits(reader: features.Reader, has_experts: bool) -> list[str]:
    config = getattr(patches.progress.objects.get("Scheduler"), "model_config", None)
    if config is None:
        return []
    kind = config.quantization or str(config.dtype).removeprefix("torch.")
    return [kind, *["MoE"] * has_experts, *["multimodal"] * bool(config.is_multimodal)]
