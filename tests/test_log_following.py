"""`whyoff logs --follow` and `--wait-ready`, on logs that the tests write as they are read."""

import json
import subprocess
import sys

import pytest
from conftest import CASES, whyoff

from whyoff.logs import following
from whyoff.logs.reader import Reader

STAMP = "[2026-03-04 09:00:00 TP0]"
ARGUMENTS = f"{STAMP} server_args=ServerArgs(model_path='m')\n"
READY = f"{STAMP} The server is fired up and ready to roll!\n"


def off(name):
    return f"{STAMP} The {name} kernel is disabled.\n"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(("number", "status"), [("02", 0), ("09", 1), ("11", 3)])
def test_waiting_ends_as_the_last_start_does(number, status):
    (log,) = (CASES / "logs").glob(f"{number}_*.log")
    done = whyoff("logs", log, "--wait-ready", "--timeout", 1, "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["state"]) == (
        status,
        {0: "ready", 1: "crashed", 3: "starting"}[status],
    )


def test_a_file_that_never_comes_is_a_time_out(tmp_path):
    done = whyoff("logs", tmp_path / "log", "--wait-ready", "--timeout", 0.2)
    assert (done.returncode, "no line" in done.stderr) == (3, True)


def test_waiting_on_a_pipe_that_stays_open():
    command = [sys.executable, "-m", "whyoff", "logs", "-", "--wait-ready", "--timeout", "60"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
        process.stdin.write(ARGUMENTS)
        assert "starting" in process.stdout.readline()
        process.stdin.write(off("first") + READY)
        assert process.wait(50) == 0
        assert process.stdout.read().count("first kernel") == 1


def test_following_survives_both_kinds_of_rotation(tmp_path):
    log = tmp_path / "log"
    log.write_text(ARGUMENTS + off("first")[:30])
    reports = following.watch(str(log), Reader(), until_ready=True, timeout=60)

    def names():
        return [each.message.split()[1] for each in next(reports).findings]

    assert names() == []
    append(log, off("first")[30:])
    assert names() == ["first"]
    log.rename(tmp_path / "log.1")
    log.touch()
    append(tmp_path / "log.1", off("late"))
    assert names() == ["first", "late"]
    append(log, off("moved"))
    assert names()[-1] == "moved"
    log.write_text(off("truncated-and-longer-than-before") + READY)
    assert names()[-1].startswith("truncated")
    assert [each.state for each in reports] == ["ready"]


def test_a_traceback_that_start_up_survives_does_not_end_the_wait(tmp_path):
    log = tmp_path / "log"
    log.write_text(ARGUMENTS + "Traceback (most recent call last):\nImportError: optional\n")
    reports = following.watch(str(log), Reader(), until_ready=True, timeout=60)
    next(reports)
    append(log, READY)
    assert list(reports)[-1].state == "ready"


def test_following_a_search_prints_each_match_once():
    done = whyoff("logs", "-", "--follow", "--grep", "kernel", input=ARGUMENTS + off("first") + READY)
    assert (done.stdout, done.returncode) == ("2: The first kernel is disabled.\n", 0)
