"""Throwaway packages for the commands that read source."""

import json
import textwrap

from click.testing import CliRunner

from whyoff.cli.main import main

CAPABILITIES = ("8.0", "9.0", "10.0", "12.0")
ON_EACH = [word for each in CAPABILITIES for word in ("--gpu", each)]


def package(folder, files, name="engine"):
    """`files` is one module's text, or texts by path. Returns the folder to give to --engine."""
    for path, text in ({"main.py": files} if isinstance(files, str) else files).items():
        file = folder / name / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"))
    (folder / name / "__init__.py").touch()
    return folder / name


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def answer(command, *words):
    result = run(command, "--format", "json", *words)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def short(verdicts):
    """One letter for each capability: `FT?F`."""
    return "".join({"true": "T", "false": "F", "depends": "?"}[verdicts[each]] for each in CAPABILITIES)
