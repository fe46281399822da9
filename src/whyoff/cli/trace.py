"""`whyoff trace`."""

import click

from whyoff.cli.output import DEBUG, FORMAT, progress_display, show
from whyoff.cli.reading import CUDA, ENGINE_HELP, GPUS, PYTHON, chosen_gpus

RESULT = "whyoff.findings.trace:Trace"


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.option("--engine", metavar="WHAT", help=ENGINE_HELP)
@PYTHON
@GPUS
@CUDA
@click.option("--all", "everything", is_flag=True, help="Show every step and every call.")
@FORMAT
@DEBUG
def trace(
    name: str,
    engine: str | None,
    python: str | None,
    gpus: tuple[str, ...],
    cuda: str | None,
    everything: bool,
    output: str,
    debug: bool,
) -> None:
    """Follow a symbol, flag or environment variable from its definition to its last use. The source is never run.

    \b
    whyoff trace --engine sglang==0.5.10 is_sm120_supported
    whyoff trace --engine sglang==0.5.10 -- --enable-fused-moe-sum-all-reduce
    whyoff trace --engine vllm==0.35.0 VLLM_USE_DEEP_GEMM
    """
    from whyoff.engines import sources
    from whyoff.findings import status
    from whyoff.render import text_trace
    from whyoff.source import gates
    from whyoff.source import trace as analysis

    columns = gates.Columns.of(chosen_gpus(gpus, otherwise=("a100", "rtx-pro-6000")))
    version = gates.checked_cuda(cuda)
    with progress_display(plain=debug) as progress:
        result = analysis.trace(sources.find(engine, python, progress), name, columns, progress, version)
    show(result, output, text_trace.render, everything)
    click.get_current_context().exit(status.trace_status(result))
