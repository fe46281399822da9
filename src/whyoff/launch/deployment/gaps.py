"""A value that a file does not give. It travels inside strings as a marker, so it survives splitting and quoting."""

import json
import re
from typing import NamedTuple

OPENS = "\ue000"
MARKER = re.compile(f"{OPENS}([0-9a-f]+)\ue001")
NOT_SET = "is not set"


class Gap(NamedTuple):
    name: str
    """The variable whose value would fill it, if there is one."""
    reason: str


def gap(name: str, reason: str = NOT_SET) -> str:
    return f"{OPENS}{json.dumps([name, reason[:200]]).encode().hex()}\ue001"


def gaps_in(text: str) -> list[Gap]:
    return [Gap(*json.loads(bytes.fromhex(each))) for each in MARKER.findall(text)]


def is_unset(word: str) -> bool:
    return bool(MARKER.fullmatch(word)) and gaps_in(word)[0].reason == NOT_SET


def known(text: str) -> str | None:
    """What a shell's test would see: a variable that is not set is empty. None if only a run would tell."""
    return MARKER.sub("", text) if all(each.reason == NOT_SET for each in gaps_in(text)) else None


def spelt(text: str) -> str:
    return MARKER.sub(lambda match: f"${gaps_in(match[0])[0].name or '(…)'}", text)
