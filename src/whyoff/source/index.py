"""The files of a package and the words in each, kept between runs. Only a file that changed is indexed again."""

import copy
import marshal
import os
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from importlib.util import decode_source
from itertools import accumulate
from pathlib import Path
from typing import Any

from whyoff import cache
from whyoff.engines.sources import Source
from whyoff.errors import InputError
from whyoff.source import halves
from whyoff.source.files import PARSE_ERRORS, File, parse, split_words

_LARGEST_FILE = 8 << 20
_CHECKED_BYTES, _MANY_BYTES = 2 << 20, 8 << 20
_KEPT, _SEARCHES = 60, 12
_NOT_SERVING = re.compile(
    r"/(tests?|testing|benchmarks?|examples?)/|/(test_|bench_|benchmark_|conftest)[^/]*$|_test\.py$|/data/(cutlass|cccl)/"
)

Stamp = tuple[int, int]
_Entry = tuple[Stamp, bytes, str]
"""With the file's words between spaces, and why it does not parse."""


def is_test(path: str) -> bool:
    return bool(_NOT_SERVING.search(path))


def _stamps(root: Path, folder: str) -> Iterable[tuple[str, Stamp]]:
    with suppress(OSError):
        for entry in os.scandir(root / folder):
            if entry.name.startswith(".") or entry.name in ("__pycache__", "site-packages", "node_modules"):
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _stamps(root, f"{folder}/{entry.name}")
            elif entry.name.endswith(".py") and entry.is_file():
                status = entry.stat()
                yield f"{folder}/{entry.name}", (status.st_size, status.st_ctime_ns)


def _explained(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"line {error.lineno}: {error.msg}" if error.lineno else error.msg
    return str(error) or "nested too deeply"


class Index:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.stamps = dict(sorted(_stamps(source.root, source.name)))
        if not self.stamps:
            raise InputError(f"{source.root / source.name} holds no Python file.")
        self._files: dict[str, File | None] = {}
        self.texts: dict[str, str] = {}
        """Of the files read so far."""
        self.packed: dict[str, bytes] = {}
        """Compressed texts that an earlier run kept, of files that have not changed since."""
        self._having: dict[str, list[str]] = {}
        known: dict[str, _Entry] = self.recall("words") or {}
        self._entries = {path: known[path] for path in self.stamps if known.get(path, (0,))[0] == self.stamps[path]}
        if changed := [path for path in self.stamps if path not in self._entries]:
            self._read(changed)
            self.remember("words", self._entries)
        self.broken = {path: entry[2] for path, entry in self._entries.items() if entry[2]}
        """The files that do not parse, and why."""

    def _read(self, paths: list[str]) -> None:
        """The newest files are the ones that someone may have broken, so those are parsed in full."""
        paths.sort(key=lambda each: -self.stamps[each][1])
        before = dict(zip(paths, accumulate((self.stamps[each][0] for each in paths), initial=0), strict=False))

        def read(part: halves.Part) -> list[dict[str, _Entry]]:
            mine = paths[part.number :: part.count]
            return part.gather({path: self._entry(path, before[path] < _CHECKED_BYTES) for path in mine})

        for entries in halves.shared(read, before[paths[-1]] > _MANY_BYTES):
            self._entries |= entries

    def _entry(self, path: str, is_checked: bool) -> _Entry:
        try:
            if self.stamps[path][0] > _LARGEST_FILE:
                raise ValueError(f"larger than {_LARGEST_FILE >> 20} MB")
            content, problem = self._content(path), ""
            if is_checked:
                parse(decode_source(content))
        except (*PARSE_ERRORS, OSError) as error:
            content, problem = b"", _explained(error)
        return self.stamps[path], b" ".join([b"", *set(split_words(content)), b""]), problem

    def _kept_at(self, kind: str) -> Path:
        ours = cache.stamp(Path(__file__).parent), cache.stamp(Path(__file__).parents[1] / "hardware"), sys.version
        name = cache.digest(self.source.root, self.source.name, kind, ours)
        return cache.folder("index") / name

    def recall(self, kind: str) -> Any:
        with suppress(OSError, ValueError, EOFError, TypeError):
            return marshal.loads(self._kept_at(kind).read_bytes())

    def remember(self, kind: str, content: Any) -> None:
        with suppress(OSError):
            cache.write(self._kept_at(kind), marshal.dumps(content))
            cache.keep_newest("index", _KEPT)

    def words(self, path: str) -> set[str]:
        return set(self._entries[path][1].decode().split()) if path in self._entries else set()

    def words_like(self, pieces: list[str]) -> set[str]:
        """The words that hold any of the pieces."""
        known = {word for entry in self._entries.values() for word in entry[1].split()}
        return {word for word in map(bytes.decode, known) if any(each in word for each in pieces)}

    @cached_property
    def _files_by_word(self) -> dict[bytes, list[str]]:
        found = defaultdict(list)
        for path in self.stamps:
            for word in self._entries[path][1].split():
                found[word].append(path)
        return found

    def having(self, word: str) -> list[str]:
        """The files that hold a word. The first words are searched for; many are worth a table."""
        if word not in self._having:
            if len(self._having) > _SEARCHES:
                return self._files_by_word.get(word.encode(), [])
            wanted = f" {word} ".encode()
            self._having[word] = [path for path in self.stamps if wanted in self._entries[path][1]]
        return self._having[word]

    def text(self, path: str) -> str:
        if path not in self.texts:
            try:
                packed = self.packed.get(path)
                self.texts[path] = zlib.decompress(packed).decode() if packed else decode_source(self._content(path))
            except (*PARSE_ERRORS, OSError) as error:
                self.give_up(path, error)
        return self.texts.get(path, "")

    def _content(self, path: str) -> bytes:
        with open(f"{self.source.root}/{path}", "rb", buffering=0) as file:
            return file.read()

    def file(self, path: str) -> File | None:
        if path not in self._files and path not in self.broken:
            try:
                self._files[path] = File(path, self.text(path))
            except PARSE_ERRORS as error:
                self.give_up(path, error)
        return None if path in self.broken else self._files[path]

    def with_texts(self, texts: dict[str, str]) -> "Index":
        """The package as it would be with other texts in some files. Raises one of `PARSE_ERRORS`."""
        other = copy.copy(self)
        for text in texts.values():
            parse(text)
        other.texts = {**self.texts, **texts}
        other._files = {**self._files, **{path: File(path, text) for path, text in texts.items()}}
        return other

    def give_up(self, path: str, error: BaseException) -> None:
        self.broken[path] = _explained(error)

    @cached_property
    def _folders(self) -> set[str]:
        found: set[str] = set()
        for folder in {path.rpartition("/")[0] for path in self.stamps}:
            while folder and folder not in found:
                found.add(folder)
                folder = folder.rpartition("/")[0]
        return found

    def path_of(self, module: str) -> str | None:
        """A folder with no `__init__.py` is a package too, and is given the path that the file would have."""
        stem = module.replace(".", "/")
        if f"{stem}/__init__.py" not in self.stamps and f"{stem}.py" in self.stamps:
            return f"{stem}.py"
        return f"{stem}/__init__.py" if stem in self._folders else None


def module_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
