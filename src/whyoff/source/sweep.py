"""Finds every architecture condition of a package. It starts at the words that ask about the card, and goes on to
wherever a name that follows the GPU is used, so that most functions are never parsed."""

import ast
import gc
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from whyoff.source import builds, staleness
from whyoff.source.conditions import Feed, Found
from whyoff.source.evaluator import calls, machine, scopes
from whyoff.source.evaluator.things import Undecided
from whyoff.source.evaluator.world import World
from whyoff.source.files import DEFINITIONS, statements, words_of
from whyoff.source.index import Index, module_of
from whyoff.source.survey import Survey

_NOT_SERVING = re.compile(
    r"/(tests?|testing|benchmarks?|examples?)/|/(test_|bench_|benchmark_|conftest)[^/]*$|_test\.py$|/data/(cutlass|cccl)/"
)

_MOST_EDITED = 50
_MOST_USERS = 150
"""An everyday name that stands beside its home's name in more files than this is met there by chance."""


def is_test(path: str) -> bool:
    return bool(_NOT_SERVING.search(path))


@contextmanager
def room_to_evaluate() -> Iterator[None]:
    """Syntax trees hold no garbage, and collecting among millions of their nodes takes longer than the work."""
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, 2500))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        gc.freeze()
        if was_collecting:
            gc.enable()


def _units(scope: scopes.Scope) -> Iterator[tuple[scopes.Scope, ast.stmt, bool]]:
    """Each statement of a module and its classes, and then each function's body (True)."""
    yield from ((scope, each, False) for each in scope.body)
    for each in statements(scope.body):
        if isinstance(each, DEFINITIONS):
            yield scope, each, True
        elif isinstance(each, ast.ClassDef):
            yield from _units(scope.module.class_at(each, scope))


class _Sweep:
    def __init__(self, index: Index, cuda: str, with_tests: bool, kept: dict[str, Found]) -> None:
        self.index, self.world, self.with_tests, self.found = index, World(index, cuda), with_tests, kept
        self.words = {*machine.SEEDS, *builds.SEEDS, *calls.CAPABILITY_CLASSES}
        self.feeds: dict[str, dict[Feed, str]] = defaultdict(dict)
        self._done: dict[str, dict[tuple[ast.stmt, bool], tuple[object, Found]]] = defaultdict(dict)
        self._nearby: dict[str, set[str]] = defaultdict(set)
        """For a file, the everyday names that are followed in it."""

    def learn(self, path: str, found: Found) -> set[str]:
        """Returns the files that must be looked at again."""
        again: set[str] = set()
        for word, home in found.carriers:
            if not home and word not in self.words:
                self.words.add(word)
                again.update(self.index.having(word))
            elif home and word not in self._nearby[path]:
                users = {*self.index.having(word)} & {*self.index.having(home)}
                for each in {path} | (users if len(users) <= _MOST_USERS else set()):
                    self._nearby[each].add(word)
                    again.add(each)
        for feed in (each for each in found.feeds if each not in self.feeds[each.name]):
            self.feeds[feed.name][feed] = path
            again.update([feed.place[0]] if feed.place else self.index.having(feed.name))
        return again

    def run(self, waiting: set[str]) -> None:
        while waiting := {each for each in waiting if self.with_tests or not is_test(each)}:
            batch, waiting = sorted(waiting), set()
            for number, path in enumerate(batch):
                waiting |= {each for each in self._scan(path) if each <= path or each not in batch[number:]}
        for path, units in self._done.items():
            found = self.found[path] = Found()
            for _, each in units.values() if path not in self.index.broken else ():
                found.conditions += each.conditions
                found.misses += each.misses
                found.carriers |= each.carriers
                found.feeds += each.feeds
        for path, others in self.world.rests_on.items():
            self.found.setdefault(path, Found()).rests_on |= others

    def _scan(self, path: str) -> set[str]:
        module, done = self.world.module(module_of(path)), self._done[path]
        if module is None or module.path != path:
            return set()
        again: set[str] = set()
        local, in_file = self._nearby[path], self.index.words(path)
        followed = in_file & self.words | in_file & local
        for scope, statement, is_body in _units(module):
            key = statement, is_body
            is_head = isinstance(statement, (*DEFINITIONS, ast.ClassDef)) and not is_body
            text = " ".join(
                map(module.file.text_of, getattr(statement, "decorator_list", ()) if is_head else [statement])
            )
            mine = words_of(text) if any(each in text for each in followed) else frozenset()
            words = {*(mine & self.words), *(mine & local)} - {getattr(statement, "name", "")} | (
                mine & {*machine.SEEDS}
            )
            fed = self.feeds.get(getattr(statement, "name", ""), {}) if is_body else {}
            feeds = [each for each in fed if each.place in (None, (path, statement.lineno))]
            self.world.rests_on[path].update(fed[each] for each in feeds)
            if is_body and self._may_wrap(statement, module):
                words.add(getattr(statement, "name", ""))
            if (words or feeds) and done.get(key, (None,))[0] != (words, len(feeds)):
                found = self._survey(scope, statement, is_body, words, feeds)
                done[key] = (words, len(feeds)), found
                again |= self.learn(path, found)
                followed.update(word for word, _ in found.carriers)
        return again

    def _may_wrap(self, statement: ast.stmt, module: scopes.Module) -> bool:
        """Whether a function calls another of its own name, which follows the GPU."""
        name = getattr(statement, "name", "")
        return name in self.words and module.file.text_of(statement).count(f"{name}(") > 1

    def _survey(
        self, scope: scopes.Scope, statement: ast.stmt, is_body: bool, words: set[str], feeds: list[Feed]
    ) -> Found:
        found, owner = Found(), scope.name if isinstance(scope, scopes.Class) else ""
        with suppress(RecursionError, Undecided):
            if is_body and isinstance(statement, DEFINITIONS):
                symbol = f"{owner}.{statement.name}".lstrip(".")
                Survey(scope.module, symbol, words, found).function(scope.function(statement), feeds)
            else:
                Survey(scope.module, owner or "<module>", words, found).statement(statement, scope)
        return found


class _Kept(msgspec.Struct):
    stamps: dict[str, tuple[int, int]]
    found: dict[str, Found]
    broken: dict[str, str]


def sweep(index: Index, cuda: str, with_tests: bool = False) -> dict[str, Found]:
    """By file. The answer is kept, for all cards."""
    name = f"conditions {cuda} {with_tests}"
    stored = index.recall(name)
    kept = msgspec.msgpack.decode(stored, type=_Kept) if stored else _Kept({}, {}, {})
    changed = {path for path in {*index.stamps, *kept.stamps} if index.stamps.get(path) != kept.stamps.get(path)}
    index.broken.update({path: why for path, why in kept.broken.items() if index.stamps.get(path) == kept.stamps[path]})
    if not changed:
        return kept.found
    marks = index.recall(f"{name} marks") or {}
    with room_to_evaluate():
        is_an_edit = stored and len(changed) <= _MOST_EDITED
        stale = staleness.stale_files(index, changed, kept.found, marks) if is_an_edit else {*changed, *kept.found}
        work = _Sweep(index, cuda, with_tests, {path: each for path, each in kept.found.items() if path not in stale})
        for path, found in work.found.items():
            work.learn(path, found)
        using = {path for word in work.words for path in index.having(word)}
        work.run(stale & {*index.stamps} & {*using, *kept.found})
        marks = {path: each for path, each in marks.items() if path not in changed}
        marks |= {each.path: staleness.marks_of(each) for each in index.files_read() if each.path not in marks}
    index.remember(f"{name} marks", marks)
    index.remember(name, msgspec.msgpack.encode(_Kept(index.stamps, work.found, index.broken)))
    return work.found
