"""Statements. Both sides of a branch run, and their variables are merged by the cards that can take each."""

import ast
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from whyoff.source.cards import ALL
from whyoff.source.evaluator import calls, expressions, machine, primitives, scopes
from whyoff.source.evaluator.frame import Exit, Frame, Variables
from whyoff.source.evaluator.patterns import case_test
from whyoff.source.evaluator.things import Function, Imported, Unknown
from whyoff.source.evaluator.values import (
    NO_NOTES,
    NONE,
    RAISES,
    UNKNOWN,
    Notes,
    Value,
    decided,
    gathered,
    joined,
    known,
    lifted,
    truth_of,
    unknown,
)
from whyoff.source.files import last_name, statements

LOGGING = re.compile(r"(debug|info|warn|warning|error|exception|critical)(_once)?|print|(log|print)_\w+|\w+_log")
OWN = re.compile(r"(self|cls)\.\w+")
_CATCH_ALL = {"Exception", "BaseException"}
_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}
Side = tuple[int, Callable[[], None]]


def changed_by(statement: ast.stmt) -> ast.expr | None:
    """`x` of `x.append(…)`."""
    called = statement.value.func if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call) else None
    return called.value if isinstance(called, ast.Attribute) and called.attr in primitives.CHANGING else None


def run(body: list[ast.stmt], frame: Frame) -> None:
    for statement in body:
        if not frame.live and not frame.watcher:
            return
        if frame.watcher and not frame.watcher.wants(statement, frame):
            if isinstance(statement, ast.Return):
                _return(ast.Return(ast.Yield()), frame)  # of something unknown
            elif isinstance(statement, (ast.Raise, ast.Break, ast.Continue)):
                _RULES[type(statement)](statement, frame)
            elif any(isinstance(each, ast.Return) for each in statements([statement])):
                frame.results.append(UNKNOWN.on(frame.reach))
            elif frame.trying and not isinstance(statement, ast.Pass):
                frame.throw(ALL, "*")
        elif rule := _RULES.get(type(statement)):
            rule(statement, frame)


def _evaluated(node: ast.expr, frame: Frame) -> Value:
    """Cards for which the expression has no value leave here."""
    doubts, value = frame.doubts, frame.looked_at.get(node) if frame.looked_at and not frame.trying else None
    value = value or expressions.evaluate(node, frame)
    if frame.trying and frame.doubts > doubts:
        frame.throw(ALL, "*")
    if (lost := ALL & ~value.cards) and (frame.trying or not frame.watcher):
        frame.throw(lost, "*")
        frame.live &= ~lost
    return value


def _store(target: ast.expr, value: Value, frame: Frame) -> None:
    if key := expressions.key_of(target):
        holding = (each for each in frame.stored if key in each and each != key)
        for stale in [each for each in holding if re.search(rf"\b{re.escape(key)}\W", f"{each} ")]:
            frame.variables.pop(stale, None)
        if not isinstance(target, ast.Name):
            frame.stored[key] = target
        frame.variables[key] = value


def change(target: ast.expr, method: str, arguments: list[Value], frame: Frame) -> None:
    before = expressions.evaluate(target, frame)
    if any(type(thing) in (list, set, dict) for _, thing in before.options) or before.rests_on("gpu"):
        _store(target, lifted(lambda one, *rest: primitives.changed(one, method, *rest), before, *arguments), frame)
    elif method == "add" and any(each.rests_on("gpu") for each in arguments):
        _store(target, unknown(before.notes | arguments[0].notes), frame)


def assign(target: ast.expr, value: Value, frame: Frame) -> None:
    if isinstance(target, (ast.Tuple, ast.List)):
        count = len(target.elts)
        star = next((n for n, each in enumerate(target.elts) if isinstance(each, ast.Starred)), count)
        for number, each in enumerate(target.elts):
            place = (
                number if number < star else number - count if number > star else slice(star, star - count + 1 or None)
            )
            part = lifted(partial(lambda at, thing: list(thing)[at], place), value)
            assign(each.value if isinstance(each, ast.Starred) else each, part, frame)
        return
    if isinstance(target, ast.Subscript):
        change(target.value, "__setitem__", [expressions.evaluate(target.slice, frame), value], frame)
    _store(target, value, frame)


def _assignment(statement: ast.Assign | ast.AnnAssign, frame: Frame) -> None:
    if statement.value:
        value = _evaluated(statement.value, frame)
        for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
            assign(target, value, frame)


def _augmented(statement: ast.AugAssign, frame: Frame) -> None:
    before = expressions.evaluate(statement.target, frame)
    assign(statement.target, primitives.computed(statement.op, before, _evaluated(statement.value, frame)), frame)


def _expression(statement: ast.Expr, frame: Frame) -> None:
    node = statement.value
    if not isinstance(node, ast.Call) or LOGGING.fullmatch(last_name(node)):
        return
    if last_name(node) in ("setattr", "__setattr__") and len(node.args) == 3:
        if isinstance(node.args[1], ast.Constant):
            _store(ast.Attribute(node.args[0], str(node.args[1].value)), _evaluated(node.args[2], frame), frame)
    elif frame.trying or changed_by(statement):
        _evaluated(node, frame)
    else:
        frame.far_doubts += 1
    for name in (each.id for each in node.args if isinstance(each, ast.Name) and not changed_by(statement)):
        if any(type(thing) in (list, set, dict) for _, thing in frame.variables.get(name, NONE).options):
            frame.variables[name] = UNKNOWN


def _return(statement: ast.Return, frame: Frame) -> None:
    value = _evaluated(statement.value, frame) if statement.value else NONE
    if frame.reach:
        frame.results.append(value.on(frame.reach))
        frame.returns.append(Exit(frame.reach, frame.variables))
    frame.live = 0


def _raise(statement: ast.Raise, frame: Frame) -> None:
    frame.throw(ALL, last_name(statement.exc) if isinstance(statement.exc, ast.Call) else "*")
    frame.live = 0


def _leave(exits: list[Exit], frame: Frame) -> None:
    exits.append(Exit(frame.reach, frame.variables))
    frame.live = 0


def _assert(statement: ast.Assert, frame: Frame) -> None:
    yes, no = _evaluated(statement.test, frame).truth()
    frame.throw(no, "AssertionError")
    frame.live &= yes
    _narrow(statement.test, True, frame)


def _narrow(test: ast.expr, outcome: bool, frame: Frame) -> None:
    """Inside `if x is not None`, `x` is not None."""
    while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, outcome = test.operand, not outcome
    is_identity = isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.IsNot)) and not test.ops[1:]
    is_none = isinstance(test, ast.Compare) and is_identity and getattr(test.comparators[0], "value", 0) is None
    subject = test.left if isinstance(test, ast.Compare) and is_none else test
    value = frame.variables.get(key := expressions.key_of(subject))
    is_filled = isinstance(test, ast.Compare) and is_none and isinstance(test.ops[0], ast.IsNot) == outcome
    if value is None and is_filled and OWN.fullmatch(key):  # one that is None may be filled by any call
        value, frame.stored[key] = expressions.evaluate(subject, frame), subject
    if value is None or len(value.options) < 2 or value.is_lazy:
        return

    def fits(thing: Any) -> bool:
        if isinstance(test, ast.Compare):
            return type(thing) is Unknown or ((thing is None) == isinstance(test.ops[0], ast.Is)) == outcome
        return truth_of(thing) is not (not outcome)

    kept = Value(tuple(each for each in value.options if fits(each[1])))
    frame.variables[key] = gathered(
        [*kept.options, *value.on(ALL & ~kept.cards).options], value.notes
    )


def _merge(ends: list[Exit], before: Variables, notes: Notes, frame: Frame) -> None:
    if len(ends) < 2:
        frame.variables = ends[0].variables if ends else before
        return
    frame.variables, merged, differing = before, dict(ends[0].variables), dict[str, Value]()
    for end in ends[1:]:
        if end.variables != merged:
            differing.update(end.variables.items() ^ merged.items())
    for key in sorted(differing):
        values = [end.variables.get(key) for end in ends]
        absent = RAISES
        if None in values:
            stored = frame.stored.get(key)
            absent = (expressions.evaluate(stored, frame) if stored else expressions.look_up(key, frame)) or RAISES
        merged[key] = joined([(each or absent).on(end.cards) for each, end in zip(values, ends, strict=True)], notes)
    frame.variables = merged


def branch(sides: Sequence[Side], notes: Notes, frame: Frame) -> None:
    """A watcher sees even a side that no card takes. What such a side does is thrown away."""
    before, outer, live, ends = frame.variables, frame.outer, frame.live, []
    exits = len(frame.results) + len(frame.thrown)
    for cards, work in sides:
        if cards & outer & live or frame.watcher:
            frame.variables, frame.outer, frame.live = dict(before), outer & live & cards, ALL
            work()
            ends.append((cards, frame.live, frame.variables))
    onward = 0
    for cards, left, _ in ends:
        onward |= cards & left
    going = [Exit(cards & (left | ~onward), variables) for cards, left, variables in ends if cards & left]
    frame.outer, frame.live = outer, live & onward
    _merge(going, before, notes, frame)
    if len(frame.results) + len(frame.thrown) > exits or len(ends) < len(sides):
        frame.deciding |= notes


def _if(statement: ast.If, frame: Frame) -> None:
    test = _evaluated(ast.Yield() if statement is frame.unasked else statement.test, frame)

    def side(outcome: bool) -> None:
        _narrow(statement.test, outcome, frame)
        run(statement.body if outcome else statement.orelse, frame)

    yes, no = test.truth()
    neither = ALL & ~(yes | no)
    branch([(yes | neither, partial(side, True)), (no | neither, partial(side, False))], decided(test.notes), frame)


def _match(statement: ast.Match, frame: Frame) -> None:
    sides: list[Side] = []
    left, notes = ALL, NO_NOTES
    for case in statement.cases:
        for name in (getattr(each, "name", None) for each in ast.walk(case.pattern)):
            frame.variables.update({name: UNKNOWN} if name else {})
        test = expressions.evaluate(case_test(statement.subject, case), frame)
        yes, no = test.truth()
        sides.append((left & yes, partial(run, case.body, frame)))
        left, notes = left & no, notes | decided(test.notes)
    branch([*sides, (left, lambda: None)], notes, frame)


def _resume(exits: list[Exit], outer: int, frame: Frame) -> None:
    """Go on with those that left early and those that did not."""
    if exits := [each for each in exits if each.cards]:
        ends = [*exits, *([Exit(frame.live & outer, frame.variables)] if frame.live & outer else [])]
        reached = Value(tuple((each.cards, None) for each in ends)).cards
        frame.live |= reached | ALL & ~outer
        _merge([Exit(each.cards | ALL & ~reached, each.variables) for each in ends], {}, NO_NOTES, frame)


def _loop(statement: ast.For | ast.While, frame: Frame) -> None:
    source = _evaluated(statement.iter, frame) if not isinstance(statement, ast.While) else UNKNOWN
    items = None if calls.is_spent(frame) else primitives.items(source)
    outer, kept = frame.reach, (frame.breaks, frame.continues)
    frame.breaks = []

    def turn(item: Value) -> None:
        frame.continues, frame.variables = [], dict(frame.variables)
        if not isinstance(statement, ast.While):
            assign(statement.target, item, frame)
        run(statement.body, frame)
        _resume(frame.continues, outer, frame)

    if items is not None and (not frame.watcher or len(items) == 1):
        for item in items:
            turn(item)
    else:
        for each in statements(statement.body):
            for target in filter(None, (*scopes.stored_by(each), changed_by(each))):
                target = target.value if isinstance(target, ast.Subscript) else target
                _store(target, unknown(expressions.evaluate(target, frame).notes), frame)
        item = joined(items) if items else unknown(source.notes)
        branch([(ALL, partial(turn, item)), (ALL, lambda: None)], NO_NOTES, frame)
    breaks, (frame.breaks, frame.continues) = frame.breaks, kept
    run(statement.orelse, frame)
    _resume(breaks, outer, frame)


def _catches(handler: ast.ExceptHandler, error: str) -> bool:
    caught = {last_name(each) for each in scopes.targets(handler.type)} if handler.type else _CATCH_ALL
    if error in _IMPORT_ERRORS:
        return bool(caught & (_CATCH_ALL | _IMPORT_ERRORS))
    return error == "*" or error in caught or bool(caught & _CATCH_ALL)


def _try(statement: ast.Try, frame: Frame) -> None:
    """The premise is a working GPU, so a block that asks about it and does nothing else unknown does not fail."""
    if statement.handlers:
        before, outer, thrown = dict(frame.variables), frame.reach, frame.thrown
        far_doubts, readings = frame.far_doubts, frame.readings
        frame.thrown, frame.trying = [], frame.trying + 1
        run(statement.body, frame)
        if frame.far_doubts > far_doubts and frame.readings == readings:
            frame.thrown += [Exit(outer, before, "*"), Exit(outer & frame.live, dict(frame.variables), "*")]
        raised, frame.thrown, frame.trying = frame.thrown, thrown, frame.trying - 1
        run(statement.orelse, frame)
        passed, live, around, handled = frame.variables, frame.live, frame.outer, []
        for handler in statement.handlers:
            caught = [each for each in raised if each.cards and _catches(handler, each.error)]
            raised = [each for each in raised if each not in caught or each.error == "*"]
            if caught or frame.watcher:
                cards = Value(tuple((each.cards, None) for each in caught)).cards
                starts = [Exit(each.cards | ALL & ~cards, each.variables) for each in caught[:1] + caught[1:][-3:]]
                _merge(starts, before, NO_NOTES, frame)
                frame.variables = {**frame.variables, **({handler.name: UNKNOWN} if handler.name else {})}
                frame.outer, frame.live = cards, ALL
                run(handler.body, frame)
                handled.append(Exit(frame.reach, frame.variables))
        frame.thrown += [each for each in raised if each.error != "*"]
        frame.variables, frame.live, frame.outer = passed, live, around
        _resume(handled, outer, frame)
    else:
        run(statement.body, frame)
    if frame.live or frame.watcher:
        run(statement.finalbody, frame)


def _with(statement: ast.With, frame: Frame) -> None:
    for item in statement.items:
        if last_name(item.context_expr) == "suppress":
            handler = ast.ExceptHandler(None, None, [])
            return _try(ast.Try(statement.body, [handler], [], []), frame)
        frame.far_doubts += 1
        if item.optional_vars:
            assign(item.optional_vars, UNKNOWN, frame)
    return run(statement.body, frame)


def _import(statement: ast.Import | ast.ImportFrom, frame: Frame) -> None:
    module, world = frame.module, frame.module.world
    for alias in statement.names:
        source = module.absolute(statement) if isinstance(statement, ast.ImportFrom) else alias.name
        there = machine.is_there(source)
        if world.module(source):
            frame.far_doubts += "pynvml" not in source
        elif not there or (source.startswith(("torch.", "triton")) and isinstance(statement, ast.ImportFrom)):
            frame.doubts += 1
            frame.deciding |= {("package", source) if there is None else ("host", f"no {source}")}
            frame.throw(ALL, "ImportError")
            frame.live &= 0 if there is False and (frame.trying or not frame.watcher) else ALL
        if isinstance(statement, ast.Import):
            top = alias.name if alias.asname else alias.name.partition(".")[0]
            frame.variables[alias.asname or top] = known(Imported(module, top, None))
        elif alias.name != "*":
            frame.variables[alias.asname or alias.name] = known(Imported(module, source, alias.name))
        elif type(wanted := frame.variables.get("*", NONE).only) is str and module.starred(statement, wanted):
            frame.variables[wanted] = known(Imported(module, source, wanted))


def _define(statement: ast.FunctionDef | ast.ClassDef, frame: Frame) -> None:
    scope = frame.scope or frame.module
    if isinstance(statement, ast.ClassDef):
        made = (
            frame.module.class_at(statement, scope)
            if frame.scope
            else scopes.Class(frame.module, statement, scope, frame)
        )
        made.rest_on(statement.name)
        frame.variables[statement.name] = known(made)
    else:
        function = scope.function(statement) if frame.scope else Function(statement, frame.module, frame)
        frame.variables[statement.name] = calls.decorated(function, frame)


def _delete(statement: ast.Delete, frame: Frame) -> None:
    for target in scopes.stored_by(statement):
        _store(target.value if isinstance(target, ast.Subscript) else target, UNKNOWN, frame)


_RULES: dict[type, Callable[[Any, Frame], None]] = {
    ast.Assign: _assignment,
    ast.AnnAssign: _assignment,
    ast.AugAssign: _augmented,
    ast.Expr: _expression,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Break: lambda _, frame: _leave(frame.breaks, frame),
    ast.Continue: lambda _, frame: _leave(frame.continues, frame),
    ast.If: _if,
    ast.Match: _match,
    ast.For: _loop,
    ast.AsyncFor: _loop,
    ast.While: _loop,
    ast.Try: _try,
    getattr(ast, "TryStar", ast.Try): _try,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.FunctionDef: _define,
    ast.AsyncFunctionDef: _define,
    ast.ClassDef: _define,
    ast.Delete: _delete,
}
