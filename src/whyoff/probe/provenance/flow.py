"""The control flow around a statement, read from the syntax alone."""

import ast
from collections.abc import Iterator
from typing import Any

from .source import Function, ancestors, block_of, text


def enclosing(statement: Any) -> Iterator[tuple[Any, Any]]:
    """Each node around a statement within its function, innermost first, with the child that leads to it."""
    inner = statement
    for outer in ancestors(statement):
        yield outer, inner
        if isinstance(outer, Function):
            return
        inner = outer


def nearest_if(statement: Any) -> tuple[Any, bool]:
    """The `if` right around a statement, or None, and whether the statement is in its body rather than its `else`."""
    found = ((outer, inner in outer.body) for outer, inner in enclosing(statement) if isinstance(outer, ast.If))
    return next(found, (None, True))


def condition_of(statement: Any) -> str:
    """What must hold for a statement to run, going by the `if` right around it."""
    branch, in_body = nearest_if(statement)
    if branch is None:
        return "always"
    return text(branch.test) if in_body else f"not ({text(branch.test)})"


def is_guard(node: Any) -> bool:
    """Whether this is an `if` that leaves the function or the loop's turn."""
    return isinstance(node, ast.If) and isinstance(node.body[-1], (ast.Return, ast.Continue))


def guards_before(statement: Any) -> list[Any]:
    block = block_of(statement) if isinstance(statement, ast.stmt) else [statement]
    return [each for each in block[: block.index(statement)] if is_guard(each)]


def _shape(value: Any) -> str:
    """Prose counts as one value, since each rule gives its own reason."""
    if isinstance(value, ast.JoinedStr) or (isinstance(value, ast.Constant) and " " in str(value.value)):
        return "prose"
    return text(value.func if isinstance(value, ast.Call) else value) if value else ""


def _effects(branch: list[Any]) -> set[str]:
    returned = {f"return {_shape(each.value)}" for each in branch if isinstance(each, ast.Return)}
    assignments = [each for each in branch if isinstance(each, ast.Assign)]
    return returned | {f"{text(each.targets[0])} = {_shape(each.value)}" for each in assignments}


def later_twins(taken: Any) -> list[Any]:
    """The `elif` branches and later guards that do what this branch does, and that it kept from being tested."""
    later, branch = [], taken
    while len(branch.orelse) == 1 and isinstance(branch := branch.orelse[0], ast.If):
        later.append(branch)
    if is_guard(taken):
        block = block_of(taken)
        later += filter(is_guard, block[block.index(taken) + 1 :])
    return [each for each in later if _effects(each.body) & _effects(taken.body)]


def is_log(statement: Any) -> bool:
    if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)):
        return False
    return any(word in text(statement.value.func) for word in ("log", "warn", "print"))
