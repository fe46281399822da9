"""Ways to walk a tree of causes."""

from collections.abc import Iterable, Iterator

from whyoff.findings.records import Cause, Fact


def reasons(cause: Cause) -> list[Cause]:
    """What a cause rests on: not the conditions that were merely passed, nor near misses beside a write that ran."""
    written = {each.setting for each in cause.because if each.role == "write"}
    return [each for each in cause.because if each.role != "passed" and not (each.role == "skipped-write" and each.setting in written)]


def descend(cause: Cause) -> Iterator[Cause]:
    yield cause
    for each in reasons(cause):
        yield from descend(each)


def grounds(cause: Cause) -> list[Fact]:
    """The facts at the bottom of a cause, nearest first."""
    level, found = [cause], dict[tuple[str, str], Fact]()
    while level:
        for fact in (fact for each in level for fact in each.facts):
            found.setdefault((fact.kind, fact.name), fact)
        level = [reason for each in level for reason in reasons(each)]
    return list(found.values())


def unique(causes: Iterable[Cause]) -> tuple[Cause, ...]:
    found: dict[tuple[str, int, str], Cause] = {}
    for cause in causes:
        found.setdefault((cause.file, cause.line, cause.condition), cause)
    return tuple(found.values())


def _first_rules(cause: Cause) -> list[Cause]:
    """The nearest statements below a cause that write, or nearly wrote, a setting."""
    return [rule for each in reasons(cause) for rule in ([each] if each.setting else _first_rules(each))]


def leads(causes: Iterable[Cause]) -> tuple[Cause, ...]:
    """The places worth naming first. A test of a setting only passes a decision on; the rule that set it made it."""
    found: list[Cause] = []
    for cause in (each for each in causes if each.role != "passed"):
        rules = [] if cause.setting else _first_rules(cause)
        writes = [each for each in rules if each.role == "write" and each.condition != "always"]
        announced = [each for each in descend(cause) if each.logged]
        asked_for = any(fact.kind == "flag" for fact in cause.facts)
        found += writes or ([] if asked_for else rules) or announced[-1:] or [cause]
    return unique(found)


def announcement(causes: Iterable[Cause]) -> str | None:
    """What the engine logs at one of these places, or at the condition right around it."""
    return next((each.logged for cause in causes for each in (cause, *reasons(cause)) if each.logged), None)
