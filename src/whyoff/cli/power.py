"""`whyoff power`."""

import sys
from typing import TYPE_CHECKING

import click

from whyoff.cli.output import DEBUG, FORMAT, show

if TYPE_CHECKING:
    from whyoff.findings.power import PowerReport

RESULT = "whyoff.findings.power:PowerReport"


def _sample(seconds: int, record: str | None) -> "PowerReport":
    from whyoff.power import analysis
    from whyoff.render import text_power

    title = f"Sampling for {seconds} s; Ctrl-C ends it early" if seconds else "Sampling until Ctrl-C"
    if not sys.stderr.isatty():
        click.echo(f"{title}…", err=True)
        return analysis.from_host(seconds, record)
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(Text(title), console=Console(stderr=True), auto_refresh=False, transient=True) as view:
        return analysis.from_host(
            seconds, record, lambda now: view.update(Text(f"{title}\n{text_power.live(now)}"), refresh=True)
        )


@click.command()
@click.argument("file", required=False)
@click.option("--seconds", type=click.IntRange(0), metavar="N", help="How long to sample: 10, or 0 for until Ctrl-C.")
@click.option("--record", metavar="FILE", help="Also write the samples to a new file, which `whyoff power` reads.")
@click.option("--gpu", metavar="NAME", help="The card, if FILE names neither it nor its power limit.")
@FORMAT
@DEBUG
def power(file: str | None, seconds: int | None, record: str | None, gpu: str | None, output: str, debug: bool) -> None:
    """Say whether each GPU is working or waiting.

    Without FILE it samples this host, so put the server under load first. FILE is a recording, the CSV of
    `nvidia-smi --query-gpu` or the output of `nvidia-smi dmon`; `-` is standard input.
    """
    from whyoff.findings.status import power_status
    from whyoff.power import analysis
    from whyoff.render import text_power

    if file is not None and (record or seconds is not None):
        raise click.UsageError("--seconds and --record are for sampling this host; they do not go with FILE.")
    report = _sample(10 if seconds is None else seconds, record) if file is None else analysis.from_file(file, gpu)
    show(report, output, text_power.render)
    click.get_current_context().exit(power_status(report))
