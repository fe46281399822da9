"""`whyoff check`."""

from typing import Any

import click

from whyoff.cli.rehearsing import LaunchCommand, answer, rehearsal_options

RESULT = "whyoff.findings.records:Report"


@click.command(cls=LaunchCommand)
@rehearsal_options
def check(**options: Any) -> None:
    """Say what will be off for a launch, and what to do.

    \b
    whyoff check --engine sglang==0.5.10 --gpu rtx-pro-6000 -- \\
        sglang serve --model-path Qwen/Qwen3-30B-A3B --tp-size 4
    """
    from whyoff.rehearsal import analyses
    from whyoff.render import text_check

    answer(analyses.check, text_check.render, **options)
