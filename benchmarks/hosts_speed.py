"""Times a warm check over SSH beside a local one, and sixteen slow hosts beside one.

    python benchmarks/hosts_speed.py

Needs Linux and OpenSSH. Every host is this machine, behind the tests' server on loopback, so all share its cores.
"""

import compileall
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import whyoff
from whyoff.engines.locate import locate

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.insert(0, str(TESTS))
import loopback  # noqa: E402

ROUNDS, HOSTS, DELAY = 5, 16, 2


def cpu_of_children(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15])) / os.sysconf(
        "SC_CLK_TCK"
    )


def measure(words: list[str], sshd: int) -> tuple[float, float, float, float]:
    """Seconds, CPU seconds of the hosts, and CPU seconds and peak megabytes of the controller with its ssh clients."""
    before, started = cpu_of_children(sshd), time.perf_counter()
    command = [sys.executable, "-m", "whyoff", *words]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1) or b"FAILED" in printed:
        sys.exit(f"{' '.join(command)} ended with status {process.returncode}:\n{printed.decode()}")
    seconds = time.perf_counter() - started
    loopback.until(lambda: not Path(f"/proc/{sshd}/task/{sshd}/children").read_text())
    return seconds, cpu_of_children(sshd) - before, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def table(commands: dict[str, list[str]], sshd: int) -> None:
    for words in commands.values():
        measure(words, sshd)
    rounds = [[measure(words, sshd) for words in commands.values()] for _ in range(ROUNDS)]
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        *times, peak = zip(*runs, strict=True)
        print(f"| {name}", *(f"{statistics.median(each):.1f}" for each in times), f"{max(peak):.0f} |", sep=" | ")
    print(f"Load: {os.getloadavg()[0]:.1f}", flush=True)


def main() -> None:
    compileall.compile_dir(Path(whyoff.__file__).parent, quiet=1)  # as an installer does
    engine = locate("sglang", "0.5.10", None, print)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ssh = stack.enter_context(loopback.Loopback(folder).running())
        quick, *slow = [ssh.host() for _ in range(1 + HOSTS)]
        loopback.nvidia_smi(quick[1] / "bin", [loopback.H100] * 4)
        for _, own in slow:
            loopback.script(own / "bin/sh", f'sleep {DELAY}; exec /bin/sh "$@"')
            loopback.nvidia_smi(own / "bin", [loopback.H100] * 4)
        os.environ["PATH"] = f"{quick[1] / 'bin'}:{ssh.path}"
        python = loopback.engine_environment(folder / "env", engine)
        launch = ["--", "sglang", "serve", "--model-path", str(TESTS / "cases/models/qwen3-30b-a3b"), "--tp", "4"]
        installed, release = ["check", "--python", str(python)], ["check", "--engine", "sglang==0.5.10"]
        one, every = ["--on", slow[0][0]], ["--on", ",".join(name for name, _ in slow)]
        print("| Run | Seconds | Hosts' CPU, s | Controller's CPU, s | Controller's peak, MB |\n|---|---|---|---|---|")
        table({"Check, local": installed + launch, "Check, over SSH": [*installed, "--on", quick[0], *launch]}, ssh.pid)
        table({"1 slow host": release + one + launch, f"{HOSTS} slow hosts": release + every + launch}, ssh.pid)


if __name__ == "__main__":
    main()
