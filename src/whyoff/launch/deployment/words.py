"""Cuts shell text into words, with their quotes still on."""

import re

_PAIRS = {"${": "}", "$(": ")", "(": ")", '"': '"', "`": "`"}
_BETWEEN = re.compile(r"(?:[ \t]|\\\n)*")
_REDIRECTION = re.compile(r"&>>?|\d*(?:>[>&|]?|<<<|<<-?|<[&>]?)(?!\()")
_PLAIN = re.compile(r"""[^\s;&|<>()\\'"`$]+""")
_QUOTED = re.compile(r"\\.|'[^']*'|\$'(?:[^'\\]|\\.)*'", re.DOTALL)
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^]]*\])?(\+?)=(.*)", re.DOTALL)


class Unclosed(Exception):
    """Its argument is the position of a quote or bracket that never ends."""


def end_of(text: str, start: int, in_quotes: bool = False) -> int:
    """The position after the quotation, expansion or single character at `start`."""
    if (quoted := _QUOTED.match(text, start)) and (text[start] == "\\" or not in_quotes):
        return quoted.end()
    if text[start] == "'" and not in_quotes:
        raise Unclosed(start)
    opener = next((each for each in _PAIRS if text.startswith(each, start)), None)
    if opener is None or (in_quotes and opener == "("):
        return start + 1
    position = start + len(opener)
    while position < len(text) and text[position] != _PAIRS[opener]:
        if opener.endswith("(") and text[position] == "#" and text[position - 1].isspace():
            position = f"{text}\n".index("\n", position)
        elif opener == "${" and text[position] == "(":
            position += 1
        else:
            position = end_of(text, position, opener in ('"', "`"))
    if position >= len(text):
        raise Unclosed(start)
    return position + 1


def _word(text: str, start: int) -> int:
    position = start
    while position < len(text):
        if plain := _PLAIN.match(text, position):
            position = plain.end()
        elif text.startswith(("<(", ">("), position):
            position = end_of(text, position + 1)
        elif text[position] in "\\'\"`$" or (text[position] == "(" and text[position - 1 : position] == "="):
            position = end_of(text, position)
        else:
            break
    return position


def command_at(text: str, position: int) -> tuple[list[str], int]:
    """The words of the simple command that starts here, without redirections, and the position after its end."""
    words: list[str] = []
    while (position := _skip(text, position)) < len(text):
        if text[position] == "#":
            return words, f"{text}\n".index("\n", position) + 1
        if redirection := _REDIRECTION.match(text, position):
            position = _word(text, _skip(text, redirection.end()))
        elif (end := _word(text, position)) > position:
            words.append(text[position:end])
            position = end
        else:
            break
    return words, position + 1


def _skip(text: str, position: int) -> int:
    return match.end() if (match := _BETWEEN.match(text, position)) else position


def all_words(text: str) -> list[str]:
    found, position = list[str](), 0
    while position < len(text):
        words, position = command_at(text, position)
        found += words
    return found
