"""The way to a host and its faults, against a real OpenSSH server. docker and kubectl are stand-ins."""

import json
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest
from conftest import CASES, whyoff
from loopback import free_port, left_on, nvidia_smi, processes_of, script, started, until
from packages import package
from test_patch import HELPERS, LAYER, PLACE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

TRACE = CASES / "power/query_moe_b1_default.txt"
LOG = CASES / "logs/02_sglang0511_journald_two_restarts_ready.log"
ODD = """a b'c"d $HOME;`x` *\\"""


@pytest.fixture(autouse=True)
def _own_cache(empty_cache):
    pass


def entering(path, *words):
    """Runs the rest of its words, if they start with these."""
    checks = "".join(
        f'[ "$1" = {shlex.quote(word)} ] || {{ echo "no such $1" >&2; exit 1; }}; shift\n' for word in words
    )
    return script(path, f'{checks}exec "$@"')


@pytest.mark.parametrize("way", ["HOST", "docker", "kubectl", "ssh HOST docker", "ssh HOST ssh HOST kubectl"])
def test_odd_names_survive_each_layer_and_nothing_is_left(ssh, tmp_path, monkeypatch, way):
    name, own = ssh.host()
    entering(own / "bin/docker", "exec", "-i", ODD)
    entering(own / "bin/kubectl", "exec", "-i", ODD, "--")
    shutil.copy(ssh.folder / "bin/ssh", own / "bin")
    monkeypatch.setenv("PATH", f"{own / 'bin'}:{ssh.folder / 'python'}:{os.environ['PATH']}")
    rest = {"docker": f" exec -i {shlex.quote(ODD)}", "kubectl": f" exec -i {shlex.quote(ODD)} --"}
    prefix = way.replace("HOST", name) + rest.get(way.split()[-1], "")
    shutil.copy(TRACE, file := tmp_path / ODD)
    here, there = whyoff("power", file), whyoff("power", file, "--on", prefix)
    assert (there.returncode, there.stdout, there.stderr) == (1, here.stdout, "")
    assert left_on(own) == processes_of(own) == []


def test_a_jump_host_of_the_users_config_is_used(ssh):
    jump, _ = ssh.host()
    name, _ = ssh.host(f"ProxyJump {jump}")
    assert "underfed" in whyoff("power", TRACE, "--on", name).stdout.lower()


def test_each_fault_has_its_own_line_and_the_other_hosts_stand(ssh, tmp_path):
    def with_shell(text):
        name, own = ssh.host()
        script(own / "bin/sh", text)
        return name

    (bare := tmp_path / "bare").mkdir()
    for tool in ("mktemp", "rm", "rmdir"):
        (bare / tool).symlink_to(shutil.which(tool))
    script(bare / "python3", '[ "$1" = -V ] && echo Python 3.8.10')
    script(bare / "sh", "/bin/sed -u 's,/proc/,/nowhere/,' | /bin/sh")  # or it would find the tests' own Python
    (tmp_path / "other").write_text(f"[127.0.0.1]:{ssh.port} {(ssh.folder / 'stranger.pub').read_text()}")
    expected = {
        ssh.host()[0]: None,
        with_shell("printf 'Welcome!\\n\\033[1m3 updates\\377'; exec /bin/sh"): None,
        ssh.host(f"Port {free_port()}")[0]: ("down", "Connection refused"),
        with_shell("echo 'Mounting home'; cat >/dev/null"): ("hung", "Mounting home"),
        ssh.host(f"IdentityFile {ssh.folder}/stranger")[0]: ("login", "asks for a password"),
        with_shell("printf 'Password: ' >&2; cat >/dev/null"): ("login", "asks for a password"),
        ssh.host(f"UserKnownHostsFile {tmp_path}/none")[0]: ("host-key", "not known"),
        ssh.host(f"UserKnownHostsFile {tmp_path}/other")[0]: ("host-key", "has changed"),
        ssh.host(path=bare)[0]: ("no-python", "only Python 3.8.10"),
        with_shell("echo 'Please login as the user \"ubuntu\"'"): ("prefix", "Please login"),
        with_shell("exec /bin/sh </dev/null"): ("prefix", "must pass standard input on"),
    }
    done = whyoff("power", TRACE, "--on", ",".join(expected), "--connect-timeout", 10, "--format", "json")
    fleet = json.loads(done.stdout)
    for answer, fault in zip(fleet["hosts"], expected.values(), strict=True):
        if fault:
            assert (answer["failure"]["kind"], fault[1] in answer["failure"]["message"]) == (fault[0], True), answer
        else:
            assert answer["result"]["gpus"][0]["verdict"] == "underfed"
    assert (done.returncode, fleet["groups"], (tmp_path / "none").exists()) == (1, [list(expected)[:2]], False)


def test_one_host_that_is_down_is_one_line(ssh):
    name, _ = ssh.host(f"Port {free_port()}")
    done = whyoff("power", "--on", name)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.splitlines()[-1].startswith(f"whyoff: {name}: it is out of reach")


def test_drift_comes_first_and_like_answers_are_shown_once(ssh):
    hosts = [ssh.host() for _ in range(3)]
    for (_, own), watts in zip(hosts, ["700.00", "500.00", "700.00"], strict=True):
        nvidia_smi(own / "bin", watts=watts)
    a, b, c = (name for name, _ in hosts)
    done = whyoff("power", CASES / "power/query_dense_matmul.txt", "--on", f"{a},{b}", "--on", c)
    assert done.stdout.startswith(
        f"3 hosts · 1 difference\n\nDRIFT  power limit\n         700 W  {a}, {c}\n         500 W  {b}\n"
    )
    assert (done.returncode, done.stdout.lower().count("saturated")) == (1, 1)


def test_a_hosts_source_is_read_and_patched_there(ssh):
    name, own = ssh.host()
    nvidia_smi(own / "bin", ["NVIDIA L40S, 8.9, 46068"])
    layer = package(own / "home", {"helpers.py": HELPERS, "layer.py": LAYER}) / "layer.py"
    before = layer.read_text()
    for words in (["gates", "--all"], ["trace", "is_sm90"], ["patch", PLACE]):
        here = whyoff(*words, "--engine", "engine", "--gpu", "l40s", cwd=own / "home")
        there = whyoff(*words, "--engine", "engine", "--on", name)
        assert (there.returncode, there.stdout, "is_sm90" in here.stdout) == (here.returncode, here.stdout, True)
    whyoff("patch", PLACE, "--engine", "engine", "--gpu", "sm120", "--on", f"{name},{ssh.host()[0]}", "--apply")
    assert "if (_is_sm90 or _is_sm120) and" in layer.read_text()
    whyoff("patch", PLACE, "--engine", "engine", "--on", name, "--revert")
    assert layer.read_text() == before


def test_a_log_is_read_on_the_host_and_does_not_travel(ssh, tmp_path):
    name, own = ssh.host()
    script(own / "bin/sh", f"/bin/sh | tee {tmp_path}/sent")
    lines = LOG.read_text().splitlines(keepends=True)
    (log := tmp_path / "log").write_text("".join(lines + lines[-8:] * 5000))
    for options in (["--no-fetch"], ["--grep", "backend"], ["--wait-ready"]):
        here, there = (whyoff("logs", log, *options, "--format", "json", *on) for on in ([], ["--on", name]))
        assert (there.returncode, json.loads(there.stdout)) == (here.returncode, json.loads(here.stdout))
        assert (tmp_path / "sent").stat().st_size < log.stat().st_size / 50
    assert "standard input" in whyoff("logs", "-", "--on", name).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_controller_leaves_nothing_on_the_host(ssh, how):
    """A stopped controller is a connection that went silent without closing."""
    name, own = ssh.host()
    words = [sys.executable, "-m", "whyoff", "logs", LOG, "--follow", "--on", name, "--connect-timeout", "6"]
    with started(words) as process:
        assert process.stdout.readline()
        assert processes_of(own)
        process.send_signal(how)
        until(lambda: not processes_of(own) and not left_on(own))
        process.send_signal(signal.SIGCONT)
        said = process.communicate(timeout=30)[1]
    assert "Traceback" not in said
    assert ("connection ended early" in said or "stopped answering" in said) == (how == signal.SIGSTOP)


def test_a_host_that_freezes_midway_is_given_up_and_cleans_up_when_it_wakes(ssh):
    name, own = ssh.host()
    words = [sys.executable, "-m", "whyoff", "logs", LOG, "--grep=backend", "-f", "--on", name, "--connect-timeout=8"]
    with started(words) as process:
        assert process.stdout.readline()
        (agent,) = processes_of(own)
        os.kill(agent, signal.SIGSTOP)
        try:
            said = process.communicate(timeout=60)[1]
        finally:
            os.kill(agent, signal.SIGCONT)
    assert (process.returncode, said) == (2, f"whyoff: {name}: it stopped answering for 8 s (--connect-timeout).\n")
    until(lambda: not processes_of(own) and not left_on(own))


def test_ctrl_c_ends_the_sampling_on_the_host_and_keeps_the_verdict(ssh, tmp_path):
    name, own = ssh.host()
    driver = (
        f"import sys; sys.path.append({str(Path(__file__).parent)!r}); "
        "import fake_nvml as f; f.install(setattr, f.H100_SMALL_BATCH)\n"
    )
    real = shlex.quote(sys.executable)
    script(own / "bin/python3", f'[ "$1" = -IB ] || exec echo True\nexec {real} -c {shlex.quote(driver)}"$5" "$6" "$7"')
    record = tmp_path / "record.csv"
    words = [sys.executable, "-m", "whyoff", "power", "--seconds", "0", "--record", record, "--on", name]
    with started(words) as process:
        until(lambda: record.exists() and record.read_text().count("H100") > 1)
        process.send_signal(signal.SIGINT)
        assert "underfed" in process.communicate(timeout=30)[0].lower()
