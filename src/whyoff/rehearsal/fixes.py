"""Rehearses candidate edits, and offers only one that the rehearsal bears out."""

from collections.abc import Callable, Sequence
from typing import Any

from whyoff.findings.records import Cause, Change, Fix
from whyoff.launch.command import Launch
from whyoff.rehearsal.candidates import Candidates, Edit
from whyoff.rehearsal.stage import Rehearsal, Stage


class Fixes:
    def __init__(self, stage: Stage, launch: Launch, host: dict[str, Any], base: Rehearsal) -> None:
        self.stage, self.launch, self.host, self.base = stage, launch, host, base
        self.candidates = Candidates(launch, base)

    def _first(
        self, edits: Sequence[Edit], works: Callable[[Rehearsal], bool], about: str | None, **wishes: Any
    ) -> Fix | None:
        """The first edit that works. If the engine refuses one and says what else it needs, that is tried too."""
        waiting, tried = list(edits), set(edits)
        while waiting:
            batch, waiting = waiting[: self.stage.width], waiting[self.stage.width :]
            jobs = [self.stage.submit(edit.applied_to(self.launch), self.host, **wishes) for edit in batch]
            for edit, job in zip(batch, jobs, strict=True):
                trial = self.stage.result(job)
                if trial.launch.status == "accepted" and works(trial):
                    command = str(edit.applied_to(self.launch))
                    return Fix("set", edit.add, edit.remove, True, None, self._changes(edit, trial, about), command)
                if trial.launch.status == "refused" and edit in edits:
                    extended = sum(self.candidates.named_in(trial.launch.message or ""), edit)
                    waiting += [] if extended in tried else [extended]
                    tried.add(extended)
        return None

    def _changes(self, edit: Edit, trial: Rehearsal, about: str | None) -> tuple[Change, ...]:
        """What else differs: other features first, then settings that the edit does not itself name."""
        features = [
            Change(name, before.runs or before.state, after.runs or after.state)
            for name, before in self.base.features.items()
            if name != about
            and (after := trial.features.get(name))
            and (before.state, before.runs) != (after.state, after.runs)
        ]
        named = {
            name
            for name, (flag, _) in (self.base.given | trial.given).items()
            if flag in (word.partition("=")[0] for word in edit.add + edit.remove)
        }
        named.update(self.base.switches.get(about or "", []))
        settings = [
            Change(name, before, trial.values.get(name))
            for name, before in self.base.values.items()
            if name not in named and trial.values.get(name) != before
        ]
        return (*features, *settings)

    def _sound(self, trial: Rehearsal) -> bool:
        """No new crash, no step that could not be rehearsed, and no feature given up in exchange."""
        lost = [
            name
            for name, feature in self.base.features.items()
            if feature.state == "on" and trial.state(name) in ("off", "unknown")
        ]
        return (
            not lost
            and len(trial.stumbles) <= len(self.base.stumbles)
            and (trial.crash is None or self.base.crash is not None)
        )

    def turning_on(self, feature: str) -> Fix | None:
        facts = [
            fact for cause in self.base.features[feature].causes for each in _up_to_rules(cause) for fact in each.facts
        ]
        blocking = {fact.name: fact.value for fact in facts if fact.kind == "setting"}
        # A trial can stop after its arguments if they leave every blocking setting as it is.
        unless = (
            blocking
            if all(self.base.values.get(name) == value for name, value in blocking.items())
            and not any(fact.kind in ("flag", "variable") for fact in facts)
            else {}
        )
        edits = self.candidates.for_feature(feature)
        return self._first(
            edits, lambda trial: trial.state(feature) == "on" and self._sound(trial), feature, unless=unless
        )

    def starting(self, message: str, causes: Sequence[Cause]) -> Fix | None:
        edits = self.candidates.for_refusal(message, causes)
        return self._first(
            edits,
            lambda trial: trial.crash is None and trial.state("attention-backend") == "on" and not trial.stumbles,
            None,
        )

    def dropping(self, flag: str, features_too: bool) -> Fix | None:
        """The launch without a flag, if it resolves to the same settings, or runs the same features."""

        def same(trial: Rehearsal) -> bool:
            if not features_too:
                return trial.values == self.base.values
            return all(
                (trial.state(name), trial.features[name].runs) == (each.state, each.runs)
                for name, each in self.base.features.items()
                if trial.features
            ) and bool(trial.features)

        return self._first(self.candidates.dropping(flag), same, None, arguments_only=not features_too)

    def together(self, fixes: Sequence[tuple[str | None, Fix]]) -> str | None:
        """One command with all the fixes if they hold together, and otherwise with the first alone."""
        if len({fix.command for _, fix in fixes}) < 2:
            return fixes[0][1].command if fixes else None
        edit = sum((Edit(fix.add, fix.remove) for _, fix in fixes), Edit())
        wanted = [feature for feature, _ in fixes if feature]
        joint = self._first(
            [edit], lambda trial: self._sound(trial) and all(trial.state(each) == "on" for each in wanted), None
        )
        return (joint or fixes[0][1]).command


def _up_to_rules(cause: Cause) -> list[Cause]:
    return [cause, *(each for child in cause.because if not child.setting for each in _up_to_rules(child))]
