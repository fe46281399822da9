"""Why a statement ran, or what kept it from running."""

import ast
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from . import definitions, failures, replay, trace
from .node import Node
from .operands import Operands
from .replay import END, MISSING, Evaluated
from .rewrite import last_name
from .settings import Settings
from .source import Function, ancestors, block_of, children, parent, scope_of, source, statement_of, text, walk
from .trace import Call, Fact
from .values import same, truth


def _enclosing(statement: Any) -> Iterator[tuple[Any, Any]]:
    """Each node around a statement within its function, innermost first, with the child that leads to it."""
    inner = statement
    for outer in ancestors(statement):
        list(children(outer))
        yield outer, inner
        if isinstance(outer, Function):
            return
        inner = outer


def _leaves(node: Any) -> bool:
    """Whether this is a guard: an `if` that leaves the function or the loop's turn."""
    return (
        isinstance(node, ast.If)
        and isinstance(node.body[-1], (ast.Return, ast.Continue))
        and bool(list(children(node)))
    )


def _guards_before(statement: Any) -> list[Any]:
    block = block_of(statement) if isinstance(statement, ast.stmt) else [statement]
    return [each for each in block[: block.index(statement)] if _leaves(each)]


def _effect(branch: list[Any]) -> set[str]:
    """What a branch assigns and returns. Prose counts as one value, since each rule gives its own reason."""

    def shape(value: Any) -> str:
        prose = isinstance(value, ast.JoinedStr) or (isinstance(value, ast.Constant) and " " in str(value.value))
        return "prose" if prose else text(value.func if isinstance(value, ast.Call) else value) if value else ""

    returned = {f"return {shape(each.value)}" for each in branch if isinstance(each, ast.Return)}
    return returned | {
        f"{text(each.targets[0])} = {shape(each.value)}" for each in branch if isinstance(each, ast.Assign)
    }


class Statements:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.operands = Operands(self)
        self.known: dict[tuple[int, int], Node | None] = {}
        self.nesting = 0
        self.logs = list(trace.logs)

    @contextlib.contextmanager
    def _inside_a_rule(self) -> Iterator[None]:
        """The settings that a rule reads are explained by their writes alone. Their near misses would bury the cause."""
        self.nesting += 1
        try:
            yield
        finally:
            self.nesting -= 1

    def logged(self, block: list[Any], call: Call) -> str | None:
        """What the engine logged directly in a block, or in a plain `if` of it."""
        for log in self.logs:
            for place, line in log.places:
                if place is call and block[0].lineno <= line <= block[-1].end_lineno:
                    statement = source(call.file).statement_at(line)
                    owners = (
                        [statement, parent(statement)] if not isinstance(parent(block[0]), Function) else [statement]
                    )
                    if isinstance(statement, ast.Expr) and _is_log(statement) and any(each in block for each in owners):
                        return log.message[:500]
        return None

    def why_it_ran(self, statement: Any, call: Call, time: int, climb: int = 3) -> list[Node]:
        """The operands of the conditions around a statement, innermost first, then those of its callers'."""
        nodes: list[Node] = []
        for outer, inner in _enclosing(statement):
            if (
                isinstance(outer, ast.If)
                and inner is not outer.test
                and (test := replay.recorded(outer.test, call, time))
            ):
                taken = inner in outer.body
                decided = any(each.role == "operand" for each in nodes)
                found = self.operands.deciding(test, "passed" if decided and not taken else "operand")
                if taken and not decided:
                    found = [self._annotated(each, outer, call) for each in found + self._hidden(outer, call, time)]
                nodes += found
            elif isinstance(outer, ast.ExceptHandler) and (caught := replay.recorded(outer, call, time)):
                nodes.append(_caught(caught))
            for guard in _guards_before(inner):
                if test := replay.recorded(guard.test, call, time):
                    nodes += [self._annotated(each, guard, call) for each in self.operands.deciding(test, "passed")]
        if climb and call.caller and (site := definitions.call_site(call)):
            above = self.why_it_ran(site, call.caller, call.start, climb - 1)
            unconditional = not any(each.role == "operand" for each in nodes)
            # Callers say when the rule applies at all; their `else` branches and far guards say little.
            nodes += [
                each
                for each in above
                if (_is_an_override(each) if each.role == "passed" else unconditional or truth(each.value))
            ][:6]
        founded = [each for each in nodes if each.facts or each.because]
        return (
            founded
            if any(each.role == "operand" for each in founded)
            else [each for each in nodes if each in founded or each is nodes[0]]
        )

    def _annotated(self, node: Node, branch: Any, call: Call) -> Node:
        """An operand, with the comments and the log message of the branch that it guards."""
        file = source(call.file)
        comments = (node.comment or file.comment(branch), file.comment(branch.body[0]))
        logged = self.logged(branch.body, call) if node.role == "operand" else None
        return dataclasses.replace(node, comment=" ".join(filter(None, comments)) or None, logged=logged)

    def _hidden(self, taken: Any, call: Call, time: int) -> list[Node]:
        """Later rules with the same effect that would have fired too, had this one not come first."""
        if self.operands.depth > 10:
            return []
        tests: list[Evaluated | None] = []
        later, block = [], block_of(taken)
        branch = taken
        while len(branch.orelse) == 1 and isinstance(branch := branch.orelse[0], ast.If):
            later.append(branch)
            list(children(branch))
        later += [each for each in block[block.index(taken) + 1 :] if _leaves(each)] if _leaves(taken) else []
        tests += [
            self.operands.late(each.test, call, time) for each in later if _effect(each.body) & _effect(taken.body)
        ]
        loop = parent(taken)
        if isinstance(loop, ast.For) and isinstance(items := replay.peek(loop.iter, call), (list, tuple)):
            names = [last_name(each) for each in getattr(loop.target, "elts", [])]
            rules = [dict(zip(names, item, strict=False)) for item in items[:50] if isinstance(item, tuple)]
            tests += [
                self.operands.late(taken.test, call, time, rule) for rule in rules if any(map(callable, rule.values()))
            ]
        return [node for test in tests if test and truth(test.value) for node in self.operands.deciding(test)]

    def blockers(self, statement: Any, call: Call) -> list[Node]:
        """What kept a statement from running in a call."""
        nodes: list[Node] = []
        for outer, inner in _enclosing(statement):
            if isinstance(outer, ast.If) and inner is not outer.test:
                test = replay.recorded(outer.test, call)
                if test and truth(test.value) != (inner in outer.body):
                    nodes += [self._annotated(each, outer, call) for each in self.operands.deciding(test)]
            for guard in _guards_before(inner):
                if (test := replay.recorded(guard.test, call)) and truth(test.value):
                    nodes += [self._annotated(each, guard, call) for each in self.operands.deciding(test)]
        return nodes

    def _write_node(self, name: str, role: str, file: str, value_node: Any, value: Any) -> Node:
        statement = statement_of(value_node)
        around = next((outer for outer, _ in _enclosing(statement) if isinstance(outer, ast.If)), None)
        condition = "always" if around is None else text(around.test)
        if around is not None and not any(each in around.body for each in (statement, *ancestors(statement))):
            condition = f"not ({condition})"
        # In a call or a dictionary that spans lines, the write is the line that names the setting.
        line = (
            statement.lineno
            if isinstance(statement, ast.Assign) and statement.value is value_node
            else value_node.lineno
        )
        comment = source(file).comment(statement) or (source(file).comment(around) if around else None)
        return Node(file, line, role, condition, value, text(statement, 200), name, comment)

    def write(self, name: str, write: Evaluated) -> Node:
        key = (id(write.node), write.end)
        if (node := self.known.get(key)) is None:
            self.known[key] = node = self._write_node(name, "write", write.call.file, write.node, write.value)
            statement = statement_of(write.node)
            node.logged = self.logged(_near(statement), write.call)
            with self._inside_a_rule():
                self.operands.follow(write, node)
                reasons = self.why_it_ran(statement, write.call, write.end)
            # The value may have been chosen, and announced, a few lines earlier.
            chosen = (
                each.logged
                for assigned in node.because
                if assigned.file == node.file
                for each in assigned.because
                if not each.setting
            )
            node.logged = node.logged or next(filter(None, chosen), None)
            # A rule written as early returns applies because none of them was taken.
            guards = [text(each.test) for each in _guards_before(statement)] if node.condition == "always" else []
            decisive = [
                each
                for each in reasons
                if each.file == node.file and any(each.condition in guard for guard in guards) and _is_particular(each)
            ]
            if decisive:
                node.condition = " and ".join(f"not ({each.condition})" for each in decisive)
            node.because[:0] = [
                dataclasses.replace(each, role="operand") if each in decisive else each for each in reasons
            ]
        return node

    def skipped(self, name: str, file: str, value_node: Any, only_near: bool) -> Node | None:
        calls = replay.runs(file, scope_of(value_node))
        if only_near and not calls:
            return None
        value = replay.peek(value_node, calls[-1]) if calls else getattr(value_node, "value", MISSING)
        known = isinstance(value_node, ast.Constant) or (
            calls and isinstance(value_node, ast.Attribute) and value is not MISSING
        )
        node = self._write_node(
            name, "skipped-write", file, value_node, value if known else f"<{text(value_node, 60)}>"
        )
        if calls and (not only_near or _reached(statement_of(value_node), calls[-1])):
            with self._inside_a_rule():
                node.because = self.blockers(statement_of(value_node), calls[-1])
        return node if node.because or not only_near else None

    def of_setting(self, name: str, value: Any, time: int = END) -> list[Node]:
        """The writes that gave a setting the value it had at a time, and the near misses that would have changed it."""
        writes = self.settings.writes(name)
        nodes = [
            self.write(name, each)
            for each in writes
            if each.end < time and (value is MISSING or same(each.value, value))
        ]
        ran = {id(each.node) for each in writes}
        for file, value_node in self.settings.places(name) if not self.nesting else ():
            if id(value_node) not in ran and any(call.start < time for call in replay.runs(file, scope_of(value_node))):
                if (id(value_node), 0) not in self.known:
                    self.known[id(value_node), 0] = self.skipped(name, file, value_node, only_near=True)
                if (node := self.known[id(value_node), 0]) and not same(node.value, value):
                    nodes.append(node)
        return nodes

    def rules(self, name: str) -> list[Node]:
        """Every statement that can write a setting, in the order of the source."""
        ran = {id(each.node): each for each in self.settings.writes(name)}
        nodes = [
            self.write(name, ran[id(node)]) if id(node) in ran else self.skipped(name, file, node, only_near=False)
            for file, node in self.settings.places(name)
            if not isinstance(scope_of(node), ast.Module)
        ]
        return sorted((each for each in nodes if each), key=lambda each: (each.file, each.line))

    def raised(self, call: Call, statement: Any) -> Node:
        around = next((outer for outer, _ in _enclosing(statement) if isinstance(outer, ast.If)), None)
        test = statement.test if isinstance(statement, ast.Assert) else around.test if around else None
        node = Node(
            call.file, statement.lineno, "raise", text(test) if test else "always", statement=text(statement, 200)
        )
        node.comment = source(call.file).comment(statement)
        list(children(statement))
        if not isinstance(statement, (ast.Assert, ast.Raise)):  # a table without the key
            tables = [each for each in walk(getattr(statement, "test", statement)) if isinstance(each, ast.Subscript)]
            keys = [self.operands.late(each.slice, call, END) for each in tables]
            node.condition, node.because = (
                text(getattr(statement, "test", statement)),
                [self.operands.operand(each) for each in keys if each],
            )
            return node
        if isinstance(statement, ast.Assert) and (failed := replay.recorded(statement.test, call)):
            node.because += self.operands.deciding(failed)
        with self._inside_a_rule():
            node.because += self.why_it_ran(statement, call, END)
        return node


def _is_particular(passed: Node) -> bool:
    return any(fact.kind in ("gpu", "host", "model", "flag") for fact in passed.grounds())


def _is_an_override(passed: Node) -> bool:
    return any(fact.kind in ("setting", "variable") for fact in passed.facts)


def _reached(statement: Any, call: Call) -> bool:
    """Whether the call tested the condition right around a statement, or left at a guard just before it."""
    around = next((outer for outer, _ in _enclosing(statement) if isinstance(outer, ast.If)), None)
    return around is None or replay.recorded(around.test, call) is not None


def _near(statement: Any) -> list[Any]:
    """The statements in which a log message about this one would stand."""
    block = block_of(statement)
    index = block.index(statement)
    return block[max(index - 1, 0) : index + 2] if isinstance(parent(statement), Function) else block


def _is_log(statement: ast.Expr) -> bool:
    return isinstance(statement.value, ast.Call) and any(
        word in text(statement.value.func) for word in ("log", "warn", "print")
    )


def _caught(caught: Evaluated) -> Node:
    error, handler = caught.value, caught.node
    node = Node(
        caught.call.file, handler.lineno, "operand", f"except {text(handler.type) if handler.type else ''}", error
    )
    if isinstance(error, ImportError) and not trace.is_simulated(error):
        node.facts.append(Fact("package", error.name or str(error), "absent"))
    elif trace.is_simulated(error):
        node.facts.append(Fact("stand-in", f"a call that failed with {failures.describe(error)}", "to work"))
    return node
