"""Times `gates` and `trace` beside the time that one process needs to `ast.parse` the package.

    python benchmarks/source_speed.py [REQUIREMENT]

The times are CPU seconds, so that other work on the machine counts for less. Needs Linux.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from check_speed import PARSE

from whyoff.engines import sources

EDITED = "def is_new():\n    import torch\n    return torch.cuda.get_device_capability()[0] == 10\n"


def measure(*words: str) -> tuple[float, float]:
    process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"{' '.join(words)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(requirement: str = "sglang==1.0.1") -> None:
    source = sources.find(requirement, None, print)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WHYOFF_CACHE"] = f"{scratch}/cache"
        package = shutil.copytree(source.root / source.name, Path(scratch, source.name))
        gates, trace = (["-m", "whyoff", each, "--engine", str(package), "--gpu"] for each in ("gates", "trace"))
        baseline, peak = measure("-c", PARSE, str(package))
        print(
            f"| Run | CPU, s | Ratio | Peak, MB |\n|---|---|---|---|\n| `ast.parse` | {baseline:.1f} | 1 | {peak:.0f} |"
        )

        def row(label: str, *words: str) -> None:
            seconds, peak = measure(*words)
            print(f"| {label} | {seconds:.1f} | {seconds / baseline:.2f} | {peak:.0f} |", flush=True)

        row("`gates`, first", *gates, "rtx-pro-6000")
        row("`gates`, again", *gates, "rtx-pro-6000")
        row("`gates`, another GPU", *gates, "a100")
        with open(max(package.rglob("models/*.py"), key=lambda each: each.stat().st_size), "a") as file:
            file.write(EDITED)
        row("`gates`, after an edit to the largest model", *gates, "rtx-pro-6000")
        row("`trace` of a flag", *trace, "rtx-pro-6000", "--", "--enable-torch-symm-mem")


if __name__ == "__main__":
    main(*sys.argv[1:])
