"""The `ExecStart` of a systemd unit."""

import os
import re
import shlex

from whyoff.errors import InputError
from whyoff.launch.deployment import programs
from whyoff.launch.deployment.context import Reading, Site, settings_in
from whyoff.launch.deployment.gaps import gap

_WORD = re.compile(r"""(?:\\.|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"'\\])+|(["'])""")
_PIECE = re.compile(r"""\\.|"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'""")
_ESCAPES = {"n": "\n", "t": "\t", "s": " ", '"': '"', "'": "'", "\\": "\\"}


def _words(text: str) -> list[str]:
    """Unlike a shell, systemd reads escapes within single quotes too."""

    def unquoted(piece: re.Match[str]) -> str:
        inner = piece[0] if piece.lastindex is None else piece[piece.lastindex]
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), inner)

    found = list(_WORD.finditer(text))
    if any(each[1] for each in found):
        raise ValueError("a quote is never closed")
    return [_PIECE.sub(unquoted, each[0]) for each in found]


def _settings(text: str, reading: Reading) -> dict[str, list[str]]:
    """A setting may be repeated, and an empty one forgets those before it."""

    def specified(match: re.Match[str]) -> str:
        given = {"%": "%", "h": os.path.expanduser("~")}.get(match[1]) or reading.pinned.get(match[0])
        return given or gap(match[0], "is systemd's to fill in")

    found, section = dict[str, list[str]](), ""
    for line in re.sub(r"\\[ \t]*\n", " ", re.sub(r"(?m)^[ \t]*[#;].*\n?", "", text)).split("\n"):
        key, _, value = map(str.strip, line.partition("="))
        if key.startswith("["):
            section = key
        elif section == "[Service]":
            found[key] = [*found.get(key, []), re.sub(r"%([%a-zA-Z])", specified, value)] if value else []
    return found


def _filled(word: str, variables: dict[str, str]) -> list[str]:
    if whole := re.fullmatch(r"\$(\w+)", word):
        return shlex.split(variables.get(whole[1], gap(whole[1])))
    return [re.sub(r"\$\$|\$\{(\w+)\}", lambda each: variables.get(each[1], gap(each[1])) if each[1] else "$", word)]


def read(text: str, reading: Reading) -> None:
    settings, notes = _settings(text, reading), list[str]()
    try:
        variables = dict(word.partition("=")[::2] for each in settings.get("Environment", ()) for word in _words(each))
        for path in settings.get("EnvironmentFile", ()):
            variables |= settings_in(path.removeprefix("-"), notes)
        visible = {name: reading.seen(name, value) for name, value in (variables | dict(reading.pinned)).items()}
        commands = [
            [part for word in _words(each.lstrip("-+!:")) for part in _filled(word, visible)]
            for each in settings.get("ExecStart", ())
        ]
    except ValueError as error:
        raise InputError(f"Cannot read the [Service] of {reading.name}: {str(error).lower()}.") from error
    folder = os.path.expanduser("".join(settings.get("WorkingDirectory", [])[-1:]).removeprefix("-"))
    for words in commands:
        programs.follow(words, variables, Site("ExecStart", folder, inherits=False, notes=tuple(notes)), reading)
