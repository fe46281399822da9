"""Reads the JSON files that whyoff writes for keeping: reports and baselines. Each says what made it."""

import json
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import msgspec
from packaging.version import InvalidVersion, Version

from whyoff.errors import InputError

SCHEMA = 1
_LARGEST = 64 << 20
Record = TypeVar("Record")


class Maker(msgspec.Struct, frozen=True):
    """The release of whyoff and the command that wrote this."""

    version: str
    command: str


@cache
def own_version() -> str:
    from importlib.metadata import version

    return version("whyoff")


def stamped(record: object, maker: Maker) -> dict[str, Any]:
    fields = msgspec.structs.asdict(record) if isinstance(record, msgspec.Struct) else record
    assert isinstance(fields, dict)
    return {"schema": SCHEMA, "made_by": maker} | {
        name: each for name, each in fields.items() if each is not msgspec.UNSET
    }


@dataclass(frozen=True)
class Saved:
    name: str
    maker: Maker
    content: dict[str, Any]

    def is_newer(self) -> bool:
        try:
            return Version(self.maker.version) > Version(own_version())
        except InvalidVersion:
            return False

    def refusal(self, fault: str) -> InputError:
        if self.is_newer():
            newer = f"a newer whyoff, {self.maker.version}, and this is {own_version()}"
            return InputError(f"{self.name} is from {newer} ({fault}). Upgrade whyoff to read it.")
        return InputError(f"{self.name} is not as whyoff wrote it: {fault}.")

    def record(self, kind: type[Record], part: Any = None) -> Record:
        """The whole content, or a part of it."""
        try:
            # By way of JSON, which has no half of a surrogate pair, no NaN, and numbers as keys only in quotes.
            return msgspec.json.decode(json.dumps(self.content if part is None else part), type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise self.refusal(str(error)[:200]) from error


def read(path: str, what: str, how_to_make: str) -> Saved:
    name = "standard input" if path == "-" else path
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            raw = file.read(_LARGEST + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. {how_to_make}") from error
    if len(raw) > _LARGEST:
        raise InputError(f"{name} is larger than {_LARGEST >> 20} MB, so it is no {what}.")
    try:
        content = json.loads(raw)
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{name} is {f'not valid JSON{where}' if raw.strip() else 'empty'}. {how_to_make}") from error
    schema = content.get("schema") if isinstance(content, dict) else None
    if type(schema) is int and schema > SCHEMA:
        formats = f"its format is {schema}, and whyoff {own_version()} reads {SCHEMA}"
        raise InputError(f"{name} is from a newer whyoff: {formats}. Upgrade whyoff to read it.")
    try:
        return Saved(name, msgspec.convert(content.get("made_by") if schema == SCHEMA else None, Maker), content)
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is no {what} of whyoff. {how_to_make}") from error
