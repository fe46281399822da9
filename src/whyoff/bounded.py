"""Reads a user's file, and refuses one that is too large before it is in memory."""

import sys
from pathlib import Path

from whyoff.errors import InputError


def read(path: str | Path, megabytes: int, what: str, advice: str = "") -> bytes:
    """The string `-` is standard input. `advice` is for a file that cannot be opened."""
    name = "standard input" if path == "-" else path
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            content = file.read((megabytes << 20) + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. {advice}".strip()) from error
    if len(content) > megabytes << 20:
        raise InputError(f"{name} is larger than {megabytes} MB, so it is no {what}.")
    return content
