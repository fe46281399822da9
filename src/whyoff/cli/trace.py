"""`whyoff trace`."""

import click

from whyoff.cli.output import DEBUG, FORMAT
from whyoff.cli.places import PLACES, conclude
from whyoff.cli.reading import CUDA, ENGINE_HELP, GPUS, PYTHON, chosen_gpus

RESULT = "whyoff.findings.trace:Trace"


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.option("--engine", metavar="WHAT", help=ENGINE_HELP)
@PYTHON
@GPUS
@CUDA
@click.option("--all", "everything", is_flag=True, help="Show every step and every call.")
@PLACES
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
    from whyoff.findings import status
    from whyoff.hosts.visit import ONE_AT_A_TIME, Visit
    from whyoff.render import text_trace
    from whyoff.source import gates
    from whyoff.source import trace as analysis

    version = gates.checked_cuda(cuda)

    def work(visit: Visit) -> object:
        columns = gates.Columns.of(chosen_gpus(gpus, ("a100", "rtx-pro-6000"), visit))
        source = visit.source(engine, python)
        with ONE_AT_A_TIME:
            return analysis.trace(source, name, columns, visit.progress, version)

    conclude(work, status.trace_status, output, text_trace.render, everything)
