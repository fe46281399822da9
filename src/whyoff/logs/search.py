"""`--grep`: the messages that match, without HTTP traffic and progress bars."""

import re
from collections.abc import Iterable, Iterator

from whyoff.errors import InputError
from whyoff.findings.logs import Match
from whyoff.logs import arguments
from whyoff.logs.lines import Line, messages
from whyoff.logs.meanings import Meaning
from whyoff.probe.secrets import mask_text

_MOST, _SHOWN = 2000, 600


class Search:
    def __init__(self, pattern: str) -> None:
        try:
            self.pattern = re.compile(pattern, re.IGNORECASE)
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(f"--grep takes a regular expression, and {pattern!r} is none: {error}.") from error
        # Plain words can be looked for in a line as it is stored, which spares parsing nearly all of them.
        self.words = pattern.lower().encode().split(b"|") if re.fullmatch(r"[\w |-]+", pattern, re.ASCII) else [b""]
        self.found: dict[str, list[int]] = {}
        self.dropped = 0

    def through(self, lines: Iterable[Line]) -> Iterator[Line]:
        for line in lines:
            number, stored, meanings = line
            wanted = [each.kind not in ("http", "bar") and (each.kind != "served" or each.engine) for each in meanings]
            if any(wanted) and (not isinstance(stored, bytes) or any(map(stored.lower().__contains__, self.words))):
                for message, meaning, is_wanted in zip(messages(stored), meanings, wanted, strict=False):
                    for text in self._texts(message.text, meaning) if is_wanted else ():
                        self._try(text, number)
            yield line

    def _texts(self, text: str, meaning: Meaning) -> list[str]:
        """Masked before they are matched, so that a pattern cannot spell a key out."""
        if meaning.kind in ("arguments", "config"):
            return [arguments.shown(name, value) for name, value in arguments.fields(text).items()]
        return [mask_text(text)] if self.pattern.search(text) else []

    def _try(self, text: str, number: int) -> None:
        if not (hit := self.pattern.search(text)):
            return
        first = max(0, min(hit.start() - _SHOWN // 2, len(text) - _SHOWN))
        text = "…" * (first > 0) + text[first : first + _SHOWN] + "…" * (first + _SHOWN < len(text))
        if text in self.found or len(self.found) < _MOST:
            self.found.setdefault(text, [number, 0])[1] += 1
        else:
            self.dropped += 1

    def matches(self) -> tuple[Match, ...]:
        return tuple(Match(line, count, text) for text, (line, count) in self.found.items())

    def notes(self) -> list[str]:
        return [f"{self.dropped} more matches follow the first {_MOST} distinct ones."] if self.dropped else []
