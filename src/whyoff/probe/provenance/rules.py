"""The statements that write a setting: those that ran, and those that could have."""

import ast
import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import flow, replay
from .node import Node
from .replay import END, MISSING, Evaluated
from .source import Function, block_of, parent, scope_of, source, statement_of, text
from .values import same

if TYPE_CHECKING:
    from .statements import Statements


def _node(name: str, role: str, file: str, value_node: Any, value: Any) -> Node:
    statement = statement_of(value_node)
    # In a call or a dictionary that spans lines, the write is the line that names the setting.
    whole = isinstance(statement, ast.Assign) and statement.value is value_node
    branch, _ = flow.nearest_if(statement)
    comment = source(file).comment(statement) or (source(file).comment(branch) if branch else None)
    line = statement.lineno if whole else value_node.lineno
    return Node(file, line, role, flow.condition_of(statement), value, text(statement, 200), name, comment)


def _beside(statement: Any) -> list[Any]:
    """The statements in which a log message about this one would stand."""
    block = block_of(statement)
    index = block.index(statement)
    return block[max(index - 1, 0) : index + 2] if isinstance(parent(statement), Function) else block


def _through_guards(node: Node, statement: Any, reasons: list[Node]) -> list[Node]:
    """A rule written as early returns applies because none of them was taken, so those are its conditions."""
    guards = " ".join(text(each.test) for each in flow.guards_before(statement)) if node.condition == "always" else ""
    decisive = [
        each
        for each in reasons
        if each.condition in guards and any(fact.kind in ("gpu", "host", "model", "flag") for fact in each.grounds())
    ]
    node.condition = " and ".join(f"not ({each.condition})" for each in decisive) or node.condition
    return [dataclasses.replace(each, role="operand") if each in decisive else each for each in reasons]


class Rules:
    def __init__(self, statements: "Statements") -> None:
        self.statements, self.settings = statements, statements.settings
        self.written: dict[tuple[Any, int], Node] = {}
        self.missed: dict[Any, Node | None] = {}
        self.nesting = 0

    @contextlib.contextmanager
    def inside_one(self) -> Iterator[None]:
        """Settings that a rule reads are explained by their writes alone. Their near misses would bury the cause."""
        self.nesting += 1
        try:
            yield
        finally:
            self.nesting -= 1

    def _write(self, name: str, write: Evaluated) -> Node:
        if (node := self.written.get((write.node, write.end))) is not None:
            return node
        self.written[write.node, write.end] = node = _node(name, "write", write.call.file, write.node, write.value)
        statement = statement_of(write.node)
        with self.inside_one():
            self.statements.operands.follow(write, node)
            reasons = self.statements.why_it_ran(statement, write.call, write.end)
        node.because += self.settings.table_entry(name, write)
        # The value may have been chosen, and announced, a few lines earlier.
        earlier = [each for value in node.because if value.file == node.file for each in value.because]
        announced = next((each.logged for each in earlier if each.logged and not each.setting), None)
        node.logged = self.statements.logged(_beside(statement), write.call) or announced
        node.because[:0] = _through_guards(node, statement, reasons)
        return node

    def _skipped(self, name: str, file: str, value_node: Any) -> Node:
        calls = replay.runs(file, scope_of(value_node))
        value = value_node.value if isinstance(value_node, ast.Constant) else MISSING
        if calls and isinstance(value_node, ast.Attribute):
            value = replay.peek(value_node, calls[-1])
        node = _node(
            name, "skipped-write", file, value_node, f"<{text(value_node, 60)}>" if value is MISSING else value
        )
        if calls:
            with self.inside_one():
                node.because = self.statements.blockers(statement_of(value_node), calls[-1])
        return node

    def _near_miss(self, name: str, file: str, value_node: Any, time: int) -> Node | None:
        """A write that never ran, though its function did and came as far as its own condition."""
        calls = replay.runs(file, scope_of(value_node))
        if not calls or calls[0].start > time:
            return None
        if value_node not in self.missed:
            branch, _ = flow.nearest_if(statement_of(value_node))
            reached = branch is None or replay.recorded(branch.test, calls[-1])
            node = self._skipped(name, file, value_node) if reached else None
            self.missed[value_node] = node if node and node.because else None
        return self.missed[value_node]

    def behind(self, name: str, value: Any, time: int = END) -> list[Node]:
        """The writes that gave a setting the value it had at a time, and the near misses that would have changed it."""
        writes = self.settings.writes(name)
        fitting = [each for each in writes if each.end < time and (value is MISSING or same(each.value, value))]
        nodes = [self._write(name, each) for each in fitting]
        ran = {each.node for each in writes}
        others = [] if self.nesting else [place for place in self.settings.places(name) if place[1] not in ran]
        misses = (self._near_miss(name, file, value_node, time) for file, value_node in others)
        return nodes + [each for each in misses if each and not same(each.value, value)]

    def all_of(self, name: str) -> list[Node]:
        """Every statement that can write a setting, in the order of the source."""
        ran = {each.node: each for each in self.settings.writes(name)}
        nodes = [
            self._write(name, ran[node]) if node in ran else self._skipped(name, file, node)
            for file, node in self.settings.places(name)
        ]
        return sorted(nodes, key=lambda each: (each.file, each.line))
