"""`check --log`: rehearse the launch that a log records, and compare the two."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from whyoff import cache
from whyoff.errors import InputError
from whyoff.findings.logs import LogReport
from whyoff.findings.records import Assumption, Report
from whyoff.hardware import catalogue, host
from whyoff.logs import analysis
from whyoff.logs.opening import label
from whyoff.rehearsal import evidence, logged_launch
from whyoff.rehearsal.analyses import report_of
from whyoff.rehearsal.run import Run
from whyoff.rehearsal.scene import Options, Scene

_FLAGS = {
    "sglang": "The launch is inferred: the fewest flags that give the logged arguments.",
    "vllm": "The launch is that of the log's arguments line.",
}


class _Rehearsed(Struct):
    report: Report
    switches: list[str]
    """The settings that decide features."""


def _card(log: LogReport) -> str | None:
    """A card that the log names is the one that it ran on. A mere capability yields to this host's own card."""
    if log.gpu and log.gpu[0].isdigit():
        try:
            own = host.describe(None, None, None, None).gpu
        except InputError:
            return log.gpu
        return None if "{}.{}".format(*own.capability) == log.gpu else log.gpu
    return log.gpu if log.gpu and catalogue.by_name(log.gpu) else None


def _launch(path: str, log: LogReport, logged: dict[str, Any], model: str | None) -> list[str]:
    if not logged or not log.model:
        raise InputError(f"The last start in {label(path)} has no arguments line. Give the launch too, after `--`.")
    if model is None and os.path.isabs(log.model) and not os.path.exists(log.model):
        raise InputError(f"The log's model, {log.model}, is not here. Give its config.json or hub id to --log-model.")
    return logged_launch.first_words(log.engine, logged, log.model, model or log.model)


def _assumptions(
    report: Report, log: LogReport, inferred: bool, card: str | None, unknown: list[str]
) -> list[Assumption]:
    texts = [f"{_FLAGS[log.engine]} A log holds no environment variables; a launch after `--` can."] * inferred
    if card:
        texts.append(f"The card is taken from the log ({card}); --gpu names another.")
    if log.version and log.version.partition("+")[0] != report.subject.version.partition("+")[0]:
        texts.append(f"The log is of {log.engine} {log.version}, the rehearsal of {report.subject.version}.")
    if len(unknown) > 1:
        texts.append(
            f"{report.subject.version} lacks {len(unknown)} of the logged arguments, such as {unknown[-1]}. "
            "The log is probably of another release; name it with --engine."
        )
    return [Assumption("log", text) for text in texts]


def check(path: str, model: str | None, words: Sequence[str], options: Options) -> Report:
    """With `words`, that launch is rehearsed and the log is only compared."""
    reader, log = analysis.read(path)
    logged, card = reader.start.arguments(), None if options.gpu else _card(log)
    engine = options.engine or (None if options.python else analysis.release_of(log))
    options = dataclasses.replace(options, engine=engine, gpu=options.gpu or card)
    scene = Scene(words or _launch(path, log, logged, model), options)
    if scene.launch.engine != log.engine:
        raise InputError(f"The launch runs {scene.launch.engine}, but {label(path)} is a log of {log.engine}.")
    resolved = logged if log.engine == "sglang" else {}

    def find() -> tuple[_Rehearsed, bool]:
        with scene.stage() as stage:
            if resolved and not words:
                options.progress("Telling your flags from the engine's own changes")
                simulated = scene.simulation(scene.host)
                scene.launch = logged_launch.Recovery(stage, scene.launch, simulated, logged, log.model or "").launch()
            run = Run(scene, stage)
            switches = [name for names in run.here.switches.values() for name in names]
            return _Rehearsed(report_of(run), switches), run.is_whole()

    rehearsed = scene.remembered(f"check --log {cache.digest(logged, bool(words))}", _Rehearsed, find)
    report = rehearsed.report
    log = analysis.Explainer(scene.environment.root).explain(reader, log)
    known = {name.partition(".")[0] for name in report.settings}
    unknown = [name for name in resolved if known and name not in known]
    deciding = {name: value for name, value in logged_launch.flattened(resolved) if name in rehearsed.switches}
    return replace(
        report,
        findings=evidence.findings(report, log),
        disagreements=evidence.disagreements(report, log, deciding),
        assumptions=(*_assumptions(report, log, not words, card, unknown), *report.assumptions),
        log=log,
    )
