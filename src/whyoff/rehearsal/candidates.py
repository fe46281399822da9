"""Derives, from the conditions that decided a loss, the edits to a launch that might undo it. None is trusted yet."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from whyoff.findings.records import Cause, Fact
from whyoff.launch.command import Launch
from whyoff.rehearsal.result import Rehearsal

_MOST = 10
_FLAG = re.compile(r"(?<![\w-])(--[a-z][\w-]+)(?:[ =]['\"`]?([\w.]*\w))?")
_VARIABLE = re.compile(r"\b([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)=(\w+)")


@dataclass(frozen=True)
class Edit:
    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()

    def __add__(self, other: "Edit") -> "Edit":
        return Edit(_joined(self.add, other.add), _joined(self.remove, other.remove))

    def applied_to(self, launch: Launch) -> Launch:
        return launch.edited(self.add, self.remove)


def _joined(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    """Variables stand before flags."""
    if second and second[0] in first:
        return first
    variables = [word for word in (*first, *second) if _VARIABLE.fullmatch(word)]
    return (*variables, *(word for word in (*first, *second) if word not in variables))


def is_disabling(setting: str, value: object) -> bool:
    return "disable" in setting or value in (False, None, "disabled", "none")


class Candidates:
    def __init__(self, launch: Launch, rehearsal: Rehearsal) -> None:
        self.launch, self.rehearsal = launch, rehearsal
        # No kernel runs in a rehearsal, so it cannot show that a backend of our choosing exists for the card.
        self.backends = [
            name for feature, names in rehearsal.switches.items() if feature.endswith("-backend") for name in names
        ]
        self.untouchable = {*rehearsal.essential, *self.backends}

    def _flag_for(self, setting: str) -> str | None:
        return next(
            (flag for flag, each in self.rehearsal.options.items() if each.setting == setting and not each.retired),
            None,
        )

    def dropping(self, flag: str) -> list[Edit]:
        essential = [self.rehearsal.given[name][0] for name in self.rehearsal.essential if name in self.rehearsal.given]
        words = self.launch.words_of(flag)
        return [Edit(remove=words)] if words and flag not in essential else []

    def _setting(self, setting: str, value: str | None = None) -> list[Edit]:
        flag = self._flag_for(setting)
        if flag is None or setting in self.untouchable:
            return []
        old = self.launch.words_of(self.rehearsal.given[setting][0]) if setting in self.rehearsal.given else ()
        return [Edit((flag, value), old)] if value else [] if old else [Edit((flag,))]

    def _values(self, setting: str, named_in: str | None) -> Iterator[Edit]:
        """A switch turned on, or the choices that a condition names; with no condition, the first few."""
        option = self.rehearsal.options.get(self._flag_for(setting) or "")
        if option and not option.takes_value and not option.choices:
            yield from self._setting(setting)
        elif option:
            other = [str(each) for each in option.choices if each != self.rehearsal.values.get(setting)]
            named = (
                [each for each in other if f'"{each}"' in named_in]
                if named_in
                else [each for each in other if not is_disabling("", each)]
            )
            for choice in sorted(named, key=lambda each: each != "auto")[:3]:
                yield from self._setting(setting, choice)

    def _for_fact(self, fact: Fact, cause: Cause) -> Iterator[Edit]:
        if fact.kind == "flag" and cause.role != "passed":
            yield from self.dropping(fact.name)
        elif fact.kind == "setting":
            yield from self._values(fact.name, cause.condition)
        elif fact.kind == "variable" and fact.name in self.launch.variables:
            yield from self.dropping(fact.name)
        elif fact.kind == "variable" and fact.name in cause.condition:
            holds = bool(cause.value) != cause.condition.startswith("not ")
            yield Edit((f"{fact.name}={0 if holds else 1}",))

    def _in_tree(self, cause: Cause, rules: int = 0) -> Iterator[Edit]:
        """Down to the rules behind the rule that decided, and no further."""
        for fact in cause.facts:
            yield from self._for_fact(fact, cause)
        for each in cause.because:
            if rules + bool(each.setting) <= 2:
                yield from self._in_tree(each, rules + bool(each.setting))

    def named_in(self, message: str) -> list[Edit]:
        """The flags and variables that one of the engine's messages recommends."""
        edits = [
            Edit((match[0],))
            for match in _VARIABLE.finditer(message)
            if self.launch.variables.get(match[1]) != match[2]
        ]
        for flag, word in _FLAG.findall(message):
            option = self.rehearsal.options.get(flag)
            if option is None or option.retired or self.launch.value_of(flag) == word:
                continue
            if not option.takes_value and not option.choices:
                edits += self._setting(option.setting)
            elif (word in map(str, option.choices) or word.isdigit()) and not re.search(
                rf"(using|with) {flag}[ =]{word}", message
            ):
                edits += self._setting(option.setting, word)
        return edits

    def for_feature(self, feature: str) -> list[Edit]:
        """Additions come before removals, since a removal takes away something that the user asked for."""
        blockers = [each for each in self.rehearsal.features[feature].causes if each.role != "passed"]
        if not all(map(_can_change, blockers)):
            return []
        own = self.rehearsal.switches.get(feature, [])
        asked_off = [
            self.rehearsal.given[name]
            for name in own
            if name in self.rehearsal.given and is_disabling(name, self.rehearsal.given[name][1])
        ]
        undo = [edit for flag, _ in asked_off for edit in self.dropping(flag)]
        found = [edit for cause in blockers for edit in self._in_tree(cause)]
        found += [
            edit for cause in self.rehearsal.leads(feature) for edit in self.named_in(f"{cause.logged} {cause.comment}")
        ]
        found += [edit for name in own if "disable" not in name for edit in self._values(name, None)]
        additions = [each for each in found if each.add and not each.add[0].startswith("--disable")]
        removals = [each for each in dict.fromkeys(found) if not each.add]
        together = [sum(undo, Edit()), sum(removals, Edit())]
        edits = [
            *undo,
            together[0],
            *additions[: _MOST - 4],
            *removals[:3],
            together[1],
            *(together[0] + each for each in additions[:2] if undo),
        ]
        return [each for each in dict.fromkeys(edits) if each != Edit()][:_MOST]

    def for_refusal(self, message: str, causes: Sequence[Cause]) -> list[Edit]:
        if re.search(r"<\w+>", message):
            return []  # the advice has a blank that only the user can fill
        recommended = sum(self.named_in(message), Edit())
        blamed = [flag for flag, _ in _FLAG.findall(message)]
        blamed += [
            fact.name for cause in causes for each in cause.because[:2] for fact in _facts(each) if fact.kind == "flag"
        ]
        in_vain = [
            name
            for feature, names in self.rehearsal.switches.items()
            if self.rehearsal.state(feature) == "off"
            for name in names
        ]
        blamed += [self.rehearsal.given[name][0] for name in in_vain if name in self.rehearsal.given]
        removals = [edit for flag in dict.fromkeys(blamed) for edit in self.dropping(flag)]
        if "unrecognized" in message:
            return [sum(removals, Edit())] if removals else []
        replaced = [each + recommended for each in removals[:1] if recommended.add]
        return list(
            dict.fromkeys(
                [*[recommended] * bool(recommended.add), *replaced, *(removals if not recommended.add else [])]
            )
        )[:4]


def _facts(cause: Cause) -> list[Fact]:
    return [*cause.facts, *(fact for each in cause.because if each.role != "passed" for fact in _facts(each))]


def _can_change(cause: Cause) -> bool:
    """Whether a launch has any say in a blocker. The card, the host and the model are given."""
    return any(fact.kind in ("flag", "setting", "variable") for fact in cause.facts) or any(
        map(_can_change, cause.because)
    )
