"""Times `gates` and `trace` beside the time that one process needs to `ast.parse` the package.

    python benchmarks/source_speed.py [REQUIREMENT [ROUNDS]]

Each round starts from an empty cache and an unedited copy. The table has the medians. Needs Linux.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

from check_speed import PARSE

from whyoff.engines import sources

ADDED = "def is_new():\n    import torch\n    return torch.cuda.get_device_capability()[0] == 10\n"
Figures = tuple[float, float, float]


def resident(pid: int) -> int:
    """In kB, of a process and its descendants together. Pages that they share count for each."""
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0])
        return own + sum(resident(int(each)) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    return 0


def measure(*words: str) -> Figures:
    """Seconds, CPU seconds and MB."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, resident(process.pid))
        time.sleep(0.02)
    if os.waitstatus_to_exitcode(ended[1]) not in (0, 1):
        sys.exit(f"{' '.join(words)} failed")
    return time.perf_counter() - start, ended[2].ru_utime + ended[2].ru_stime, peak / 1024


def one_round(package: Path) -> Iterator[tuple[str, Figures]]:
    gates, trace = (["-m", "whyoff", each, "--engine", str(package), "--gpu"] for each in ("gates", "trace"))
    yield "`ast.parse`", measure("-c", PARSE, str(package))
    yield "`gates`, first", measure(*gates, "rtx-pro-6000")
    yield "`gates`, again", measure(*gates, "rtx-pro-6000")
    yield "`gates`, another GPU", measure(*gates, "a100")
    yield "`trace` of a flag", measure(*trace, "rtx-pro-6000", "--", "--enable-torch-symm-mem")
    with open(max(package.rglob("models/*.py"), key=lambda each: each.stat().st_size), "a") as file:
        file.write(ADDED)
    yield "`gates`, after a function is added to the largest model", measure(*gates, "rtx-pro-6000")
    for path in package.rglob("*.py"):
        text, count = re.subn(r"(return self\.major) ==", r"\1 >=", path.read_text())
        if count and "arch" in path.parts:
            path.write_text(text)
            yield "`gates`, after an edit to the test of the major version", measure(*gates, "rtx-pro-6000")
            return


def main(requirement: str = "sglang==1.0.1", rounds: str = "3") -> None:
    source, rows = sources.find(requirement, None, print), defaultdict[str, list[tuple[float, ...]]](list)
    for _ in range(int(rounds)):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["WHYOFF_CACHE"] = f"{scratch}/cache"
            figures = dict(one_round(shutil.copytree(source.root / source.name, Path(scratch, source.name))))
        for label, (seconds, cpu, peak) in figures.items():
            rows[label].append((seconds, cpu, peak, seconds / figures["`ast.parse`"][0]))
    print("| Run | Seconds | Ratio, and its range | CPU, s | Peak, MB |\n|---|---|---|---|---|")
    for label, runs in rows.items():
        seconds, cpu, peak, ratio = map(median, zip(*runs, strict=True))
        spread = f"{min(each[3] for each in runs):.2f} to {max(each[3] for each in runs):.2f}"
        print(f"| {label} | {seconds:.1f} | {ratio:.2f} ({spread}) | {cpu:.1f} | {peak:.0f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
