"""`whyoff check`."""

import dataclasses
from typing import TYPE_CHECKING, Any

import click

from whyoff.cli.rehearsing import LaunchCommand, answer, rehearsal_options

if TYPE_CHECKING:
    from whyoff.findings.records import Report
    from whyoff.rehearsal.scene import Options

RESULT = "whyoff.findings.records:Report"


@click.command(cls=LaunchCommand)
@rehearsal_options
@click.option("--log", metavar="FILE", help="A server's log to compare with. Without LAUNCH, it gives the launch too.")
@click.option("--log-model", "model", metavar="NAME", help="The log's model here: a folder, config.json or hub id.")
@click.option("--power", metavar="FILE", help="A trace as `whyoff power` reads it, whose verdict is shown first.")
@click.option(
    "--try-upgrade", is_flag=True, help="Where no flag helps, look for a newer release that does. It fetches several."
)
def check(log: str | None, model: str | None, power: str | None, **options: Any) -> None:
    """Say what will be off for a launch, and what to do.

    \b
    whyoff check --engine sglang==0.5.10 --gpu rtx-pro-6000 -- \\
        sglang serve --model-path Qwen/Qwen3-30B-A3B --tp-size 4
    """
    from msgspec.structs import replace

    from whyoff.render import text_check

    if model and (not log or click.get_current_context().meta["launch"]):
        raise click.UsageError("--log-model goes with --log and no launch. A launch names its model after the `--`.")
    if log == power == "-":
        raise click.UsageError("Only one of --log and --power can be standard input.")

    def analyse(launch: list[str], chosen: "Options") -> "Report":
        cards = None
        if power is not None:
            from whyoff.power.analysis import from_file

            cards = from_file(power, chosen.gpu)
        if log is None:
            from whyoff.rehearsal import analyses

            return replace(analyses.check(launch, chosen), power=cards)
        from whyoff.rehearsal import upgrades, with_log

        report = with_log.check(log, model, launch, chosen)
        on_its_card = dataclasses.replace(chosen, gpu=chosen.gpu or report.subject.gpu)
        return replace(upgrades.with_upgrades(report, on_its_card), power=cards)

    answer(analyse, text_check.render, **options)
