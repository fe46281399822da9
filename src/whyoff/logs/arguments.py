"""The fields of an engine's arguments line, which is Python's `repr` of a record, perhaps cut off."""

import ast
import re
import warnings
from typing import Any

from whyoff.probe.secrets import HIDDEN, is_secret_name, mask_text

_OPENING = re.compile(r"ServerArgs\(|Namespace\(|\{|with config: ")
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[][(){},]""")
_FIELD = re.compile(r"""\s*(?:['"](\w+)['"]:|(\w+)=)\s*(.*)""", re.DOTALL)
_ENUM = re.compile(r"<\w+\.(\w+): [^<>]*>")
_SEAM = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z ")
"""`docker logs --timestamps` repeats the time in the middle of a long line."""


def fields(message: str) -> dict[str, str]:
    """Each value as it was logged. A field that the line ends in, with its brackets still open, is left out."""
    message = _SEAM.sub("", message)
    if not (opening := _OPENING.search(message)):
        return {}
    pieces, depth, start = [], 0, opening.end()
    for token in _TOKEN.finditer(message, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0 or (depth == 0 and token[0] == ","):
            pieces.append(message[start : token.start()])
            start = token.end()
        if depth < 0:
            break
    if depth == 0 and opening[0].endswith(" "):
        pieces.append(message[start:])
    return {found[1] or found[2]: found[3].strip() for found in map(_FIELD.fullmatch, pieces) if found}


def shown(name: str, text: str) -> str:
    secret = is_secret_name(name) and text not in ("None", "True", "False", "[]", "''")
    return f"{name}={HIDDEN if secret else mask_text(text)}"


def _plain(node: ast.expr, name: str) -> Any:
    if isinstance(node, ast.Call):
        return {each.arg: _plain(each.value, each.arg) for each in node.keywords if each.arg}
    if isinstance(node, ast.Dict):
        keys = [str(_plain(key, "")) if key else "" for key in node.keys]
        return {key: _plain(each, key) for key, each in zip(keys, node.values, strict=True)}
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return [_plain(each, name) for each in node.elts]
    found = ast.unparse(node) if isinstance(node, (ast.Name, ast.Attribute)) else ast.literal_eval(node)
    return found if not isinstance(found, str) else HIDDEN if found and is_secret_name(name) else mask_text(found)


def value(name: str, text: str) -> Any:
    """Records become dicts, enums their names, and secrets are hidden. Nothing is evaluated."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _plain(ast.parse(_ENUM.sub(r"'\1'", text), mode="eval").body, name)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return shown(name, text).partition("=")[2]
