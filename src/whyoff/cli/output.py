"""What every command shares: the output options, the progress display and the printing of a result."""

import io
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click


def _remember_debug(context: click.Context, _: click.Parameter, debug: bool) -> bool:
    context.meta["debug"] = debug
    return debug


FORMAT = click.option("--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True)
DEBUG = click.option(
    "--debug", is_flag=True, callback=_remember_debug, help="Show tracebacks, and what an engine prints."
)


def options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several of click's options as one decorator."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


@contextmanager
def progress_display(plain: bool = False) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal; elsewhere a line for each step."""
    from whyoff.render.page import printable

    if plain or not sys.stderr.isatty():
        yield lambda step: click.echo(f"{printable(step)}…", err=True)
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("Starting")
        yield lambda step: display.update(task, description=printable(step))


def _with_launch_notes(result: Any) -> Any:
    """What a launch file leaves open belongs with a result's assumptions."""
    from msgspec.structs import replace

    from whyoff.findings.records import Assumption
    from whyoff.render.page import printable

    notes = click.get_current_context().meta.pop("launch-notes", ())
    if notes and hasattr(result, "assumptions"):
        return replace(result, assumptions=(*(Assumption("launch-file", each) for each in notes), *result.assumptions))
    for note in notes:
        click.echo(printable(note), err=True)
    return result


def as_json(result: object, indent: int = 1) -> str:
    from whyoff.render import json
    from whyoff.saved import files

    maker = files.Maker(files.own_version(), click.get_current_context().command.name or "")
    return json.render(files.stamped(result, maker), indent)


def show(result: object, output: str, as_text: Callable[..., str], *details: object) -> None:
    """`as_text` gets the result, the terminal's width and the details."""
    result = _with_launch_notes(result)
    width = max(60, min(shutil.get_terminal_size().columns, 120))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal without arrows
    click.echo(as_json(result).encode() if output == "json" else as_text(result, width, *details))
