"""Recognises tokens and keys. It lives in the probe because both sides of the pipe need it."""

import re

HIDDEN = "<hidden>"

_NAME = r"(?:key|keys|secret|password|passwd|pass|credentials?|authorization|auth|token|signature|sig|headers)"
_SECRET_NAME = re.compile(
    rf"(?:^|[-_.]){_NAME}(?:[-_](?:hex|[a-z]))?$|key[-_]id$|(?:api|access|secret)key$", re.IGNORECASE
)
_NOT_SECRET = re.compile(
    r"(?:^|[-_])(?:per|by|log|bucket|num|max|min|eos|bos|pad|mask|enable|disable|use)[-_]", re.IGNORECASE
)
_ASSIGNMENT = re.compile(r"""([\w.-]+)(["']?\s*[:=]\s*)("(?:[^"\\]|\\.)*"|'[^']*'|[^\s,&"'{}\[\]]+)""")
_URL_LOGIN = re.compile(r"(?<=://)[^/@\s]+(?=@)")
_KNOWN_SHAPE = re.compile(r"\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{16,}|gh[pous]_\w{20,}|AKIA[A-Z0-9]{16})")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET.search(name)


def mask_text(text: str) -> str:
    """Hide logins in URLs, well-known token shapes, and the values of secret names in JSON or `name=value` text."""
    parts, position = [], 0
    while match := _ASSIGNMENT.search(text, position):
        parts.append(text[position : match.start(3)])
        position = match.start(3)
        if is_secret_name(match[1]):
            quote = match[3][0] if match[3][0] in "\"'" else ""
            parts.append(f"{quote}{HIDDEN}{quote}")
            position = match.end()
    return _KNOWN_SHAPE.sub(HIDDEN, _URL_LOGIN.sub(HIDDEN, "".join(parts) + text[position:]))
