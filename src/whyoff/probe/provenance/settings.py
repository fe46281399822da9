"""The engine's settings: their values, which expressions read them, and which statements write them."""

import ast
import functools
import re
from typing import Any, NamedTuple

from . import loader, replay, trace
from .node import Node
from .replay import END, MISSING, Evaluated
from .rewrite import last_name
from .source import scope_of, source
from .values import fields, same


class Given(NamedTuple):
    flag: str
    value: Any
    """As parsed, before the engine resolved it."""


def flatten(values: dict[str, Any], records: dict[int, str], prefix: str = "") -> dict[str, Any]:
    """Settings by dotted name. `records` learns the prefix of each nested record."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if (nested := fields(value)) is not None:
            records[id(value)] = f"{prefix}{name}."
            flat |= flatten(nested, records, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


class Settings:
    def __init__(self, holders: str, model_classes: str) -> None:
        """Both are patterns for class names: of objects that hold settings, and of those that describe the model."""
        self.holders, self.model_classes = re.compile(holders), re.compile(model_classes)
        self.values: dict[str, Any] = {}
        self.given: dict[str, Given] = {}
        self.records: dict[int, str] = {}
        self.resolved_at = END

    def describes_model(self, value: Any) -> bool:
        return any(self.model_classes.fullmatch(each.__name__) for each in type(value).__mro__)

    def read_by(self, receiver: Any, name: str, receiver_node: Any) -> str | None:
        """The setting that `receiver.name` reads, if it reads one."""
        if id(receiver) in self.records:
            dotted = self.records[id(receiver)] + name
            return dotted if dotted in self.values else None
        if isinstance(receiver_node, ast.Attribute) and (nested := self.tails.get(f"{receiver_node.attr}.{name}")):
            return nested
        return name if name in self.values and self.holders.fullmatch(type(receiver).__name__) else None

    def called(self, field: str) -> list[str]:
        """The settings that an attribute of this name may stand for."""
        return [field] if field in self.values else []

    def table_entry(self, name: str, write: Evaluated) -> list[Node]:
        """Where a write's value stood, if a generic setter took it from a table."""
        return []

    @functools.cached_property
    def tails(self) -> dict[str, str]:
        return {_key(name): name for name in self.values if "." in name}

    def places(self, name: str) -> list[tuple[str, Any]]:
        """The file and value expression of each statement that can write a setting, in the modules that were loaded."""
        found = [(file, source(file).at(site)) for file, site in dict.fromkeys(loader.writes.get(_key(name), []))]
        return [(file, node) for file, node in found if node is not None and not isinstance(scope_of(node), ast.Module)]

    @functools.cache  # noqa: B019  (one instance, which lives until exit)
    def writes(self, name: str) -> list[Evaluated]:
        """Each write that ran, in order."""
        ran = [
            evaluated
            for file, node in self.places(name)
            for call in replay.runs(file, scope_of(node))[-20:]
            if (evaluated := replay.recorded(node, call)) and not self._copies(evaluated, name)
        ]
        return sorted(ran, key=lambda each: each.end)

    def _copies(self, write: Evaluated, name: str) -> bool:
        """Whether the statement only hands the setting on, as in `{"tp_size": view.tp_size}`."""
        node = write.node
        if not isinstance(node, ast.Attribute) or last_name(node) != name:
            return False
        return self.read_by(replay.peek(node.value, write.call), name, node.value) == name

    def value_at(self, name: str, time: int) -> Any:
        writes = self.writes(name)
        if earlier := [each for each in writes if each.end < time]:
            return (
                earlier[-1].value
                if len(earlier) < len(writes) or earlier[-1].end > self.resolved_at
                else self.values[name]
            )
        if not writes or writes[0].end > self.resolved_at:
            return self.values[name]
        return self.given[name].value if name in self.given else MISSING

    def fact(self, name: str, value: Any) -> trace.Fact:
        if name in self.given and same(self.given[name].value, value):
            return trace.Fact("flag", self.given[name].flag, value)
        return trace.Fact("setting", name, value)


def _key(name: str) -> str:
    return ".".join(name.split(".")[-2:])
