"""Times `whyoff --help` beside a bare Python, and sizes and filters the HTML report of a whole engine's conditions.

    python benchmarks/reports_speed.py [RELEASE]

Needs Chromium on the PATH.
"""

import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

WHYOFF = str(Path(sys.executable).with_name("whyoff"))
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
TYPE = """(words) => {
  const filter = document.querySelector("input"), began = performance.now();
  filter.value = words;
  filter.dispatchEvent(new Event("input"));
  return new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now() - began))));
}"""


def seconds(command: list[str]) -> tuple[float, float]:
    """On the clock, and of CPU."""
    began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def time_help() -> None:
    commands = {"python -c pass": [sys.executable, "-c", "pass"], "whyoff --help": [WHYOFF, "--help"]}
    rounds = [{name: seconds(command) for name, command in commands.items()} for _ in range(21)]
    for name in commands:
        clock, processor = (statistics.median(each[name][index] for each in rounds) for index in (0, 1))
        print(f"{name}: {clock:.3f} s, {processor:.3f} s of CPU")


def time_filter(release: str, file: Path) -> None:
    command = [WHYOFF, "gates", "--all", "--engine", f"sglang=={release}", "--gpu", "rtx-pro-6000", "--format", "html"]
    file.write_bytes(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page(offline=True)
        page.goto(file.as_uri())
        print(f"{page.locator('.long tbody tr').count():,} conditions in {file.stat().st_size / 1e6:.2f} MB")
        typed = ["sm100 fp8"[:length] for length in (*range(1, 10), *range(8, -1, -1))] * 3
        for name, keys in (("a key that changes nothing", [""] * len(typed)), ("typing and deleting", typed)):
            times = [page.evaluate(TYPE, each) for each in keys]
            print(f"{name}: {statistics.median(times):.0f} ms to the next frame, {max(times):.0f} ms at most")


if __name__ == "__main__":
    time_help()
    with tempfile.TemporaryDirectory() as folder:
        time_filter(sys.argv[1] if sys.argv[1:] else "1.0.1", Path(folder, "gates.html"))
