"""Causes for the terminal: in brief under a finding, or as a whole chain."""

from collections.abc import Iterable
from typing import Any

from whyoff.findings.causes import grounds, reasons
from whyoff.findings.records import Cause, Fact
from whyoff.render.page import Page


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def shown(value: Any, limit: int = 60) -> str:
    value = round(value, 3) if isinstance(value, float) else value
    return clipped(str(value[0] if isinstance(value, list) and len(value) == 1 else value), limit)


def place(cause: Cause) -> str:
    return f"{cause.file}:{cause.line}"


def _fact(fact: Fact) -> str:
    if fact.kind == "flag":
        return f"your {fact.name}" + ("" if fact.value is True else f" {shown(fact.value)}")
    if fact.kind == "stand-in":
        return f"a stand-in for {fact.name}"
    owner = {"gpu": "the GPU's ", "model": "the model's ", "host": "the host's " * (" " not in fact.name)}.get(
        fact.kind, ""
    )
    return f"{owner}{fact.name} = {'unset' if fact.value is None else shown(fact.value)}"


def _main_facts(cause: Cause) -> list[Fact]:
    """What the user can recognise: the card, the host, the model and their own flags; a setting only if there is none."""
    facts = [
        each
        for each in grounds(cause)
        if each.kind != "file"
        and not (each.kind == "variable" and each.value is None and each.name not in cause.condition)
    ]
    outer = [each for each in facts if each.kind != "setting" and each.name != "--model-path"]
    return (outer or facts)[:2]


def _operand(cause: Cause, limit: int) -> str:
    return f"{clipped(cause.condition, limit)}  →\u00a0{shown(cause.value, 40)}"


def _rule(cause: Cause) -> str:
    verb = {"write": "sets", "skipped-write": "would set"}[cause.role]
    return f"{verb} {cause.setting} = {shown(cause.value)}"


def brief(page: Page, cause: Cause, indent: int) -> None:
    """The deciding line, the facts that it comes down to, and the authors' comment."""
    operands = [each for each in reasons(cause) if each.role == "operand"] if cause.role != "operand" else [cause]
    # A rule's own condition comes first among its operands; the rest say when the rule applies at all.
    own = [each for each in operands if each.condition in cause.condition or cause.role != "write"] or operands[:1]
    suffix = {"skipped-write": " never ran:", "write": "", "raise": " raises"}.get(cause.role, "")
    page.add(
        f"{place(cause)}{suffix} {_rule(cause) if cause.setting else ''}".replace(": would", ": it would"),
        indent,
        2,
        fg="cyan",
    )
    for each in own[:3]:
        page.add(_operand(each, 140), indent + 2, 2)
    if facts := _main_facts(cause):
        page.add(
            "because " + "; ".join(map(_fact, facts)).replace("; the model's ", "; ", facts[0].kind == "model"),
            indent + 2,
            2,
        )
    if comment := next((each.comment for each in (*own, cause) if each.comment), None):
        page.add(f"# {clipped(comment, 220)}", indent + 2, 2, dim=True)


def chain(
    page: Page, causes: Iterable[Cause], indent: int, above: Cause | None = None, seen: set[str] | None = None
) -> None:
    """Every step, from the deciding statement down to the facts. What has been shown is not unfolded again."""
    seen = set() if seen is None else seen
    for cause in causes:
        where = f"line {cause.line}" if above and above.file == cause.file else place(cause)
        if cause.setting:
            line = f"{_rule(cause)}{', but never ran' * (cause.role == 'skipped-write')}"
        else:
            line = {
                "raise": f"raises if {clipped(cause.condition, 200)}",
                "passed": f"passed over: {_operand(cause, 200)}",
            }.get(cause.role) or _operand(cause, 200)
        page.add(
            f"{where}  {line}",
            indent,
            4,
            **({"bold": True} if cause.role in ("write", "raise") else {"dim": True} if cause.role == "passed" else {}),
        )
        key = f"{place(cause)} {cause.condition} {cause.value}"
        if key in seen:
            continue
        seen.add(key)
        for note in (cause.comment and f"# {cause.comment}", cause.logged and f'logs "{cause.logged}"'):
            if note and note not in seen:
                page.add(clipped(note, 400), indent + 2, 2, dim=True)
                seen.add(note)
        if cause.role == "write" and not cause.logged:
            page.add("logs nothing", indent + 2, dim=True)
        facts = grounds(cause)[:2] if cause.role == "passed" else cause.facts
        if facts:
            page.add("from " + "; ".join(map(_fact, facts)), indent + 2, 2, fg="yellow")
        if cause.role != "passed":
            chain(page, cause.because, min(indent + 2, 24), cause, seen)
