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
_NAMED = re.compile(
    r"""(?<![\w.-])(?:(--[\w-]+)(?:[ \t]+|["'],\ )(?!["']?--)  # a flag, in a command or a list of words
                    |([\w.-]+)(?:\\*["']?\s*[:=]\s*|["'],\ b(?=["'])))  # an assignment, or a logged header""",
    re.VERBOSE,
)
_VALUE = re.compile(
    r"""\\+"[^"]*(?:"|$) | "(?:[^"\\]|\\.)*(?:"|\\?$) | '[^']*(?:'|$) | \[(?=\s*\\*["'])[^]]*(?:\]|$)
      | (?:(?:Bearer|Basic)\ )?[^\s,&"'{}\[\]]+""",
    re.VERBOSE,
)
"""Quoted text and lists count to their end, also where that is cut off."""
_BEARER = re.compile(r"(?<=\bBearer )[\w.~+/=-]{6,}")
_URL_LOGIN = re.compile(r"(?<=://)[^/@\s]+(?=@)")
_KNOWN_SHAPE = re.compile(r"\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{16,}|gh[pous]_\w{20,}|AKIA[A-Z0-9]{16})")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET.search(name)


def mask_text(text: str) -> str:
    """Hide logins in URLs, well-known token shapes, and the values of secret names in JSON, `name=value` or flags."""
    parts, position = [], 0
    while named := _NAMED.search(text, position):
        parts.append(text[position : named.end()])
        position, name = named.end(), named[1] or named[2]
        value = _VALUE.match(text, position) if is_secret_name(name) else None
        is_count = value and name.endswith("token") and re.fullmatch(r"\d{1,8}", value[0])
        if value and not is_count and value[0] not in ("true", "false", "null"):
            quote = value[0][0] if value[0][0] in "\"'" else ""
            parts.append(f"{quote}{HIDDEN}{quote}")
            position = value.end()
    return _KNOWN_SHAPE.sub(HIDDEN, _BEARER.sub(HIDDEN, _URL_LOGIN.sub(HIDDEN, "".join(parts) + text[position:])))
