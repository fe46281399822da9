"""`whyoff schema`."""

import click


@click.command()
@click.argument("command", type=click.Choice(["check", "why"]), default="check")
def schema(command: str) -> None:
    """Print the JSON Schema of a command's --format json."""
    from whyoff.render import json

    click.echo(json.schema(command))
