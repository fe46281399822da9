import os
import pty
import re
import shlex
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from conftest import whyoff
from reports import SAVED

from whyoff.cli.main import main

ROOT = Path(__file__).parent.parent
_CALL = re.compile(r"""^(?: {2,}|\$ | +(?:- )?run: )(?:[^#\n]*\| |eval "\$\(|\w+=\S+ )?whyoff (.*)""", re.MULTILINE)


def calls_in(text):
    """Each up to the shell's next operator. A synopsis, with its brackets, is no call."""
    for line in _CALL.findall(text.replace("\\\n", " ")):
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        if " [" not in line.partition(" -- ")[0]:
            yield list(takewhile(lambda word: word[:1] not in "|>)&;", words))


def parse(words):
    """As far as the options go. A placeholder such as N is no fault."""
    with click.Context(main) as outer:
        try:
            main.commands[words[0]].make_context(words[0], words[1:], outer)
        except click.BadParameter as error:
            if not re.search(r"'[A-Z]+'", error.message):
                raise
        except click.exceptions.Exit:
            pass


@pytest.mark.parametrize("command", main.commands)
def test_every_command_has_examples_that_it_takes(command):
    examples = list(calls_in(CliRunner().invoke(main, [command, "-h"]).stdout))
    assert command in [words[0] for words in examples]
    for words in examples:
        parse(words)


def test_the_docs_use_only_commands_and_options_that_exist():
    calls = [words for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) for words in calls_in(page.read_text())]
    assert len(calls) > 20
    for words in calls:
        parse(words)


def test_the_overview_lists_every_command_and_imports_no_analysis():
    listing = (
        "import sys; from whyoff.cli.main import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True).stdout
    *overview, modules = printed.splitlines()
    assert set(main.commands) <= {line.split()[0] for line in overview if line}
    assert not {"rich", "msgspec", "yaml", "tomli", "whyoff.findings"} & set(modules.split())


def test_the_version():
    assert re.fullmatch(r"whyoff, version \d+\.\d+\.\d+\n", whyoff("--version").stdout)


@pytest.mark.parametrize(("value", "is_coloured"), [("", True), ("1", False)])
def test_no_color_on_a_terminal(value, is_coloured):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "whyoff", "show", SAVED["power"]]
    subprocess.run(command, stdout=theirs, env=os.environ | {"NO_COLOR": value}, check=True)
    printed = os.read(ours, 4096)
    for each in (ours, theirs):
        os.close(each)
    assert (b"UNDERFED" in printed, b"\x1b" in printed) == (True, is_coloured)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("che", "check"),
        ("check --update", "--update-baseline"),
        ("check --gpu rtx-50", "rtx-5090"),
        ("gates --gpu a100 --gpu h2", "h200"),
        ("why prefill", "prefill-cuda-graphs"),
        ("check --format ma", "markdown"),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""eval "$(whyoff completion bash)"; COMP_WORDS=(whyoff {typed}); COMP_CWORD={len(typed.split())}
    _whyoff_completion whyoff; echo "${{COMPREPLY[@]}}" """
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert offered in done.stdout.split()
