"""Why a statement ran, or what kept it from running."""

import ast
import dataclasses
from typing import Any

from . import definitions, failures, flow, replay, trace
from .node import Node
from .operands import Operands
from .replay import END, Evaluated
from .rewrite import last_name
from .rules import Rules
from .settings import Settings
from .source import Function, parent, source, text, walk
from .trace import Call, Fact
from .values import truth


class Statements:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.logs = settings, list(trace.logs)
        self.operands = Operands(self)
        self.rules = Rules(self)

    def logged(self, block: list[Any], call: Call) -> str | None:
        """What the engine logged directly in a block, or, unless that is a function's body, in a plain `if` of it."""
        lines = range(block[0].lineno, block[-1].end_lineno + 1)
        nested_counts = not isinstance(parent(block[0]), Function)
        inside = [(each, line) for each in self.logs for at, line in each.places if at is call and line in lines]
        for log, line in inside:
            statement = source(call.file).statement_at(line)
            if flow.is_log(statement) and (statement in block or (nested_counts and parent(statement) in block)):
                return log.message[:500]
        return None

    def why_it_ran(self, statement: Any, call: Call, time: int, climb: int = 3) -> list[Node]:
        """The operands of the conditions around a statement, innermost first, then those of `climb` callers."""
        nodes: list[Node] = []
        for outer, inner in flow.enclosing(statement):
            if isinstance(outer, ast.If) and inner is not outer.test:
                nodes += self._branch(outer, inner in outer.body, call, time, _has_operand(nodes))
            elif isinstance(outer, ast.ExceptHandler) and (caught := replay.recorded(outer, call, time)):
                nodes.append(self.caught(caught))
            for guard in flow.guards_before(inner):
                if test := replay.recorded(guard.test, call, time):
                    nodes += [self._annotated(each, guard, call) for each in self.operands.deciding(test, "passed")]
        if climb and call.caller and (site := definitions.call_site(call)):
            above = self.why_it_ran(site, call.caller, call.start, climb - 1)
            nodes += [each for each in above if _tells_from_above(each, _has_operand(nodes))][:6]
        founded = [each for each in nodes if each.facts or each.because]
        # A condition that leads to no fact is still better than none.
        return founded if _has_operand(founded) else list(dict.fromkeys(nodes[:1] + founded))

    def _branch(self, branch: Any, in_body: bool, call: Call, time: int, outer: bool) -> list[Node]:
        test = replay.recorded(branch.test, call, time)
        if test is None:
            return []
        if outer or not in_body:
            return self.operands.deciding(test, "passed" if outer and not in_body else "operand")
        found = self.operands.deciding(test) + self._hidden(branch, call, time)
        return [self._annotated(each, branch, call) for each in found]

    def _annotated(self, node: Node, branch: Any, call: Call) -> Node:
        """An operand, with the comments and the log message of the branch that it guards."""
        file = source(call.file)
        if node.file != call.file or not branch.lineno <= node.line <= branch.test.end_lineno:
            return node
        comments = dict.fromkeys((node.comment or file.comment(branch), file.comment(branch.body[0])))
        logged = self.logged(branch.body, call) if node.role == "operand" else None
        return dataclasses.replace(node, comment=" ".join(filter(None, comments)) or None, logged=logged)

    def _hidden(self, taken: Any, call: Call, time: int) -> list[Node]:
        """Later rules with the same effect that would have fired too, had this one not come first."""
        if self.operands.depth > 10:
            return []
        tests = [self.operands.late(each.test, call, time) for each in flow.later_twins(taken)]
        loop = parent(taken)  # a table of rules, as in `for name, applies in rules: if applies(): …`
        if isinstance(loop, ast.For) and isinstance(items := replay.peek(loop.iter, call), (list, tuple)):
            names = [last_name(each) for each in getattr(loop.target, "elts", [])]
            rules = [item for item in items[:50] if isinstance(item, tuple) and any(map(callable, item))]
            tests += [
                self.operands.late(taken.test, call, time, dict(zip(names, each, strict=False))) for each in rules
            ]
        return [node for test in tests if test and truth(test.value) for node in self.operands.deciding(test)]

    def blockers(self, statement: Any, call: Call) -> list[Node]:
        """What kept a statement from running in a call."""
        needs: list[tuple[Any, bool]] = []
        for outer, inner in flow.enclosing(statement):
            needs += [(outer, inner in outer.body)] if isinstance(outer, ast.If) and inner is not outer.test else []
            needs += [(guard, False) for guard in flow.guards_before(inner)]
        return [
            self._annotated(each, branch, call)
            for branch, needed in needs
            if (test := replay.recorded(branch.test, call)) and truth(test.value) != needed
            for each in self.operands.deciding(test)
        ]

    @staticmethod
    def caught(caught: Evaluated) -> Node:
        error, handler = caught.value, caught.node
        node = Node(
            caught.call.file, handler.lineno, "operand", f"except {text(handler.type) if handler.type else ''}", error
        )
        if trace.is_simulated(error):
            node.facts.append(Fact("stand-in", f"a call that failed with {failures.describe(error)}", "to work"))
        elif isinstance(error, ImportError):
            node.facts.append(Fact("package", error.name or str(error), "absent"))
        return node

    def raised(self, call: Call, statement: Any) -> Node:
        """A `raise`, an `assert` or a look-up in a table without the key. Its first operand is what set it off."""
        node = Node(call.file, statement.lineno, "raise", flow.condition_of(statement), statement=text(statement, 200))
        node.comment = source(call.file).comment(statement)
        with self.rules.inside_one():
            if isinstance(statement, ast.Assert):
                node.condition = f"not ({text(statement.test)})"
                node.because += (
                    self.operands.deciding(failed) if (failed := replay.recorded(statement.test, call)) else []
                )
            elif not isinstance(statement, ast.Raise):
                inside = walk(getattr(statement, "test", statement))
                for table in [each for each in inside if isinstance(each, ast.Subscript)][:1]:
                    node.condition = f"{text(table)} is missing"
                    node.because += (
                        [self.operands.operand(key)] if (key := self.operands.late(table.slice, call, END)) else []
                    )
            node.because += self.why_it_ran(statement, call, END)
        return node


def _has_operand(nodes: list[Node]) -> bool:
    return any(each.role == "operand" for each in nodes)


def _tells_from_above(node: Node, conditional: bool) -> bool:
    """Callers say when a rule applies at all, and may hold an override. Their `else` branches say little."""
    if node.role == "passed":
        return any(fact.kind in ("setting", "variable") for fact in node.facts)
    return not conditional or truth(node.value)
