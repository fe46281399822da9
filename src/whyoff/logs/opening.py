"""Opens what a user names as a log or a trace: a file, a gzip file or standard input."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import cast

from whyoff.errors import InputError

_PACKED = {b"\x28\xb5\x2f\xfd": "zstdcat", b"\xfd7zXZ": "xzcat", b"BZh9": "bzcat", b"PK\x03\x04": "unzip -p"}


def label(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def opened(path: str) -> Iterator[io.BufferedIOBase]:
    with nullcontext(cast(io.BufferedReader, sys.stdin.buffer)) if path == "-" else open(path, "rb") as stream:
        start = stream.peek(8) if hasattr(stream, "peek") else b""
        if tool := next((tool for magic, tool in _PACKED.items() if start.startswith(magic)), None):
            raise InputError(f"{label(path)} is packed, and not with gzip. Pipe it through `{tool}` and name `-`.")
        if start.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise InputError(f"{label(path)} is UTF-16. Pipe it through `iconv -f utf-16 -t utf-8` and name `-`.")
        try:
            yield gzip.GzipFile(fileobj=stream) if start.startswith(b"\x1f\x8b") else stream
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{label(path)} is a damaged gzip file: {error}") from error
