"""What the commands that read source share."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from whyoff.hosts.visit import Visit
    from whyoff.source.cards import Choice

ENGINE_HELP = "A requirement (sglang==0.5.10), a wheel or a source folder, of any Python package."
PYTHON = click.option("--python", metavar="PATH", help="Use what is installed for this interpreter.")
GPUS = click.option(
    "--gpu", "gpus", multiple=True, metavar="NAME", help="A card or capability; may be repeated. Default: this host's."
)
CUDA = click.option("--cuda", metavar="X.Y", help="The CUDA version that conditions see. Default: 13.0.")


def chosen_gpus(
    names: tuple[str, ...], otherwise: tuple[str, ...] = (), visit: "Visit | None" = None
) -> "list[Choice]":
    """`otherwise` stands in for the host's own card, if it has none."""
    from whyoff.errors import InputError
    from whyoff.hardware import host
    from whyoff.source import cards

    installed = visit.cards() if visit and not names else None
    try:
        return [cards.choose(each) for each in names] or [
            cards.of_gpu(host.describe(None, None, None, None, installed).gpu)
        ]
    except InputError:
        if names or not otherwise:
            raise
    return [cards.choose(each) for each in otherwise]
