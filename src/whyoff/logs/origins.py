"""Finds, in an engine's source, the call that wrote a message."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from whyoff.findings.logs import Origin
from whyoff.logs.calls import Calls

_GRAM = 12
_FRAGMENT = re.compile(rb"""["}] ?([A-Za-z(\[`'-][^"\\{%\n]{11,})|%[.\d]*[sdrf] ?([^"\\{%\n]{12,})""")
"""A run of fixed text in a string literal. It only picks the files that are worth parsing."""
_FILES_TRIED = 4
_SKIPPED = re.compile(r"tests?|benchmarks?|multimodal_gen|third_party|__pycache__|configs")

Question = tuple[str, str]
"""A message, and the file (with `:line`) that the log names for it, if any."""


class Origins:
    def __init__(self, root: Path, package: str) -> None:
        self.root, self.package = root, package
        self.known: dict[Question, Origin | None] = {}
        self.calls = cache(lambda file: Calls(file, (root / file).read_bytes()))

    def _files(self) -> Iterator[str]:
        for folder, inner, names in os.walk(self.root / self.package):
            inner[:] = sorted(each for each in inner if not _SKIPPED.fullmatch(each))
            relative = os.path.relpath(folder, self.root)
            yield from (f"{relative}/{name}" for name in sorted(names) if name.endswith(".py"))

    def _candidates(self, messages: Iterable[str]) -> dict[str, Counter[str]]:
        """For each message, how much of it each file spells."""
        holding: dict[bytes, set[str]] = defaultdict(set)
        for message in messages:
            encoded = message.encode(errors="replace")
            for at in range(len(encoded) - _GRAM + 1):
                holding[encoded[at : at + _GRAM]].add(message)
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for file in self._files():
            if not os.path.isfile(path := self.root / file):
                continue
            for fragment in {first or second for first, second in _FRAGMENT.findall(path.read_bytes())}:
                for message in holding.get(fragment[:_GRAM], ()):
                    if fragment.decode(errors="replace").strip() in message:
                        found[message][file] += len(fragment)
        return found

    def _best(self, message: str, place: str, files: Counter[str]) -> Origin | None:
        name, _, line = place.partition(":")
        name = name.rpartition(".../")[2]
        ranked = sorted(files, key=lambda file: (not (name and file.endswith(name)), -files[file]))
        scored = []
        for file in ranked[:_FILES_TRIED]:
            if files[file] * 2 < files[ranked[0]]:
                continue
            calls = self.calls(file)
            for wording in calls.wordings:
                if (score := wording.score(message)) >= min(40, max(_GRAM, len(message) // 3)):
                    origin = calls.origin(wording)
                    named = bool(name) and file.endswith(name)
                    distance = abs(origin.line - int(line)) if named and line.isdecimal() else 0
                    scored.append(((named, named and bool(line) and distance < 3, score, -distance), origin))
        if not scored:
            return None
        top = max(merit for merit, _ in scored)
        best, *others = dict.fromkeys(origin for merit, origin in scored if merit == top)
        return replace(best, alike=tuple(f"{each.file}:{each.line}" for each in others))

    def of(self, questions: Iterable[Question]) -> dict[Question, Origin | None]:
        """Ask for many at once: each call reads the whole package."""
        if new := [each for each in dict.fromkeys(questions) if each not in self.known]:
            candidates = self._candidates(message for message, _ in new)
            self.known |= {(message, place): self._best(message, place, candidates[message]) for message, place in new}
        return self.known
