"""What the commands that rehearse a launch share: their options, the progress display and the way they end."""

import io
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from whyoff.rehearsal.scene import Options

FORMAT = click.option("--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True)
_OPTIONS = [
    click.option("--engine", metavar="WHAT", help="A requirement (sglang==0.5.10), a wheel or a source checkout."),
    click.option(
        "--python",
        metavar="PATH",
        help="Use the engine installed for this interpreter. Default: the active environment.",
    ),
    click.option(
        "--gpu",
        metavar="NAME",
        help="A short name, device name or capability (see `whyoff gpus`). Default: this host's.",
    ),
    click.option("--gpus", type=int, metavar="N", help="Cards per host."),
    click.option(
        "--interconnect", type=click.Choice(["nvlink", "bridge", "pcie"]), help="Default: the card's usual one."
    ),
    click.option("--cuda", metavar="X.Y", help="The CUDA version. Default: that of the engine's torch."),
    click.option(
        "--vs", metavar="NAME", help="The GPU to compare with, or `none`. Default: h100, or b200 for an NVLink Hopper."
    ),
    click.option(
        "--trust-remote-code", is_flag=True, help="Run code that the model ships. The launch's flag does not."
    ),
    click.option(
        "--all", "everything", is_flag=True, help="Show what ranking hides, every feature and every assumption."
    ),
    FORMAT,
    click.option(
        "--timeout", type=click.IntRange(1, 3600), default=180, show_default=True, help="Seconds for one rehearsal."
    ),
    click.option("--cache/--no-cache", "use_cache", default=True, help="Reuse the answer to an unchanged question."),
    click.option("--debug", is_flag=True, help="Show what the engine prints, and tracebacks."),
]


class LaunchCommand(click.Command):
    """Everything after the first `--` is the launch, whatever it looks like."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["launch"] = args[split + 1 :]
        if split == len(args) and any(
            word.startswith(("--model", "sglang.launch")) or word == "serve" for word in args
        ):
            raise click.UsageError("Put `--` between whyoff's options and the launch command.", ctx)
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- LAUNCH"]


def rehearsal_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextmanager
def _progress(quiet: bool) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal; elsewhere a line for each step."""
    from whyoff.render.page import printable

    if quiet or not sys.stderr.isatty():
        yield lambda step: click.echo(f"{printable(step)}…", err=True)
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("Starting")
        yield lambda step: display.update(task, description=printable(step))


def answer(
    analyse: Callable[[list[str], "Options"], Any],
    as_text: Callable[..., str],
    output: str,
    everything: bool,
    **options: Any,
) -> None:
    from whyoff.findings.status import exit_status
    from whyoff.rehearsal.scene import Options
    from whyoff.render import json

    context = click.get_current_context()
    context.meta["debug"] = options["debug"]
    with _progress(quiet=options["debug"]) as progress:
        result = analyse(context.meta["launch"], Options(progress=progress, **options))
    width = max(60, min(shutil.get_terminal_size().columns, 120))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal without arrows
    click.echo(json.render(result).encode() if output == "json" else as_text(result, width, everything))
    context.exit(exit_status(result))
