"""Times every tile that can run, for `whyoff tune --replay` and to see how close the search comes on another layer.

    python benchmarks/record_sweep.py ENGINE SHAPE BATCH,BATCH,... SWEEP.csv [GROUP_SIZE_M...]

Needs a GPU, and an interpreter with whyoff, torch and Triton. GROUP_SIZE_M is 1 unless others are given.
"""

import itertools
import sys
from pathlib import Path

from whyoff.engines import sources
from whyoff.kernels import bench, cards, engine_code, shapes
from whyoff.kernels.exploring import Measured
from whyoff.kernels.fit import Kernel
from whyoff.kernels.search import Trial
from whyoff.kernels.sweep import Record
from whyoff.kernels.tile import AXES, Tile


def main(choice, text, sizes, path, *groups):
    source, shape, found = sources.find(choice, None, print), shapes.parse(text), cards.find({})
    kernel, batches = Kernel.of(found.gpu, source.name, shape), [int(each) for each in sizes.split(",")]
    space = itertools.product(*(AXES | {"group": map(int, groups or "1")}).values())
    tiles = filter(kernel.is_worth_timing, itertools.starmap(Tile, space))
    trials = [Trial(batch, gemm, tile) for tile in tiles for gemm in ("up", "down") for batch in batches]
    with bench.started(sys.executable, found, {}, False) as timer, Record(Path(path)) as record:
        timer.load(engine_code.locate(source.name, source.version, source.root), shape, max(batches))
        measured = Measured(timer, kernel, record)
        for trial in trials:
            measured.order(trial)
            if len(measured.ordered) > 200:  # neither pipe may fill up
                measured.collect()
        while measured.ordered:
            measured.collect()
        record.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
