"""`whyoff borrow`."""

from typing import Any

import click

from whyoff.cli.kernel_options import OUT, launch_options
from whyoff.cli.output import progress_display, show
from whyoff.cli.rehearsing import LaunchCommand

RESULT = "whyoff.findings.tuning:Borrowing"


@click.command(cls=LaunchCommand)
@click.option("--from", "donor", metavar="FILE", help="The file to adapt. Default: the best that the engine ships.")
@click.option("--measure/--no-measure", default=True, help="Time it against today's tiles, if this host has the card.")
@OUT
@launch_options(without=("everything",))
def borrow(donor: str | None, measure: bool, out: str | None, output: str, **chosen: Any) -> None:
    """Adapt another GPU's tuned MoE file to this one. Needs no GPU.

    \b
    whyoff borrow --engine sglang==0.5.10 --gpu rtx-pro-6000 -- \\
        sglang serve --model-path Qwen/Qwen3-30B-A3B --tp-size 4
    """
    from whyoff.findings.status import kernel_status
    from whyoff.kernels import borrowing
    from whyoff.rehearsal.scene import Options
    from whyoff.render import text_tuning

    context = click.get_current_context()
    with progress_display(plain=chosen["debug"]) as progress:
        result = borrowing.borrow(context.meta["launch"], Options(progress=progress, **chosen), donor, out, measure)
    show(result, output, text_tuning.borrowing)
    context.exit(kernel_status(result))
