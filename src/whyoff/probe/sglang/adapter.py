"""One SGLang rehearsal, stage by stage. A stage that fails keeps what the earlier ones found."""

import importlib
import os
import random
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .. import outcome
from ..command_line import CommandLine
from ..provenance import node, switches, trace
from ..provenance.rewrite import Spelling
from ..provenance.settings import Settings, flatten
from ..provenance.statements import Statements
from ..provenance.values import plain
from ..server import Message, OutOfTime
from ..verdict import DEPTH
from . import layers, patches, reading, registry, startup
from .features import SWITCHES

_ESSENTIAL = (
    r"\w*(model|tokenizer)_path|\w*[tpdec]p_size|nnodes|node_rank|device|\w*dtype|quantization|disaggregation_mode"
)
"""Settings that say what is served and on what. No fix may touch them."""
_HOLDERS = r"ServerArgs|Resolv\w+|_ConfigBag|ParallelContext"
_MODEL_CLASSES = r"ModelConfig|Pre[Tt]rainedConfig|QuantizationConfig"


class Adapter:
    spelling = Spelling(
        r"/srt/(server_args\.py|arg_groups/)", holders=r"\w*server_args", setters=r"_?declare\w*|override"
    )

    def __init__(self, setup: Message) -> None:
        self.installed, self.scratch = setup["installed"], setup["scratch"]
        node.roots[:] = [setup["root"], *map(os.path.dirname, setup["sources"].values())]

    def imported(self, module: ModuleType) -> None:
        patches.apply(module)

    def load(self) -> None:
        registry.narrow_listing()
        patches.stop_threads()
        for module in startup.MODULES:
            importlib.import_module(module)

    def rehearse(self, job: Message) -> Iterator[Message]:
        random.seed(0)  # or two rehearsals of one launch would differ in their `random_seed`
        command_line = CommandLine(startup.setting_names())
        settings, began = Settings(_HOLDERS, _MODEL_CLASSES), trace.now()
        arguments, failure = _resolve(job, command_line, settings)
        result = _arguments(settings, resolved=failure is None)
        values = result["values"]
        pointless = job["unless"] and all(values.get(name) == value for name, value in job["unless"].items())
        goes_on = failure is None and not job["arguments_only"] and not pointless
        experts, linears = _start(arguments, settings) if goes_on else ([], [])

        statements = Statements(settings)
        chosen = switches.collect() if job["publish"] or job["against"] else {}
        if job["publish"]:
            switches.publish(os.path.join(self.scratch, job["publish"]), chosen)
        result["launch"] = outcome.of_arguments(failure, began, statements, self.installed)
        if goes_on:
            result |= reading.read(statements, experts, linears, self.installed)
        if job["explain"]:
            named = result["switches"].get(job["focus"].replace("_", "-")) or command_line.meant_by(
                job["focus"], values
            )
            result |= _explained(statements, values, [each for each in named if each in values])
            result["options"] = command_line.options()
        yield {"result": result}
        if job["against"] and goes_on:
            yield {"lost": switches.lost(os.path.join(self.scratch, job["against"]), chosen, statements)}


def _resolve(job: Message, command_line: CommandLine, settings: Settings) -> tuple[Any, BaseException | None]:
    """The engine's arguments, or its error. After an error, `settings` holds the values as they were parsed."""
    arguments, failure = None, None
    try:
        arguments = startup.parse(job["arguments"], job["entry"] == "serve")
        startup.resolve(arguments)
    except BaseException as error:
        failure = error
    settings.values = flatten(command_line.parsed if failure else startup.values(arguments), settings.records)
    settings.given, settings.resolved_at = command_line.given(), trace.now()
    return arguments, failure


def _arguments(settings: Settings, resolved: bool) -> Message:
    def named(pattern: str) -> list[str]:
        return [name for name in settings.values | settings.given if re.fullmatch(pattern, name)]

    return {
        "values": {name: plain(value, name) for name, value in settings.values.items()} if resolved else {},
        "given": {name: [each.flag, plain(each.value, name)] for name, each in settings.given.items()},
        "cards": startup.cards_per_host(settings.values) if resolved else 0,
        "essential": named(_ESSENTIAL),
        "switches": {feature: named(pattern) for feature, pattern in SWITCHES.items()},
    }


def _start(arguments: Any, settings: Settings) -> tuple[list[layers.Pass], list[layers.Pass]]:
    """Run start-up, then a batch through the MoE and the linear layers."""
    progress = patches.progress
    try:
        startup.start(arguments, settings.values)
        if "cuda_graph_config.decode.backend" in settings.values and (context := startup.defined("get_exec")):
            # The scheduler reads nested settings from copies.
            flatten({"cuda_graph_config": context().graph.cuda_graph_config}, settings.records)
        if (model := progress.objects.get("model")) is not None:
            dtype = progress.objects["ModelRunner"].model_config.dtype
            return layers.experts(model, dtype), layers.linears(model, dtype)
    except (Exception, OutOfTime, SystemExit) as error:
        progress.errors.append(("start-up", error))
        progress.objects.pop("model", None)
    return [], []


def _explained(statements: Statements, names: list[str], focus: list[str]) -> Message:
    settings, rules = statements.settings, statements.rules
    behind = {name: rules.behind(name, settings.values[name], settings.resolved_at) for name in names}
    return {
        "focus": focus,
        "causes": {name: [each.export(DEPTH if name in focus else 1) for each in behind[name]] for name in names},
        "rules": [rule.export(2) for name in focus for rule in rules.all_of(name)],
    }
