"""Decides whether an error is the engine's own refusal. A failure of ours must never read as one."""

import re
from typing import Any

from .command_line import Rejected
from .provenance import failures, trace
from .provenance.node import Node, relative
from .provenance.source import source
from .provenance.statements import Statements
from .provenance.values import plain
from .secrets import HIDDEN
from .server import OutOfTime
from .verdict import DEPTH

Message = dict[str, Any]


def _words(error: BaseException) -> str:
    said = re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip()[:2000]
    return str(plain(said if said and type(error) is not KeyError else failures.describe(error)))


def _refusal(error: BaseException, statements: Statements, installed: bool) -> Node | str:
    """The statement by which the engine refuses, or else why this error cannot be put down to the engine."""
    place = failures.raising_statement(error)
    if place is None:
        return failures.describe(error)
    node = statements.raised(*place)
    own = [
        fact
        for each in node.because[: 9 if type(error) is KeyError else 1]
        if each.role == "operand"
        for fact in each.grounds()
    ]
    if type(error) is KeyError and not any(fact.kind == "gpu" for fact in own):
        return failures.describe(error)
    lately = trace.doubts_between(place[0].start, place[0].events[-1][0] if place[0].events else trace.now())
    for fact in own + lately * (not any(each.kind in ("gpu", "flag", "model") for each in own)):
        if fact.kind == "stand-in":
            return f"{failures.describe(error)}, which rests on a stand-in for {fact.name}"
        if fact.kind == "flag" and fact.value == HIDDEN:
            return f"{failures.describe(error)}, which rests on a secret that whyoff has hidden from the engine"
        if fact.kind == "file" and fact.value == "missing":
            return f"{failures.describe(error)}; that file may well be on the serving host"
        if fact.kind == "package" and fact.value == "absent" and not installed:
            return f"{failures.describe(error)}; {fact.name} is not among the engine's pins, but your image may have it"
    return failures.describe(error) if isinstance(error, ImportError) and not installed else node


def _rejected_at(error: Rejected) -> list[Message]:
    if (place := failures.last_engine_place(error)) is None:
        return []
    written = source(place[0].file).lines[place[1] - 1].strip()
    return [
        {"file": relative(place[0].file), "line": place[1], "role": "raise", "condition": written, "statement": written}
    ]


def of_arguments(error: BaseException | None, began: int, statements: Statements, installed: bool) -> Message:
    if error is not None and HIDDEN in str(error) and "unrecognized" not in str(error):
        return {
            "status": "undecided",
            "message": f"the engine checks a secret that whyoff has hidden from it: {_words(error)}",
        }
    if isinstance(error, Rejected):
        return {"status": "refused", "message": _words(error), "causes": _rejected_at(error)}
    for doubt in (
        trace.doubts_between(began, statements.settings.resolved_at)[:1] if not isinstance(error, OutOfTime) else ()
    ):
        where = next(f"{relative(call.file)}:{line}" for _, call, line, fact in trace.doubts if fact is doubt)
        return {
            "status": "undecided",
            "message": f"a branch at {where} rests on {doubt.name}, which only the real host can answer",
        }
    if error is None:
        return {"status": "accepted"}
    if isinstance(found := _refusal(error, statements, installed), Node):
        return {"status": "refused", "message": _words(error), "causes": [found.export(DEPTH)]}
    return {"status": "undecided", "message": plain(f"resolving the arguments stopped with {found}")}


def of_start_up(
    errors: list[tuple[str, BaseException]], in_layers: list[BaseException], statements: Statements, installed: bool
) -> tuple[Message | None, list[str]]:
    """The error that will stop the real server, if one is certain, and the steps that failed for other reasons."""
    stumbles: list[str] = []
    for step, error in [*errors, *(("", each) for each in in_layers)]:
        found = _refusal(error, statements, installed)
        if isinstance(found, Node):
            kinds = {
                fact.kind for each in found.because[: 9 if type(error) is KeyError else 1] for fact in each.grounds()
            }
            # After one of our failures, or on our made-up batch, only a test of the card itself is to be believed.
            if "gpu" in kinds or (step and not stumbles and found.grounds()):
                return {"message": _words(error), "causes": [found.export(DEPTH)]}, stumbles
            found = failures.describe(error)
        stumbles += [plain(f"{step} stopped with {found}")] if step else []
    return None, stumbles
