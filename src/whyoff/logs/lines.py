"""Cuts a stream into lines, and gives each line's meanings at the cost of a dictionary look-up.

A long log repeats a few hundred lines with other numbers and ids. So a line is understood once for each *shape*, which
is the line without its hexadecimal digits, and is parsed again only if something has to be read out of it.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from whyoff.logs import prefixes
from whyoff.logs.meanings import Meaning, at_a_glance, meaning
from whyoff.logs.prefixes import Message

LONGEST = 1 << 18
"""Of a longer line the middle is dropped."""
_TAIL = 1 << 12
_REMEMBERED_BYTES = 8 << 20
_DIGITS = b"0123456789abcdef"
_PIECE, _BLANK = (Meaning("piece"),), (Meaning("library"),)

Stored = bytes | tuple[bytes, ...]
"""A line, or the pieces into which a container's runtime has cut one."""
Line = tuple[int, Stored, tuple[Meaning, ...]]


def messages(stored: Stored) -> list[Message]:
    pieces = [prefixes.unwrap(each) for each in (stored if isinstance(stored, tuple) else (stored,))]
    text = "".join(piece[0] for piece in pieces)
    if len(pieces) > 1 and text.startswith("{"):  # JSON logging that was cut
        return messages(text.encode(errors="replace"))
    return prefixes.split(text, pieces[0][1])


class Event(NamedTuple):
    """A message that is parsed when it is asked for."""

    line: int
    stored: Stored
    position: int

    def message(self) -> Message:
        found = messages(self.stored)
        return found[min(self.position, len(found) - 1)] if found else Message("")


def _meanings(found: list[Message]) -> tuple[Meaning, ...]:
    meanings = []
    for message in found:
        meanings.append(meaning(message))
        if meanings[-1].kind == "request":  # what follows is a user's prompt, whatever it looks like
            break
    return tuple(meanings) or _BLANK


class Lines:
    def __init__(self) -> None:
        self.count = 0
        self.rest = b""
        self.known: dict[bytes, tuple[Meaning, ...]] = {}
        self.known_bytes = 0
        self.pieces: list[bytes] = []
        self.pieces_from = 0
        self.has_pieces = False

    def _remember(self, shape: bytes, found: tuple[Meaning, ...]) -> tuple[Meaning, ...]:
        self.known_bytes += len(shape) + 300 * len(found) + 100
        if self.known_bytes > _REMEMBERED_BYTES:
            self.known.clear()
            self.known_bytes = 0
        self.known[shape] = found
        return found

    def _learn(self, shape: bytes, raw: bytes) -> tuple[Meaning, ...]:
        may_be_cut = len(raw) > 8000 or b" P " in raw[:60]
        if not may_be_cut and (chatter := at_a_glance(raw)):
            return self._remember(shape, chatter)
        text, outer, partial = prefixes.unwrap(raw)
        self.has_pieces = self.has_pieces or partial
        return self._remember(shape, _PIECE if partial else _meanings(prefixes.split(text, outer)))

    def _joined(self) -> Line:
        stored, self.pieces = tuple(self.pieces), []
        shape = b"\n".join(stored).translate(None, _DIGITS)
        return self.pieces_from, stored, self.known.get(shape) or self._remember(shape, _meanings(messages(stored)))

    def _with_pieces_joined(self, lines: Iterable[tuple[int, bytes, tuple[Meaning, ...]]]) -> Iterator[Line]:
        for number, raw, found in lines:
            if found is _PIECE or self.pieces:
                self.pieces_from = self.pieces_from if self.pieces else number
                self.pieces.append(raw)
                if found is not _PIECE or sum(map(len, self.pieces)) > LONGEST or len(self.pieces) > 500:
                    yield self._joined()
            else:
                yield number, raw, found

    def feed(self, chunk: bytes) -> Iterable[Line]:
        """The lines that a chunk completes. A chunk is at most `LONGEST` bytes."""
        whole, feed, rest = chunk.rpartition(b"\n")
        if not feed:
            rest = self.rest + rest
            self.rest = rest if len(rest) <= LONGEST else rest[: LONGEST - _TAIL] + rest[-_TAIL:]
            return ()
        whole, self.rest = self.rest + whole, rest
        raws, shapes = whole.split(b"\n"), whole.translate(None, _DIGITS).split(b"\n")
        known, first = self.known.get, self.count + 1
        self.count += len(raws)
        found = [known(shape) or self._learn(shape, raw) for shape, raw in zip(shapes, raws, strict=True)]
        lines = zip(itertools.count(first), raws, found, strict=False)
        return self._with_pieces_joined(lines) if self.has_pieces else lines

    def end(self) -> Iterator[Line]:
        """What a log that is cut off still holds."""
        if self.rest:
            yield from self.feed(b"\n")
        if self.pieces:
            yield self._joined()
