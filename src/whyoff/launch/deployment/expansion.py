"""A shell's variables, and the expansion of words over them. What only a run would give becomes a gap."""

import ast
import codecs
import fnmatch
import operator
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from whyoff.launch.deployment.context import Reading, Site
from whyoff.launch.deployment.gaps import gap, gaps_in, known
from whyoff.launch.deployment.words import ASSIGNMENT, all_words, end_of
from whyoff.probe.secrets import mask_text

_BREAK, _SPACE = "\ue002", "\ue003"
"""In an expanded word: where it must split, and white space at which it splits if there is something to either side."""
_QUOTE = "\ue004"
"""Keeps a word that is empty."""
_NAME = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!])")
_BRACED = re.compile(
    r"(#(?=.))?([A-Za-z_]\w*|\d+|[@*#])(?:\[([@*]|\d+)\])?(:?[-=+?]|##?|%%?|,,|\^\^|:(?=\d+$))?(.*)", re.S
)
_OWN_FOLDER = re.compile(r"""(?:cd|dirname|realpath|readlink|pwd|-f|-P|--|&&|[\s;"$(){}]|\d?&?> ?/dev/null|2>&1)""")
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda left, right: int(left / right),
    ast.Mod: operator.mod,
}
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")


@dataclass
class Scope:
    reading: Reading
    site: Site
    ambient: Mapping[str, str]
    values: dict[str, list[str]] = field(default_factory=dict)
    """Every variable as an array. `@` has the script's arguments, and an empty list is a variable that was unset."""
    exported: dict[str, None] = field(default_factory=dict)
    exports_all: bool = False

    def copy(self) -> "Scope":
        self.reading.step(len(self.values) * 8)
        return replace(self, values=dict(self.values), exported=dict(self.exported))

    def get(self, name: str) -> list[str]:
        if name in ("@", "*", "#") or (name.isdigit() and int(name)):
            self.reading.takes_arguments, given = True, self.values.get("@", [])
            return [str(len(given))] if name == "#" else given[int(name) - 1 : int(name)] if name.isdigit() else given
        if name in self.reading.pinned:
            return [self.reading.seen(name, self.reading.pinned[name])]
        if name in self.values:
            return self.values[name]
        if name in (*SEARCH_PATHS, "?", "$", "!", "RANDOM", "HOSTNAME"):
            return [gap(name, "is known only where it runs")]
        if name == "PWD":
            return [os.path.abspath(self.site.folder)]
        return [self.reading.seen(name, self.ambient[name])] if name in self.ambient else []

    def environment(self) -> dict[str, str]:
        return {name: value[0] for name in self.exported if (value := self.get(name))}

    def assign(self, word: str, export: bool = False) -> None:
        match = ASSIGNMENT.fullmatch(word)
        assert match
        name, index, appends, raw = match.groups()
        before = self.get(name) if appends else []
        if index:
            value = [gap(name, "is set element by element")]
        elif raw.startswith("("):
            value = before + self.fields(*all_words(raw[1:-1]))
        else:
            value = ["".join(before[:1]) + self.text(raw), *before[1:]]
            if [each.name for each in gaps_in(value[0])] == [""] and " " not in value[0]:
                value = [gap(name, gaps_in(value[0])[0].reason)]
        self.values[name] = [self.reading.seen(name, each) for each in value]
        if export or self.exports_all or name in self.ambient:
            self.exported[name] = None

    def text(self, raw: str) -> str:
        """A word where it is not split."""
        return self._expanded(raw, splits=False).replace(_BREAK, " ").replace(_QUOTE, "")

    def fields(self, *raws: str) -> list[str]:
        found: list[str] = []
        for raw in raws:
            if span := re.fullmatch(r"\{(\d{1,3})\.\.(\d{1,3})\}", raw):
                found += map(str, range(int(span[1]), int(span[2]) + 1))
            else:
                parts = re.split(f"[{_BREAK}{_SPACE}]", self._expanded(raw, splits=True))
                found += [part.replace(_QUOTE, "") for part in parts if part]
        return found

    def _expanded(self, raw: str, splits: bool, in_quotes: bool = False) -> str:
        if not in_quotes and re.match(r"~(/|$)", raw):
            raw = '"$HOME"' + raw[1:]
        whole = "".join(self._pieces(raw, splits, in_quotes))
        self.reading.step(len(whole))
        return whole

    def _pieces(self, raw: str, splits: bool, in_quotes: bool) -> Iterator[str]:
        position = 0
        while position < len(raw):
            name = _NAME.match(raw, position)
            end = name.end() if name else position + 1 if raw[position] == "(" else end_of(raw, position, in_quotes)
            piece, position = raw[position:end], end
            if len(piece) == 1:
                yield _SPACE if piece.isspace() and splits and not in_quotes else piece
            elif piece[0] == "\\":
                yield "" if piece[1] == "\n" else piece if in_quotes and piece[1] not in '$`"\\' else piece[1]
            elif piece[0] == "'":
                yield _QUOTE + piece[1:-1]
            elif piece.startswith("$'"):
                yield _QUOTE + codecs.decode(
                    piece[2:-1].encode("latin-1", "backslashreplace"), "unicode_escape", "replace"
                )
            elif piece[0] == '"':
                inner = self._expanded(piece[1:-1], splits, in_quotes=True)
                yield inner + ("" if re.fullmatch(r'"\$(@|\{(@|\w+\[@\]).*\})"', piece) else _QUOTE)
            elif name or piece.startswith("${"):
                yield self._parameter(piece[1:] if name else piece[2:-1], splits, in_quotes)
            else:
                yield self._substitution(piece)

    def _parameter(self, inner: str, splits: bool, in_quotes: bool) -> str:
        match = _BRACED.fullmatch(inner)
        counts, name, index, action, operand = match.groups("") if match else ("", inner, "", "", "")
        operand = operand.replace("\\}", "}") if in_quotes else operand
        if (operand and not action) or (not match and len(inner) != 1):
            return gap("", f"comes from `${{{mask_text(inner)}}}`, which whyoff does not work out")
        every, value = "@" in (index, name) or "*" in (index, name), self.get(name)
        value = value if every else value[int(index or 0) :][:1]
        text = known("".join(value))
        absent = text == "" if action.startswith(":") else not value
        if counts:
            return str(len(value)) if every else "".join(value) if text is None else str(len(text))
        if action[-1:] == "+":
            return "".join(value) if text is None else "" if absent else self._expanded(operand, splits, in_quotes)
        if action[-1:] in ("-", "=") and absent:
            if action[-1] == "=":
                self.values[name] = [self.text(operand)]
            return self._expanded(operand, splits, in_quotes)
        if action[-1:] == "?" and absent:
            return gap(name, "must be set")
        if action == ":" and every:
            value = value[int(operand) - (name in "@*") :]
        elif action[-1:] not in ("", "-", "=", "?") and text == "".join(value):
            value = [_edited(each, action, self.text(operand)) for each in value]
        value = value or ([] if every else [gap(name)])
        if splits and not in_quotes:
            return re.sub(r"[ \t\n]+", _SPACE, " ".join(value))
        return (" " if "*" in (index, name) else _QUOTE + _BREAK).join(value) + _QUOTE * bool(value)

    def _substitution(self, piece: str) -> str:
        inner = piece.removeprefix("$")[1:-1].strip()
        if inner.startswith("#"):
            return ""
        if inner == "pwd":
            return self.get("PWD")[0]
        if "dirname" in inner and _OWN_FOLDER.sub("", inner) in ("0", "BASH_SOURCE", "BASH_SOURCE[0]"):
            return os.path.dirname(os.path.abspath("".join(self.get("0")) or "-"))
        if piece.startswith("$(("):
            try:
                return str(self._number(ast.parse(self.text(inner).strip(), mode="eval").body))
            except (SyntaxError, ValueError, ArithmeticError, MemoryError):
                pass
        return gap("", f"comes from running `{mask_text(' '.join(inner.split()))[:80]}`")

    def _number(self, node: ast.expr) -> int:
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            return _ARITHMETIC[type(node.op)](self._number(node.left), self._number(node.right))
        return int("".join(self.get(node.id)) if isinstance(node, ast.Name) else ast.unparse(node))


def _edited(value: str, action: str, pattern: str) -> str:
    if action in (",,", "^^", ":"):
        return value.lower() if action == ",," else value.upper() if action == "^^" else value[int(pattern) :]
    cuts = range(min(len(value), 4096) + 1)
    for cut in cuts if action in ("#", "%%") else reversed(cuts):
        if fnmatch.fnmatchcase(value[:cut] if action[0] == "#" else value[cut:], pattern):
            return value[cut:] if action[0] == "#" else value[:cut]
    return value
