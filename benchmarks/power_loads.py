"""Runs `whyoff power` beside known loads on a real card: its verdicts, and its CPU time beside `nvidia-smi dmon`'s.

Needs an NVIDIA card with 8 GB free and PyTorch:  python benchmarks/power_loads.py [FOLDER_FOR_THE_TRACES]
"""

import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

SECONDS = 6


def loads():
    """Each as (name, the verdict that it should get, one step)."""
    import torch

    def random(*shape):
        return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)

    up, down, square = random(1024, 3072, 512), random(1024, 256, 3072), random(8192, 8192)

    def moe(batch):
        """Decode through layers of top-8 experts, each token with experts of its own, as a CUDA graph."""
        experts, tokens = 8 * batch, random(batch, 3072)

        def layers():
            for first in range(0, 1024, experts):
                hidden = torch.bmm(tokens.repeat_interleave(8, 0)[:, None], up[first : first + experts])
                gated = torch.nn.functional.silu(hidden[..., :256]) * hidden[..., 256:]
                torch.bmm(gated, down[first : first + experts]).view(batch, 8, -1).sum(1)

        layers()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            layers()
        return lambda inputs=(tokens, up, down): graph.replay()  # a graph does not keep its inputs alive

    def repeated(step, times):
        def run():
            for _ in range(times):
                step()
            torch.cuda.synchronize()

        return run

    return [
        ("idle", "idle", lambda: time.sleep(0.05)),
        ("spin_wait", "waiting", repeated(lambda: torch.cuda._sleep(200_000_000), 1)),
        ("moe_b1", "underfed", repeated(moe(1), 20)),
        ("moe_b16", "memory-bound", repeated(moe(16), 20)),
        ("dense_matmul", "saturated", repeated(lambda: square @ square, 40)),
    ]


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(folder, chosen):
    from whyoff.power import analysis

    wrong = 0
    for name, expected, step in chosen:
        stop = threading.Event()
        thread = threading.Thread(target=lambda step=step, stop=stop: [step() for _ in iter(stop.is_set, True)])
        thread.start()
        ticks = []
        try:
            before = children_seconds()
            with open(folder / f"dmon_{name}.txt", "w") as file:
                dmon = subprocess.Popen(
                    ["nvidia-smi", "dmon", "-s", "pucvt", "-o", "DT", "-c", str(SECONDS)], stdout=file
                )
                report = analysis.from_host(
                    SECONDS, str(folder / f"{name}.csv"), lambda _, ticks=ticks: ticks.append(time.thread_time())
                )
                dmon.wait()
        finally:
            stop.set()
            thread.join()
        card, ours = report.gpus[0], (ticks[-1] - ticks[0]) / (len(ticks) - 1) / analysis.INTERVAL
        wrong += card.verdict != expected
        print(
            f"{name:<13}{card.verdict:<13}(expected {expected}) sampling {ours:.2%} of a core; "
            f"dmon {(children_seconds() - before) / SECONDS:.2%} with its start\n  {card.typical}",
            flush=True,
        )
    return wrong


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch), loads()))
