"""Saved reports, as they are and with hostile text in every free field."""

import json
import pkgutil
import re

from click.testing import CliRunner
from conftest import CASES

from whyoff import cli
from whyoff.cli.main import main
from whyoff.cli.output import formats_of
from whyoff.findings.fleet import Fleet
from whyoff.findings.records import FEATURES
from whyoff.render.json import schema

SAVED = {each.stem: each for each in sorted((CASES / "reports").glob("*.json"))}
EACH_FORMAT = [(name, output) for name in SAVED for output in formats_of(name.partition("-")[0])]
HOSTILE = (
    " EVIL\x1b[31m\x1b]0;t\x07\x9b\u202e <script>window.hacked=1</script><img src=x onerror=window.hacked=1>"
    "\"'></code></pre></summary></details></title></svg> ![i](x.png) [l](x) **b** _e_ ~~s~~ `c | \\| ``` $m$ &lt;"
    " www.example.com a@example.com @someone #1 :tada: {0}\n\n# h\n---\n```\n> q\n1. n <!-- "
)


def show(path, output, *more):
    done = CliRunner().invoke(
        main, ["show", str(path), "--format", output, "--debug", *more], catch_exceptions=False, color=True
    )
    assert done.exit_code == 0, done.stderr
    return done.stdout


def hostile(name, folder):
    """Enums, and words that are keys elsewhere in the report, stay as they are."""
    content = json.loads(text := SAVED[name].read_text())
    command = content["made_by"]["command"]
    kind = pkgutil.resolve_name(cli.modules()[command].RESULT)
    fixed = {
        *FEATURES,
        command,
        *re.findall(r'"([^"]*)":', text),
        *re.findall(r'"([\w/-]+)"', schema(kind) + schema(Fleet)),
    }
    fixed |= {"nvlink", "pcie"}

    def spoilt(value):
        if isinstance(value, dict):
            return {key: spoilt(each) for key, each in value.items()}
        if isinstance(value, list):
            return [spoilt(each) for each in value]
        return value + HOSTILE if isinstance(value, str) and value not in fixed else value

    (path := folder / f"{name}.json").write_text(json.dumps(spoilt(content)))
    return path
