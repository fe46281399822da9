"""`check`, `why` and `compare` on a machine: where the launch comes from, and what the prediction is held against."""

import dataclasses
import os
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from whyoff.engines import installed
from whyoff.errors import InputError
from whyoff.findings.comparison import Comparison
from whyoff.findings.power import PowerReport
from whyoff.findings.records import Explanation, Report
from whyoff.hosts.visit import Visit
from whyoff.launch import command
from whyoff.rehearsal import analyses, comparing, upgrades
from whyoff.rehearsal.scene import Options


def _with_installed_engine(log: str, model: str | None, words: list[str], options: Options) -> Report:
    """Left to itself, `check --log` would build an environment for the release that the log names."""
    from whyoff.logs import analysis
    from whyoff.rehearsal import with_log

    python = options.python or installed.find(analysis.read(log)[1].engine, None).python
    return with_log.check(log, model, words, dataclasses.replace(options, python=python))


def _against_log(visit: Visit, log: str, model: str | None, words: Sequence[str], options: Options) -> Report:
    from whyoff.rehearsal import with_log

    if not visit.machine.is_remote:
        return visit.rehearse(Report, partial(with_log.check, log, model), words, options)
    if options.engine:
        raise InputError(
            "With --on, --log goes with the engine that is installed there. For --engine, pipe the log to `--log -`."
        )
    return visit.with_origin(visit.ask(Report, partial(_with_installed_engine, log, model), words, options, None))


def _against_server(visit: Visit, server: str, words: Sequence[str], options: Options) -> Report:
    from whyoff.rehearsal import with_server

    url = with_server.address(server)
    reported = visit.machine.call(with_server.Reported, partial(with_server.ask, url, os.environ.get(with_server.KEY)))
    is_in_sight = visit.pid is not None or visit.machine.is_remote or with_server.is_local(url)
    if not words:
        found = visit.find_server(url.port) if is_in_sight else None
        if not found and not visit.machine.is_remote:  # as behind a forwarded port
            inferred = with_server.without_launch(reported, dataclasses.replace(options, progress=visit.progress))
            return with_server.compared(inferred, reported)
        visit.take_launch()
    return with_server.compared(visit.rehearse(Report, analyses.check, words, options), reported)


def _upgraded(report: Report, words: list[str], options: Options) -> Report:
    """`words` are the report's launch, with paths that hold on this machine."""
    launch = replace(report.launch, command=str(command.parse(words)))
    return replace(upgrades.with_upgrades(replace(report, launch=launch), options), launch=report.launch)


def check(
    visit: Visit,
    words: Sequence[str],
    options: Options,
    log: str | None = None,
    model: str | None = None,
    power: str | None = None,
    server: str | None = None,
) -> Report:
    cards, (words, options) = None, visit.launch(words, options)
    if power is not None:
        from whyoff.power.analysis import from_file

        cards = visit.machine.call(PowerReport, partial(from_file, power, options.gpu))
    first = dataclasses.replace(options, try_upgrade=False)
    if not words and server is None and (log is None or visit.pid is not None):
        visit.take_launch()
    if server is not None:
        report = _against_server(visit, server, words, first)
    elif log is not None:
        report = _against_log(visit, log, model, words, first)
        options = dataclasses.replace(options, gpu=options.gpu or report.subject.gpu)
    else:
        report = visit.rehearse(Report, analyses.check, words, first)
    if options.try_upgrade:
        report = visit.rehearse_here(Report, partial(_upgraded, report), [report.launch.command], options)
    return replace(report, power=cards)


def why(name: str, visit: Visit, words: Sequence[str], options: Options) -> Explanation:
    words, options = visit.launch(words, options)
    if not words:
        visit.take_launch()
    return visit.rehearse(Explanation, partial(analyses.why, name), words, options)


def _compared(
    engines: Sequence[str], pythons: Sequence[str], gpus: Sequence[str], words: list[str], options: Options
) -> Comparison:
    of_the_server = [options.python] if options.python else []
    return comparing.compare(words, options, engines, pythons or of_the_server, gpus)


def compare(
    engines: Sequence[str],
    pythons: Sequence[str],
    gpus: Sequence[str],
    visit: Visit,
    words: Sequence[str],
    options: Options,
) -> Comparison:
    """Installed engines are rehearsed on the host and releases here, so one call has one kind."""
    if engines or pythons:
        words = words or visit.filed()
    else:
        words, options = visit.launch(words, options)
        engines, options = [*filter(None, [options.engine])], dataclasses.replace(options, engine=None)
    if not words:
        visit.take_launch()
    if not engines:
        return visit.ask(Comparison, partial(_compared, engines, pythons, gpus), words, options, None)
    if pythons and visit.machine.is_remote:
        raise InputError("With --on, compare either releases (--engine) or the host's interpreters (--python).")

    def with_its_engines(words: list[str], options: Options) -> Comparison:
        return _compared([visit.engine(words, each) for each in engines], pythons, gpus, words, options)

    return visit.rehearse_here(Comparison, with_its_engines, words, dataclasses.replace(options, engine=engines[0]))
