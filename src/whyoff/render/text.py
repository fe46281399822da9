"""Reports for the terminal."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from whyoff.findings.causes import announcement, grounds, reasons
from whyoff.findings.records import Assumption, Difference, Explanation, Feature, Finding, Report, Subject
from whyoff.launch.command import groups
from whyoff.render import text_causes
from whyoff.render.page import Page
from whyoff.render.text_causes import clipped, place, shown

_SHOWN = 5
_INDENT = 7
_COLOURS = {"CRASH": "red", "INERT": "yellow", "SET": "green", "TUNE": "blue", "UPGRADE": "blue", "LEAVE": None}
_ALWAYS_SAID = ("mixed-gpus", "too-few-gpus", "start-up", "reference", "variables", "model", "supplied")


def _heading(page: Page, subject: Subject) -> None:
    model = PurePath(subject.model.removesuffix("config.json")).name or subject.model
    traits = f" ({', '.join(subject.traits)})" if subject.traits else ""
    link = {"nvlink": ", NVLink", "bridge": ", NVLink pairs", "pcie": ", PCIe"}[subject.interconnect] * (
        subject.gpus > 1
    )
    page.add(f"{subject.engine} {subject.version} · {model}{traits}", bold=True)
    compared = f", compared with {subject.reference}" if subject.reference else ""
    page.add(f"{subject.gpus} × {subject.gpu_label} ({subject.architecture}{link}) · simulated{compared}")
    page.gap()


def _advice(page: Page, finding: Finding) -> None:
    fix = finding.fix
    edits = [f"{verb} {shlex.join(words)}" for verb, words in (("drop", fix.remove), ("add", fix.add)) if words]
    page.add(f"{' and '.join(edits)} (verified)" if fix.verified else fix.advice or "", _INDENT, 2, bold=fix.verified)
    if fix.also_changes:
        changes = [f"{each.name} {shown(each.before, 24)} → {shown(each.after, 24)}" for each in fix.also_changes]
        page.add(
            "also changes " + "; ".join(changes[:4]) + f"; and {len(changes) - 4} more" * (len(changes) > 4),
            _INDENT + 2,
            2,
        )
    # The authors' word on an override stands beside the condition that tests it.
    named = {word.lstrip("-").partition("=")[0].replace("-", "_") for word in fix.add}
    tests = [
        each
        for cause in finding.causes
        for each in cause.because
        if each.role == "passed" and len((each.comment or "").split()) > 2
    ]
    if warning := next((each for each in tests if named & {fact.name for fact in grounds(each)}), None):
        page.add(f'the authors say, at line {warning.line}: "{clipped(warning.comment or "", 200)}"', _INDENT + 2, 2)


def _finding(page: Page, finding: Finding, reference: str | None, everything: bool, with_causes: bool = True) -> None:
    label = {"crash": "CRASH", "inert-flag": "INERT"}.get(finding.kind, finding.fix.action.upper())
    title = (
        finding.summary
        + ", silently" * (finding.kind == "silent")
        + f"; {reference} gets it" * finding.reference_has_it
    )
    page.add(
        title.replace("gets it", "has a file") if label == "TUNE" else title,
        _INDENT,
        label=label,
        colour=_COLOURS[label],
        bold=True,
    )
    notes = finding.notes if everything or label != "TUNE" else finding.notes[:2]
    for note in notes if finding.kind == "crash" or label == "TUNE" else ():
        page.whole(note, _INDENT) if label == "TUNE" else page.add(clipped(note, 900), _INDENT)
    if len(notes) < len(finding.notes):
        page.add(f"and {len(finding.notes) - len(notes)} more", _INDENT)
    causes = finding.causes if everything else finding.causes[:4]
    for cause in causes if with_causes else ():
        page.add(place(cause), _INDENT, fg="cyan") if label == "TUNE" else text_causes.brief(page, cause, _INDENT)
    if label != "TUNE" and finding.kind != "crash":
        if said := announcement(finding.causes) if with_causes else None:
            page.add(f'the log says "{clipped(said, 200)}"', _INDENT, 2)
        for note in notes:
            page.add(note, _INDENT, 2)
    _advice(page, finding)
    page.gap()


def _command(page: Page, command: str) -> None:
    """Wrapped with backslashes, so that it can be pasted as it stands."""
    lexer = shlex.shlex(command, posix=False)
    lexer.whitespace_split, lexer.commenters = True, ""
    pieces = [" ".join(group) for group in groups(list(lexer))] if "'" not in command else [command]
    lines = [""]
    for piece in pieces:
        if lines[-1] and len(lines[-1]) + len(piece) + 7 > page.width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {piece}".strip()
    for number, line in enumerate(lines):
        page.whole(line + " \\" * (number < len(lines) - 1), 4 if number else 2)


def _differences(page: Page, report: Report, everything: bool) -> int:
    """Returns how many were left out."""
    told = {finding.feature for finding in report.findings}
    others = [each for each in report.differences if each.name not in told]
    chosen: Sequence[Difference] = (
        others if everything else [each for each in others if not isinstance(each.here, (list, float))][:4]
    )
    if chosen:
        page.add(f"On {report.subject.reference} instead", bold=True)
    for each in chosen:
        page.add(f"{each.name}: {shown(each.reference, 30)} (here {shown(each.here, 30)})", 2, 4)
        if each.causes and (everything or each.kind == "switch"):
            page.add(place(each.causes[0]), 4, fg="cyan")
    page.gap()
    return len(others) - len(chosen)


def _state(name: str, feature: Feature) -> str:
    detail = feature.runs or feature.reason or ("opt-in" if feature.opt_in and feature.state == "off" else "")
    return f"{name:<22} {feature.state:<8}{detail}"


def _undecided(page: Page, result: Report | Explanation) -> None:
    if result.launch.status == "undecided":
        page.add(f"undecided: {result.launch.message}", _INDENT, label="?", bold=True)
        page.add("This is whyoff's limit, not the engine's refusal. --debug shows more.", _INDENT)
        page.gap()


def _assumptions(page: Page, assumptions: Sequence[Assumption], everything: bool) -> None:
    for each in assumptions:
        if everything or each.topic in _ALWAYS_SAID:
            page.add(clipped(each.text, 500), 2, label="·")
    page.gap()


def report(result: Report, width: int, everything: bool = False) -> str:
    page = Page(width)
    _heading(page, result.subject)
    _undecided(page, result)
    findings = result.findings if everything else result.findings[:_SHOWN]
    for finding in findings:
        _finding(page, finding, result.subject.reference, everything)
    states = Counter(each.state for each in result.features.values())
    if not findings and result.launch.status == "accepted":
        page.add(
            "No loss found among the features that could be decided."
            if states["unknown"]
            else "Nothing is off that this launch could use."
        )
        page.gap()
    hidden = _differences(page, result, everything)
    if result.corrected_command:
        page.add(
            "Corrected command" + " (put your secrets back in)" * ("<hidden>" in result.corrected_command), bold=True
        )
        _command(page, result.corrected_command)
        page.gap()
    if everything and result.launch.status == "accepted":
        for name, feature in result.features.items():
            page.add(_state(name, feature), 0, 31)
        page.gap()
        for each in result.kernel_configs:
            page.whole(f"{'found' if each.found else 'missing':<8}{each.file}{' (optional)' * each.optional}")
        page.gap()
    _assumptions(page, result.assumptions, everything)
    if result.launch.status == "accepted":
        counts = [
            (states["on"], "features on"),
            (states["unknown"], "undecided"),
            (len(result.findings) - len(findings), "more findings"),
            (hidden, "more differences"),
        ]
        told = " · ".join(
            f"{count} {what.replace('s', '', 1) if count == 1 and what[0] == 'f' else what.rstrip('s') if count == 1 else what}"
            for count, what in counts
            if count
        )
        page.add(told + " (--all shows them)" * (not everything), dim=True)
    return str(page)


def explanation(result: Explanation, width: int, everything: bool = False) -> str:
    page, seen = Page(width), set[str]()
    _heading(page, result.subject)
    _undecided(page, result)
    for name, feature in result.features.items() if result.launch.status == "accepted" else ():
        page.add(
            f"{name} is {feature.state}" + "".join(f": {each}" for each in (feature.runs, feature.reason) if each),
            bold=True,
        )
        text_causes.chain(page, feature.causes, 2, seen=seen)
        for each in result.kernel_configs:
            page.whole(f"{'found' if each.found else 'missing'} {each.path}{' (optional)' * each.optional}", 2)
        page.gap()
    for name, setting in result.settings.items():
        writes = [each for each in setting.causes if each.role == "write"]
        origin = "set by the engine" if writes else "as you gave it" if setting.given else "the default"
        page.add(f"{name} = {shown(setting.value, 200)} ({', '.join([origin, *setting.flags])})", 0, 4, bold=True)
        text_causes.chain(
            page, [each for each in writes if not any(key.startswith(f"{place(each)} ") for key in seen)], 2, seen=seen
        )
        rules = [each for each in result.rules if each.setting == name]
        if rules:
            page.add("Every rule that can set it:", 2)
        for rule, before in zip(rules, [None, *rules], strict=False):
            if before is None or before.file != rule.file:
                page.add(rule.file, 4, fg="cyan")
            mark = "FIRED" if rule.role == "write" else "did not fire" if reasons(rule) else "not reached"
            test = (
                "; ".join(f"{each.condition} → {shown(each.value, 20)}" for each in reasons(rule)[:2])
                if mark == "did not fire"
                else rule.condition
            )
            page.add(
                f"{rule.line:>5} = {shown(rule.value, 40)}  [{mark}]  {clipped(test, 400 if everything else 110)}".strip(),
                6,
                6,
                bold=mark == "FIRED",
            )
        page.gap()
    for finding in result.findings:
        _finding(page, finding, result.subject.reference, everything, with_causes=finding.kind == "crash")
    if command := next((each.fix.command for each in result.findings if each.fix.command), None):
        page.add("Corrected command", bold=True)
        _command(page, command)
        page.gap()
    _assumptions(page, result.assumptions, everything)
    return str(page)
