"""`whyoff check`."""

from functools import partial
from typing import Any

import click

from whyoff.cli.places import PLACES, refuse_standard_input
from whyoff.cli.rehearsing import LaunchCommand, answer, rehearsal_options

RESULT = "whyoff.findings.records:Report"


@click.command(cls=LaunchCommand)
@rehearsal_options
@PLACES
@click.option("--server", metavar="URL", help="A running server, whose own settings the prediction is held against.")
@click.option("--log", metavar="FILE", help="A server's log to compare with. Without LAUNCH, it gives the launch too.")
@click.option("--log-model", "model", metavar="NAME", help="The log's model here: a folder, config.json or hub id.")
@click.option("--power", metavar="FILE", help="A trace as `whyoff power` reads it, whose verdict is shown first.")
@click.option(
    "--try-upgrade", is_flag=True, help="Where no flag helps, look for a newer release that does. It fetches several."
)
def check(log: str | None, model: str | None, power: str | None, server: str | None, **options: Any) -> None:
    """Say what will be off for a launch, and what to do. Without LAUNCH, it explains the running server.

    \b
    whyoff check --engine sglang==0.5.10 --gpu rtx-pro-6000 -- \\
        sglang serve --model-path Qwen/Qwen3-30B-A3B --tp-size 4
    whyoff check --on gpu01
    """
    from whyoff.hosts import checking
    from whyoff.render import text_check

    if model and (not log or click.get_current_context().meta["launch"]):
        raise click.UsageError("--log-model goes with --log and no launch. A launch names its model after the `--`.")
    if log == power == "-":
        raise click.UsageError("Only one of --log and --power can be standard input.")
    if log and server:
        raise click.UsageError("Give --log or --server, not both.")
    refuse_standard_input(log, power)
    answer(partial(checking.check, log=log, model=model, power=power, server=server), text_check.render, **options)
