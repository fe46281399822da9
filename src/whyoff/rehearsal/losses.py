"""Turns a rehearsal into ranked findings."""

import difflib
import json
import re
from collections.abc import Iterator

from whyoff.findings.causes import announcement, grounds
from whyoff.findings.records import FEATURES, Cause, Finding, Fix
from whyoff.rehearsal.candidates import is_disabling
from whyoff.rehearsal.fixes import Fixes
from whyoff.rehearsal.stage import Rehearsal

_TUNED = ("moe-config", "dense-config")


def _is_off(feature: str) -> str:
    return f"{FEATURES[feature]} {'are' if feature.endswith('graphs') else 'is'} off"


def _crash(fixes: Fixes, message: str, causes: tuple[Cause, ...], summary: str) -> Finding:
    current = [flag for flag, option in fixes.base.options.items() if not option.retired]
    unknown = re.findall(r"--[\w-]+", message.partition("unrecognized arguments:")[2])
    near = [match for flag in unknown for match in difflib.get_close_matches(flag, current, n=2, cutoff=0.75)]
    notes = [message, *[f"This release has {', '.join(near)}."] * bool(near)]
    # Dropping a misspelt flag would start the server and lose what the user meant by it.
    fix = (None if near else fixes.starting(message, causes)) or Fix(
        "leave", advice="change the launch as the engine's words say"
    )
    return Finding(None, "crash", summary, causes, fix, notes=tuple(notes))


def _inert_flags(fixes: Fixes, reference: Rehearsal | None) -> Iterator[Finding]:
    base = fixes.base
    for name, (flag, given) in base.given.items():
        option, final = base.options.get(flag), base.values.get(name)
        feature = next((each for each, names in base.switches.items() if name in names), None)
        state = base.features.get(feature or "")
        if name in base.essential or given == "auto" or (option and option.takes_value and given == option.default):
            continue
        writes = tuple(each for each in base.causes.get(name, ()) if each.role == "write")
        if feature and state and state.state in ("off", "n/a") and not is_disabling(name, given):
            why = _is_off(feature) if state.state == "off" else state.reason
            fix = fixes.dropping(flag, features_too=True) or Fix(
                "leave", advice="it does not turn the feature on, though it changes other things"
            )
            notes = _notes(base, feature)
            yield Finding(
                feature,
                "inert-flag",
                f"{flag} does nothing: {why}",
                base.leads(feature),
                fix,
                _has(reference, feature),
                notes,
            )
        elif (
            name in base.values and final != given and writes and (dropped := fixes.dropping(flag, features_too=False))
        ):
            yield Finding(
                feature,
                "inert-flag",
                f"{flag} does nothing: the engine sets it to {json.dumps(final)}",
                writes,
                dropped,
            )
        elif (
            feature
            and state
            and state.runs
            and isinstance(given, str)
            and feature.endswith("-backend")
            and given not in state.runs
        ):
            if dropped := fixes.dropping(flag, features_too=True):
                yield Finding(
                    feature,
                    "inert-flag",
                    f"{flag} does nothing: {state.runs} runs with or without it",
                    base.leads(feature),
                    dropped,
                )
        elif option and option.retired and (dropped := fixes.dropping(flag, features_too=False)):
            yield Finding(feature, "inert-flag", f"{flag} does nothing: this release has retired it", (), dropped)


def _has(reference: Rehearsal | None, feature: str) -> bool:
    return reference is not None and reference.state(feature) == "on"


def _notes(base: Rehearsal, feature: str) -> tuple[str, ...]:
    notes = [each.note for each in base.kernel_configs if each.feature == feature and each.optional and each.note]
    return tuple(filter(None, [base.features[feature].reason if base.state(feature) == "off" else None, *notes]))


def _why_leave(causes: tuple[Cause, ...], tried: int) -> str:
    kinds = {fact.kind for cause in causes for fact in grounds(cause)}
    if tried:
        return "no change of flags turned it on in a rehearsal without costing another feature"
    return "no flag opens it" + (" on this card" if "gpu" in kinds else " on this host" if "host" in kinds else "")


def loss(fixes: Fixes, feature: str, reference: Rehearsal | None) -> Finding:
    base = fixes.base
    causes = base.leads(feature)
    missing = [
        each.file for each in base.kernel_configs if each.feature == feature and not each.found and not each.optional
    ]
    if feature in _TUNED and missing:
        kernels = "MoE kernels" if feature == "moe-config" else "dense GEMM kernels"
        summary, notes = f"{kernels} run on default tiles", tuple(f"no {name}" for name in missing)
        fix = Fix(
            "tune",
            advice=f"run the engine's tuner on this card to make {'these files' if missing[1:] else 'that file'}",
        )
    else:
        summary, notes = _is_off(feature), _notes(base, feature)
        fix = fixes.turning_on(feature) or Fix(
            "leave", advice=_why_leave(causes, len(fixes.candidates.for_feature(feature)))
        )
    return Finding(
        feature, "logged" if announcement(causes) else "silent", summary, causes, fix, _has(reference, feature), notes
    )


def _rank(finding: Finding) -> tuple[int, bool, bool]:
    """Will crash; does nothing; silent with a fix; logged with a fix; no fix."""
    order = ("crash", "inert-flag", "silent", "logged")
    hopeless = finding.fix.action == "leave" and finding.kind in order[2:]
    return order.index(finding.kind) + 4 * hopeless, finding.fix.action != "set", not finding.reference_has_it


def findings(fixes: Fixes, reference: Rehearsal | None, only: set[str] | None = None) -> list[Finding]:
    """With `only`, just the findings about those features, among which an opt-in feature counts too."""
    base = fixes.base
    if base.launch.status == "refused":
        return [_crash(fixes, base.launch.message or "", base.launch.causes, "the engine refuses this launch")]
    if base.launch.status == "undecided":
        return []
    found = (
        [_crash(fixes, base.crash.message, base.crash.causes, "the server will stop as it starts")]
        if base.crash
        else []
    )
    found += _inert_flags(fixes, reference)
    covered = {each.feature for each in found}
    for name, feature in base.features.items():
        if feature.state == "off" and name not in covered and (not feature.opt_in if only is None else name in only):
            found.append(loss(fixes, name, reference))
    return sorted(found, key=_rank)
