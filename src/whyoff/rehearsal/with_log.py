"""`check --log`: rehearse the launch that a log records, and compare the two."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from whyoff import cache
from whyoff.errors import InputError
from whyoff.findings.logs import LogReport
from whyoff.findings.records import Assumption, Report, Subject
from whyoff.hardware import catalogue, host
from whyoff.logs import analysis
from whyoff.logs.opening import label
from whyoff.rehearsal import evidence, logged_launch
from whyoff.rehearsal.analyses import report_of
from whyoff.rehearsal.run import Run
from whyoff.rehearsal.scene import Options, Scene
from whyoff.rehearsal.stage import Stage

_FLAGS = {
    "sglang": "The launch is inferred: the fewest flags that give the logged arguments.",
    "vllm": "The launch is that of the log's arguments line.",
}
_IN_HUB_CACHE = re.compile(r"/models--([\w.-]+?)--([\w.-]+)/snapshots/\w+/?$")


class _Rehearsed(Struct):
    report: Report
    switches: list[str]
    """The settings that decide features."""
    left_out: list[str]


def _card(log: LogReport) -> str | None:
    """A card that the log names is the one that it ran on. A mere capability yields to this host's own card."""
    if log.gpu and log.gpu[0].isdigit():
        try:
            own = host.describe(None, None, None, None).gpu
        except InputError:
            return log.gpu
        return None if "{}.{}".format(*own.capability) == log.gpu else log.gpu
    return log.gpu if log.gpu and catalogue.by_name(log.gpu) else None


def _is_the_card(logged: str, subject: Subject) -> bool:
    return logged == subject.gpu or f"SM{logged.replace('.', '')}" == subject.architecture


def _launch(path: str, log: LogReport, logged: dict[str, Any], model: str | None) -> list[str]:
    if not logged or not log.model:
        raise InputError(f"The last start in {label(path)} has no arguments line. Give the launch too, after `--`.")
    if model is None and logged_launch.is_elsewhere(log.model):
        if not (cached := _IN_HUB_CACHE.search(log.model)):
            raise InputError(f"The log's model, {log.model}, is not here. Give --log-model its config.json or hub id.")
        model = f"{cached[1]}/{cached[2]}"
    return logged_launch.first_words(log.engine, logged, log.model, model or log.model)


def _recover(scene: Scene, stage: Stage, log: LogReport, logged: dict[str, Any]) -> list[str]:
    """Completes the scene's launch, and returns the logged flags that it leaves out."""
    scene.options.progress("Telling your flags from the engine's own values")
    simulated, model = scene.simulation(scene.host), log.model or ""
    if log.engine == "sglang":
        scene.launch = logged_launch.Recovery(stage, scene.launch, simulated, logged, model).launch()
        return []
    bare = stage.result(stage.submit(scene.launch, simulated, arguments_only=True, explain=True))
    words, left_out = logged_launch.given_flags(logged, model, bare.options)
    scene.launch = scene.launch.edited(add=words)
    return left_out


def _deciding(rehearsed: _Rehearsed, resolved: dict[str, Any]) -> dict[str, Any]:
    """The logged values of the settings that decide features. vLLM logs some without the name of their record."""
    logged = dict(logged_launch.flattened(resolved))
    written = [cause.setting for each in rehearsed.report.features.values() for cause in each.causes if cause.setting]
    short = rehearsed.report.subject.engine == "vllm"
    return {
        name: logged.get(name, logged.get(name.rpartition(".")[2]) if short else None)
        for name in (*rehearsed.switches, *written * short)
    }


def _assumptions(
    rehearsed: _Rehearsed, log: LogReport, inferred: bool, card: str | None, unknown: list[str]
) -> list[Assumption]:
    report = rehearsed.report
    texts = [f"{_FLAGS[log.engine]} A log holds no environment variables; a launch after `--` can."] * inferred
    if rehearsed.left_out:
        texts.append(f"Left out, as this release or this machine lacks what they name: {' '.join(rehearsed.left_out)}.")
    if card:
        texts.append(f"The card is taken from the log ({card}); --gpu names another.")
    elif log.gpu and not _is_the_card(log.gpu, report.subject):
        texts.append(f"The log is of another card ({log.gpu}) than the rehearsal.")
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

    def find() -> tuple[_Rehearsed, bool]:
        with scene.stage() as stage:
            left_out = [] if words else _recover(scene, stage, log, logged)
            run = Run(scene, stage)
            switches = [name for names in run.here.switches.values() for name in names]
            return _Rehearsed(report_of(run), switches, left_out), run.is_whole()

    rehearsed = scene.remembered(f"check --log {cache.digest(logged, bool(words))}", _Rehearsed, find)
    report = rehearsed.report
    log = analysis.Explainer(scene.environment.root).explain(reader, log)
    known = {name.partition(".")[0] for name in report.settings}
    unknown = [name for name in logged if known and log.engine == "sglang" and name not in known]
    resolved = logged if log.engine == "sglang" else reader.start.arguments("config")
    return replace(
        report,
        findings=evidence.findings(report, log),
        disagreements=evidence.disagreements(report, log, _deciding(rehearsed, resolved)),
        assumptions=(*_assumptions(rehearsed, log, not words, card, unknown), *report.assumptions),
        log=log,
    )
