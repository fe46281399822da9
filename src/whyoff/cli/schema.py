"""`whyoff schema`."""

import pkgutil

import click

from whyoff import cli


@click.command()
@click.argument("command", default="check")
def schema(command: str) -> None:
    """Print the JSON Schema of a command's --format json. `hosts` gives that for several hosts.

    \b
    whyoff schema check
    whyoff schema hosts
    """
    from whyoff.render import json

    results = {name: module.RESULT for name, module in cli.modules().items() if hasattr(module, "RESULT")}
    results["hosts"] = "whyoff.findings.fleet:Fleet"
    if command not in results:
        raise click.BadParameter(f"{command!r} is not one of {', '.join(results)}.", param_hint="COMMAND")
    click.echo(json.schema(pkgutil.resolve_name(results[command])))
