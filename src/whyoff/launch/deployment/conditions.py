"""The shell's `test`, in three values: None is what only a run would tell, such as whether a file exists there."""

import fnmatch
import operator
import re
from collections.abc import Iterable, Sequence

from whyoff.launch.deployment.gaps import known

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def negated(truth: bool | None) -> bool | None:
    return None if truth is None else not truth


def either(truths: Iterable[bool | None]) -> bool | None:
    found = set(truths)
    return True if True in found else None if None in found else False


def matches(value: str, pattern: str) -> bool | None:
    text, glob = known(value), known(pattern)
    return None if text is None or glob is None else fnmatch.fnmatchcase(text, glob)


def holds(words: Sequence[str], with_patterns: bool) -> bool | None:
    if "(" in words:
        return None
    for joints in (("||", "-o"), ("&&", "-a")):
        if at := next((index for index, word in enumerate(words) if index and word in joints), 0):
            sides = holds(words[:at], with_patterns), holds(words[at + 1 :], with_patterns)
            return either(sides) if "||" in joints else negated(either(map(negated, sides)))
    if words[1:] and words[0] == "!":
        return negated(holds(words[1:], with_patterns))
    if len(words) < 2 or (len(words) == 2 and words[0] in ("-n", "-z")):
        text = known("".join(words[-1:]))
        return None if text is None else bool(text) != (len(words) == 2 and words[0] == "-z")
    left, right = known(words[0]), known(words[-1])
    if len(words) != 3 or left is None or right is None:
        return None
    if words[1] in ("=", "==", "!="):
        return (matches(left, right) if with_patterns else left == right) != (words[1] == "!=")
    if words[1] in _NUMERIC and re.fullmatch(r"-?\d{1,18} -?\d{1,18}", f"{left} {right}"):
        return bool(_NUMERIC[words[1]](int(left), int(right)))
    return None
