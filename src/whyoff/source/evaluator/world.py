"""A package under evaluation: its modules, what has been worked out, and which files that rested on."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from whyoff.source.evaluator import machine
from whyoff.source.evaluator.scopes import Module
from whyoff.source.evaluator.things import External
from whyoff.source.evaluator.values import UNKNOWN, Value, known
from whyoff.source.index import Index

_DEEPEST, _NEAR = 40, 1000


def _matches(pattern: str, word: str, text: str) -> Iterator[re.Match[str]]:
    """A match holds the word, so only the text near it is searched."""
    if (first := text.find(word)) < 0:
        return iter(())
    return re.compile(pattern).finditer(text, max(first - _NEAR, 0), text.rfind(word) + len(word) + _NEAR)


class World:
    def __init__(self, index: Index, cuda: str = "13.0") -> None:
        self.index, self.cuda = index, cuda
        self.rests_on: dict[str, set[str]] = defaultdict(set)
        """For a file, the files that its code referred to, and the words whose absence elsewhere was relied on."""
        self.steps = 0
        """Spent on the present question."""
        self.calls: dict[Hashable, tuple[Value, bool, Any]] = {}
        self._modules: dict[str, Module | None] = {}
        self._under_way: set[Hashable] = set()
        self._written: dict[tuple[str, str], list[str] | None] = {}

    def module(self, name: str, asker: Module | None = None) -> Module | None:
        """A module of this package that has source."""
        if name not in self._modules:
            path = self.index.path_of(name)
            self._modules[name] = Module(self, name, path) if path else None
        found = self._modules[name]
        if asker:
            self.rests_on[asker.path].add(found.path if found else name.replace(".", "/") + ".py")
        return found

    def imported(self, name: str, asker: Module) -> Value:
        if name.rpartition(".")[2] == "pynvml":  # engines carry their own copy of this binding
            return known(External("pynvml"))
        if name.partition(".")[0] != self.index.source.name:
            return machine.imported(name)
        return known(self.module(name, asker) or External(name))

    def once(self, key: Hashable, work: Callable[[], Value], meanwhile: Value = UNKNOWN) -> Value:
        """Work that needs its own result, or that goes too deep, gets `meanwhile`."""
        if key in self._under_way:
            return meanwhile
        if len(self._under_way) > _DEEPEST:
            return UNKNOWN
        self._under_way.add(key)
        try:
            return work()
        except RecursionError:
            return UNKNOWN
        finally:
            self._under_way.remove(key)

    def files_with(self, word: str, pattern: str, asker: Module, most: int | None = 40) -> list[str] | None:
        """One entry for each match in the files that hold the word, or None if those are too many to look through."""
        if (word, pattern) not in self._written:
            paths = self.index.having(word)
            self._written[word, pattern] = (
                [path for path in paths for _ in _matches(pattern, word, self.index.text(path))]
                if most is None or len(paths) <= most
                else None
            )
        if self._written[word, pattern] is not None:
            self.rests_on[asker.path].add(word)
        return self._written[word, pattern]
