"""The logging calls of one source file: the words that each writes, and the conditions around it."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from whyoff.findings.logs import Origin

_LEVEL = re.compile(r"debug|info|warn|error|exception|critical")
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[-#0+]*\d*(?:\.\d+)?[sdrfgxie]|\{[\w.!:]*\}|[\x00\n]")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Module)


@dataclass(frozen=True)
class Wording:
    pieces: tuple[str, ...]
    """The fixed parts of the text, in order."""
    statement: ast.stmt
    level: str

    def score(self, message: str) -> int:
        """How many characters of a message it accounts for. The message may be cut off, or be one line of several."""
        position = total = 0
        for piece in self.pieces:
            if (found := message.find(piece, position)) < 0:
                rest = message[position:].removesuffix("…").strip()
                return total + len(rest) if total > 30 and (piece.startswith(rest) or message.endswith("…")) else 0
            position, total = found + len(piece), total + len(piece)
        return total


def _text(node: ast.AST) -> str:
    """With a NUL for whatever is computed."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_text, node.values))
    if isinstance(node, ast.BinOp):
        return _text(node.left) + (_text(node.right) if isinstance(node.op, ast.Add) else "")
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "format":
        return _text(node.func.value)
    return "\x00"


def _level(statement: ast.stmt) -> str:
    if isinstance(statement, (ast.Raise, ast.Assert)):
        return "raise"
    if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
        return ""
    name = ast.unparse(statement.value.func).rpartition(".")[2]
    found = _LEVEL.search(name)
    return found[0].replace("warn", "warning") if found else "info" if re.search("log|print", name) else ""


def _negated(test: ast.expr) -> str:
    is_not = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
    return ast.unparse(test.operand if is_not else ast.UnaryOp(ast.Not(), test))  # type: ignore[attr-defined]


def _leaves(statement: ast.stmt) -> bool:
    return (
        _leaves(statement.body[-1])
        if isinstance(statement, ast.With)
        else isinstance(statement, (ast.Return, ast.Continue))
    )


class Calls:
    def __init__(self, file: str, code: bytes) -> None:
        self.file = file
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(code)
        except (SyntaxError, ValueError, RecursionError):
            tree = ast.Module([], [])
        self.homes: dict[ast.AST, tuple[ast.AST, str, list[ast.AST]]] = {}
        """By statement: the one around it, and the name and the members of the block that it is in."""
        self._settle(tree)
        self.wordings = [each for node in self.homes if isinstance(node, ast.stmt) for each in self._wordings(node)]

    def _settle(self, parent: ast.AST) -> None:
        for name in ("body", "handlers", "orelse", "finalbody", "cases"):
            for node in (block := getattr(parent, name, [])):
                self.homes[node] = parent, name, block
                self._settle(node)

    def _wordings(self, statement: ast.stmt) -> Iterator[Wording]:
        """A text that is assigned or returned counts too, since reasons are often built first and logged later."""
        level = _level(statement)
        value = getattr(statement, "value", None) or getattr(statement, "exc", None) or getattr(statement, "msg", None)
        if value is None or (isinstance(statement, ast.Expr) and not isinstance(value, ast.Call)):
            return
        for node in (
            [value, *getattr(value, "args", ()), *getattr(value, "elts", ())]
            if not isinstance(value, ast.Lambda)
            else ()
        ):
            pieces = (each.strip().replace("%%", "%") for each in _PLACEHOLDER.split(_text(node)))
            if sum(map(len, kept := tuple(filter(None, pieces)))) >= 12:
                yield Wording(kept, statement, level)

    def _logger_of(self, statement: ast.stmt) -> ast.stmt:
        """The call in the same block, or in one within it, that logs a variable which this statement fills."""
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
        names = {each.id for each in targets if isinstance(each, ast.Name)}
        later = [node for each in self.homes[statement][2] for node in ast.walk(each) if isinstance(node, ast.stmt)]
        users = [
            each
            for each in later
            if each.lineno > statement.lineno
            and _level(each) not in ("", "raise")
            and any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(each))
        ]
        return min(users, key=lambda each: each.lineno, default=statement)

    def _conditions(self, statement: ast.stmt) -> list[str]:
        node: ast.AST = statement
        around = [_negated(statement.test)] if isinstance(statement, ast.Assert) else []
        guards: list[str] = []
        while not isinstance(node, _FUNCTIONS):
            parent, part, block = self.homes[node]
            for each in reversed(block[: block.index(node)]):
                if isinstance(each, ast.If) and _leaves(each.body[-1]):
                    guards.append(_negated(each.test))
                elif not isinstance(each, _FUNCTIONS) and any(
                    isinstance(inner, ast.Return) for inner in ast.walk(each)
                ):
                    guards.append("")  # a nearer way out, which no one condition describes
            is_elif = part == "orelse" and len(block) == 1 and isinstance(node, ast.If) and bool(around)
            if isinstance(parent, ast.If) and not is_elif:
                around.append(ast.unparse(parent.test) if part == "body" else _negated(parent.test))
            elif isinstance(node, ast.ExceptHandler) and isinstance(parent, ast.Try):
                tried = ast.unparse(parent.body[0]).partition("\n")[0] + " …" * (len(parent.body) > 1)
                around.append(f"{tried} raised {ast.unparse(node.type) if node.type else 'an error'}")
            node = parent
        return around or list(filter(None, guards[:1]))

    def origin(self, wording: Wording) -> Origin:
        statement = wording.statement if wording.level else self._logger_of(wording.statement)
        parent, _, block = self.homes[statement]
        beside = [each for each in block if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Attribute)]
        sets = [ast.unparse(each)[:200] for each in beside if not isinstance(parent, _FUNCTIONS)]
        conditions = tuple(each[:400] for each in self._conditions(statement)[:3])
        return Origin(self.file, statement.lineno, _level(statement) or "unknown", conditions, tuple(sets[:3]))
