"""`check` and `why`: rehearse a launch, compare it with a reference GPU, and try fixes."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from whyoff.errors import InputError
from whyoff.findings.causes import unique
from whyoff.findings.records import FEATURES, Assumption, Explanation, Feature, Outcome, Report, Setting
from whyoff.rehearsal import losses
from whyoff.rehearsal.differences import differences
from whyoff.rehearsal.fixes import Fixes
from whyoff.rehearsal.scene import Options, Scene
from whyoff.rehearsal.stage import Job, Rehearsal, Stage


@dataclass
class _Run:
    """The launch rehearsed on the user's card and on the reference."""

    scene: Scene
    stage: Stage
    job: Job
    here: Rehearsal
    reference: Rehearsal | None

    @classmethod
    def start(cls, scene: Scene, stage: Stage, focus: str = "") -> "_Run":
        launch, host = scene.launch, scene.simulation(scene.host)
        scene.options.progress(f"Rehearsing on {scene.host.gpu.label}")
        shared = "switches.json" if scene.reference and not focus else None
        job = stage.submit(launch, host, explain=True, focus=focus, against=shared)
        other = scene.reference and stage.submit(launch, scene.simulation(scene.reference), publish=shared)
        here = stage.result(job)
        if job.rehearsal is None and not job.lost_host:  # it died late: what the arguments come to still stands
            here = stage.result(stage.submit(launch, host, explain=True, focus=focus, arguments_only=True))
            here = replace(here, stumbles=(job.died or "",))
        scene.options.progress("Trying fixes")
        return cls(scene, stage, job, here, stage.result(other) if other else None)

    def fixes(self) -> Fixes:
        return Fixes(self.stage, self.scene.launch, self.scene.simulation(self.scene.host), self.here)

    def outcome(self) -> Outcome:
        outcome = replace(self.here.launch, command=str(self.scene.launch))
        if outcome.status == "undecided" and self.scene.models[0].has_untrusted_code:
            hint = "The model ships its own code; if you trust it, give whyoff --trust-remote-code before the `--`."
            return replace(outcome, message=f"{outcome.message}. {hint}")
        return outcome

    def features(self) -> dict[str, Feature]:
        """Each with the places that decided it at the top, ahead of the tests that only pass the decision on."""
        reason = self.here.stumbles[0] if self.here.stumbles else f"the launch is {self.here.launch.status}"
        found = self.here.features if self.here.launch.status == "accepted" else {}
        features = {name: found.get(name, Feature("unknown", reason=reason)) for name in FEATURES}
        return {
            name: replace(each, causes=unique([*self.here.leads(name), *each.causes])) if each.state == "off" else each
            for name, each in features.items()
        }

    def settings(self, names: Sequence[str]) -> dict[str, Setting]:
        flags: dict[str, list[str]] = {}
        for flag, option in self.here.options.items():
            flags.setdefault(option.setting, []).append(flag)
        here = self.here
        return {
            name: Setting(here.values[name], here.causes.get(name, ()), tuple(flags.get(name, ())), name in here.given)
            for name in names
        }

    def assumptions(self) -> tuple[Assumption, ...]:
        notes = [
            Assumption("start-up", f"Part of start-up could not be rehearsed: {each}")
            for each in self.here.stumbles[:1]
        ]
        if self.here.cards > self.scene.host.count:
            needed = f"This launch needs {self.here.cards} cards on each host, and the host has {self.scene.host.count} (--gpus)."
            notes.append(Assumption("too-few-gpus", needed))
        if (
            self.reference
            and self.scene.reference
            and self.reference.launch.status != "accepted" == self.here.launch.status
        ):
            label, outcome = self.scene.reference.gpu.label, self.reference.launch
            notes.append(
                Assumption("reference", f"No comparison: on {label} the launch is {outcome.status}: {outcome.message}")
            )
        return (*notes, *self.scene.assumptions())

    def is_whole(self) -> bool:
        cut_short = any(
            job.died or (job.rehearsal and "OutOfTime" in str(job.rehearsal.stumbles))
            for job in self.stage.jobs.values()
        )
        return not cut_short and self.here.launch.status != "undecided"


def check(launch: str | Sequence[str], options: Options | None = None) -> Report:
    """What will be off for a launch, which lines decide it, and what to do. Raises `InputError` for bad input."""
    scene = Scene(launch, options or Options())

    def find() -> tuple[Report, bool]:
        with scene.stage() as stage:
            run = _Run.start(scene, stage)
            fixes = run.fixes()
            findings = losses.findings(fixes, run.reference)
            verified = [
                (each.feature if each.kind in ("silent", "logged") else None, each.fix)
                for each in findings
                if each.fix.verified
            ]
            corrected = fixes.together(verified)
            if run.reference and run.reference.features:
                stage.finish(run.job)
        report = Report(
            schema=1,
            subject=scene.subject(run.here.traits, run.here.cards),
            launch=run.outcome(),
            findings=tuple(findings),
            corrected_command=corrected,
            features=run.features(),
            differences=differences(run.here, run.reference, run.job.lost) if run.reference else (),
            kernel_configs=run.here.kernel_configs,
            assumptions=run.assumptions(),
            settings=run.settings(list(run.here.values)),
        )
        return report, run.is_whole()

    return scene.remembered("check", Report, find)


def _features_named(name: str, here: Rehearsal) -> list[str]:
    spelt = name.lstrip("-").lower().replace("_", "-")
    if spelt in FEATURES:
        return [spelt]
    if not here.focus and here.launch.status == "accepted":
        known = {each.replace("_", "-"): each for each in (*here.values, *FEATURES)}
        near = [known[each] for each in difflib.get_close_matches(spelt, known, n=4, cutoff=0.5)]
        advice = f"The nearest are {', '.join(near)}." if near else f"The features are {', '.join(FEATURES)}."
        raise InputError(f"{name} is no feature, and no setting or flag of this release. {advice}")
    return [feature for feature, names in here.switches.items() if set(names) & set(here.focus)]


def why(name: str, launch: str | Sequence[str], options: Options | None = None) -> Explanation:
    """The whole chain behind one feature, setting or flag, and every rule that could have set it."""
    scene = Scene(launch, options or Options())

    def find() -> tuple[Explanation, bool]:
        with scene.stage() as stage:
            run = _Run.start(scene, stage, focus=name.lstrip("-").lower() or "?")
            features = _features_named(name, run.here)[:1]
            findings = losses.findings(run.fixes(), run.reference, only=set(features))
        flags = [run.here.given[each][0] for each in run.here.focus if each in run.here.given]
        explanation = Explanation(
            schema=1,
            subject=scene.subject(run.here.traits, run.here.cards),
            launch=run.outcome(),
            name=name,
            features={each: run.here.features.get(each) or run.features()[each] for each in features},
            settings=run.settings(run.here.focus),
            rules=run.here.rules,
            findings=tuple(
                each
                for each in findings
                if each.kind == "crash" or each.feature in features or set(flags) & set(each.fix.remove)
            ),
            kernel_configs=tuple(each for each in run.here.kernel_configs if each.feature in features),
            assumptions=run.assumptions(),
        )
        return explanation, run.is_whole()

    return scene.remembered(f"why {name}", Explanation, find)
