"""vLLM's settings: a tree of config records, filled from the engine's arguments and then adjusted in place."""

import ast
import copy
import enum
import functools
import re
import sys
from typing import Any

from ..provenance import loader, replay, settings, trace
from ..provenance.node import Node
from ..provenance.replay import Evaluated
from ..provenance.rewrite import ANY_NAME, last_name
from ..provenance.source import parent, scope_of, source, statement_of, text
from ..provenance.values import fields

RECORDS: list[str] = []
"""The fields of `VllmConfig` that hold a record. They are known once vLLM is imported."""
_NO_SETTING = re.compile(
    r"_.*|instance_id|engine_id|hf_(text_|image_processor_)?config|model_arch_config|quant_config|static_\w+"
    r"|(target|draft)_\w+_config|\w*(master|rpc)_(port|ip)|compilation_time|(en|dis)abled_custom_ops"
    r"|\w*shm_cache_buffer_name"
)
_PROPERTY = "model_config.use_mla"
_BESIDE_THE_FIELDS = (_PROPERTY, "quant_config.use_deep_gemm")
_NO_FLAG = ("model_tag", "config")
_ARGUMENTS = re.compile(r"(Async)?EngineArgs")


def _built_so_far() -> dict[str, Any]:
    made = [call.frame.f_locals.get("self") for call in replay.calls_named("__post_init__", "/vllm/config/")]
    by_class = {type(each).__name__.lower(): each for each in reversed(made)}
    if "vllmconfig" in by_class:
        return {"": by_class["vllmconfig"]}
    return {f"{name}.": by_class[kind] for name in RECORDS if (kind := name.replace("_", "")) in by_class}


class Settings(settings.Settings):
    def __init__(self, filled: dict[str, str]) -> None:
        """`filled` has the setting that each of the engine's arguments goes to."""
        super().__init__("(?!)", r"ModelConfig|ModelArchitectureConfig|Pre[Tt]rainedConfig|QuantizationConfig")
        self.filled = filled
        self.holders_of: dict[str, Any] = {}
        """By the start of their settings' names, the records themselves."""

    def take(self, record: Any, prefix: str = "") -> None:
        self.records[id(record)], self.holders_of[prefix] = prefix, record
        for name, value in (fields(record) or {}).items():
            if _NO_SETTING.fullmatch(name):
                continue
            if type(value).__module__.startswith("vllm.config") and fields(value) is not None:
                self.take(value, f"{prefix}{name}.")
            else:  # start-up goes on to change some lists in place
                self.values[prefix + name] = copy.copy(value) if isinstance(value, (list, dict, set)) else value

    def take_all(self, config: Any, arguments: dict[str, Any]) -> None:
        """After a failure there is no config, and the records are taken as far as they were built."""
        for name, record in {"": config}.items() if config else _built_so_far().items():
            self.take(record, name)
        for name in _BESIDE_THE_FIELDS if config else ():
            start, _, field = name.partition(".")
            if hasattr(holder := self.holders_of.setdefault(f"{start}.", getattr(config, start)), field):
                self.values[name], self.records[id(holder)] = getattr(holder, field), f"{start}."
        # Flags of the server, and those that only decide whether there is a record, go by their own names.
        for argument, name in self.filled.items():
            is_setting = name not in (*RECORDS, *_NO_FLAG) and not _NO_SETTING.fullmatch(name)
            if argument in arguments and ("." not in name or not config) and is_setting:
                self.values.setdefault(name, arguments[argument])

    def live(self, name: str) -> Any:
        """The value that start-up has left."""
        start, dot, field = name.rpartition(".")
        return getattr(self.holders_of.get(start + dot), field, self.values.get(name))

    def _name_on(self, receiver: Any, field: str) -> str | None:
        if _ARGUMENTS.fullmatch(type(receiver).__name__):
            return self.filled.get(field)
        if id(receiver) in self.records:
            return self.records[id(receiver)] + field
        # A record is copied on its way from the parser. A draft model has records of its own, which are none of ours.
        if type(receiver).__name__ in ("ModelConfig", "ParallelConfig") and "speculative_config." in self.holders_of:
            return None
        return next((start + field for start, each in self.holders_of.items() if type(each) is type(receiver)), None)

    def read_by(self, receiver: Any, name: str, receiver_node: Any) -> str | None:
        found = self._name_on(receiver, name)
        return found if found in self.values and found != _PROPERTY else None

    @functools.cached_property
    def _by_field(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.values:
            found.setdefault(name.rpartition(".")[2], []).append(name)
        return found

    def called(self, field: str) -> list[str]:
        return self._by_field.get(field, [])

    def _may_write(self, name: str, node: Any) -> bool:
        """Going by the syntax: through `self` in the record's class, a variable named like it, or its constructor."""
        start, dot, field = name.rpartition(".")
        kind = type(self.holders_of.get(start + dot)).__name__
        if isinstance(above := parent(node), ast.keyword):
            return above.arg == field and last_name(parent(above).func) == kind
        targets = getattr(above, "targets", None) or [getattr(above, "target", None)]
        for target in (each for each in targets if isinstance(each, ast.Attribute)):
            holder, function = last_name(target.value), scope_of(node)
            owner = class_of(self._file_of[node], function) if holder == "self" else ""
            if _ARGUMENTS.fullmatch(owner):
                return self.filled.get(target.attr) == name
            alike = holder.endswith(start.rpartition(".")[2] or "vllm_config") and "draft" not in holder
            if target.attr == field and (
                owner == kind or alike or (len(holder) < 4 and self._by_field[field] == [name])
            ):
                return True
        return False

    @functools.cached_property
    def _file_of(self) -> dict[Any, str]:
        return {}

    def _sites(self, key: str) -> list[tuple[str, Any]]:
        found = [(file, source(file).at(site)) for file, site in dict.fromkeys(loader.writes.get(key, []))]
        self._file_of.update({node: file for file, node in found})
        return [(file, node) for file, node in found if node is not None]

    @functools.cache  # noqa: B019  (one instance, which lives until exit)
    def places(self, name: str) -> list[tuple[str, Any]]:
        keys = {name.rpartition(".")[2], *(field for field, filled in self.filled.items() if filled == name)}
        return [
            (file, node)
            for key in sorted(keys)
            for file, node in self._sites(key)
            if not isinstance(scope_of(node), ast.Module) and self._may_write(name, node)
            if not self._hands_on(name, node)
        ]

    def _hands_on(self, name: str, node: Any) -> bool:
        """As in `CacheConfig(block_size=self.block_size)`."""
        return (
            isinstance(node, ast.Attribute)
            and last_name(node.value) == "self"
            and self.filled.get(node.attr) == name
            and "arg_utils" in self._file_of[node]
        )

    @functools.cached_property
    def _by_setattr(self) -> dict[str, list[Evaluated]]:
        found: dict[str, list[Evaluated]] = {}
        for file, node in self._sites(ANY_NAME):
            for call in replay.runs(file, scope_of(node)):
                receiver, field = (replay.peek(each, call) for each in parent(node).args[:2])
                if (write := replay.recorded(node, call)) and (name := self._name_on(receiver, str(field))):
                    found.setdefault(name, []).append(write)
        return found

    @functools.cache  # noqa: B019
    def writes(self, name: str) -> list[Evaluated]:
        ran = [each for each in super().writes(name) if self._reaches(each, name)]
        return sorted(ran + self._by_setattr.get(name, []), key=lambda each: each.end)

    def _reaches(self, write: Evaluated, name: str) -> bool:
        """Whether the record that was written to is ours."""
        target = getattr(parent(write.node), "targets", [None])[0]
        if not isinstance(target, ast.Attribute):
            return True
        receiver = replay.peek(target.value, write.call)
        return receiver is replay.MISSING or self._name_on(receiver, target.attr) == name

    def table_entry(self, name: str, write: Evaluated) -> list[Node]:
        """A generic setter takes its value from the table of the optimization level."""
        if write not in self._by_setattr.get(name, []):
            return []
        callers: list[trace.Call] = []
        call = write.call.caller
        while call and len(callers) < 6:
            callers, call = [*callers, call], call.caller
        at_hand = {id(value) for each in callers for value in each.frame.f_locals.values()}
        for file, node in self._sites(name.rpartition(".")[2]):
            table = getattr(statement_of(node), "targets", [None])[0]
            if file == write.call.file and id(write.call.frame.f_globals.get(last_name(table))) in at_hand:
                entry = f'{last_name(table)}: "{name.rpartition(".")[2]}": {text(node)}'
                level = self.values.get("optimization_level")
                facts = [self.fact("optimization_level", level)] if isinstance(level, (int, enum.Enum)) else []
                return [Node(file, node.lineno, "operand", entry, write.value, facts=facts)]
        return []

    def declaration(self, name: str) -> list[Node]:
        """The field itself, for a value that no statement wrote: it is the default, or as the launch gave it."""
        start, dot, field = name.rpartition(".")
        file = getattr(sys.modules[type(self.holders_of[start + dot]).__module__], "__file__", "")
        lines = source(file).lines if file in trace.traced_files else []
        found = [number for number, line in enumerate(lines, 1) if line.startswith(f"    {field}:")]
        value = self.live(name)
        return [Node(file, line, "operand", name, value, facts=[self.fact(name, value)]) for line in found[:1]]


def class_of(file: str, function: Any) -> str:
    """The name of the class that a method stands in. Methods are parsed apart from it."""
    above = reversed(source(file).lines[: function.lineno])
    return next(
        (found[2] if found[1] == "class" else "" for line in above if (found := re.match(r"(class|def) (\w+)", line))),
        "",
    )
