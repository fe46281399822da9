"""`whyoff logs`."""

from typing import TYPE_CHECKING

import click

from whyoff.cli.output import DEBUG, FORMAT, progress_display, show

if TYPE_CHECKING:
    from collections.abc import Iterator

    from whyoff.findings.logs import LogReport

RESULT = "whyoff.findings.logs:LogReport"


def _stream(reports: "Iterator[LogReport]", output: str, follow: bool) -> "LogReport | None":
    """Text tells what is new. JSON is the last report, or with --follow each on a line of its own."""
    import msgspec

    from whyoff.render import text_logs

    last = None
    for report in reports:
        if output == "json" and follow and report != last:
            click.echo(msgspec.json.encode(report))
        elif output == "text" and text_logs.news(report, 80, last):
            show(report, output, text_logs.news, last)
        last = report
    if output == "json" and not follow:
        show(last, output, text_logs.render)
    return last


@click.command()
@click.argument("file")
@click.option("--engine", metavar="WHAT", help="The engine's source: a requirement, a wheel or a folder.")
@click.option("--python", metavar="PATH", help="Use the engine installed for this interpreter.")
@click.option("--fetch/--no-fetch", default=True, help="Download the release that the log names, if it is not at hand.")
@click.option("--grep", "pattern", metavar="PATTERN", help="Show the messages and arguments that match, in any case.")
@click.option("--follow", "-f", is_flag=True, help="Keep reading, across rotation, and print what is new.")
@click.option("--wait-ready", is_flag=True, help="Exit 0 once the server is ready, 1 if it ends, 3 at the time-out.")
@click.option("--timeout", type=click.FloatRange(0), metavar="S", help="Seconds to wait or follow. Default: no limit.")
@click.option("--all", "everything", is_flag=True, help="Show every fallback, and the other warnings.")
@FORMAT
@DEBUG
def logs(
    file: str,
    engine: str | None,
    python: str | None,
    fetch: bool,
    pattern: str | None,
    follow: bool,
    wait_ready: bool,
    timeout: float | None,
    everything: bool,
    output: str,
    debug: bool,
) -> None:
    """Say what a server's log says: its state, its fallbacks and its speed.

    FILE is a log of SGLang or vLLM, plain or gzip; `-` is standard input.

    \b
    docker logs llm 2>&1 | whyoff logs -
    """
    from whyoff.findings import status
    from whyoff.logs import analysis, following
    from whyoff.logs.reader import Reader
    from whyoff.logs.search import Search
    from whyoff.render import text_logs
    from whyoff.render.page import printable

    context, search = click.get_current_context(), None if pattern is None else Search(pattern)
    if not (follow or wait_ready):
        if timeout is not None:
            raise click.UsageError("--timeout goes with --wait-ready or --follow.")
        reader, report = analysis.read(file, search)
        if not search:
            with progress_display(plain=debug) as progress:
                report = analysis.Explainer(engine, python, fetch, progress).explain(reader, report)
        show(report, output, text_logs.render, everything)
        context.exit(status.log_status(report))

    reader, explainer = Reader(search), analysis.Explainer(engine, python, fetch=False)
    reports = following.watch(file, reader, wait_ready, timeout)
    if not search and (follow or engine or python):
        reports = (explainer.explain(reader, each) for each in reports)
    try:
        last = _stream(reports, output, follow)
    except TimeoutError as error:
        click.echo(f"whyoff: {printable(str(error))}", err=True)
        context.exit(status.UNDECIDED)
    assert last is not None
    if wait_ready and last.state == "starting":
        click.echo("whyoff: gave up waiting; the server is still starting.", err=True)
    context.exit(status.readiness_status(last) if wait_ready else status.log_status(last))
