"""Picks the tuned file that suits a card best, and mends the entries that would not run well on it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from whyoff.errors import InputError
from whyoff.findings.tuning import Repair
from whyoff.kernels import files, shelves
from whyoff.kernels.chips import Kinship, kinship
from whyoff.kernels.files import Name
from whyoff.kernels.fit import Kernel
from whyoff.kernels.install import Entries
from whyoff.kernels.target import Target
from whyoff.kernels.tile import KEYS, Config, Tile

_REASONS = {
    Kinship.SAME_CARD: "It was made for this card, and lies where the engine does not look.",
    Kinship.SAME_CHIP: "It was made for the same chip under another name.",
    Kinship.SAME_ARCHITECTURE: "It was made for another chip of the same architecture.",
    Kinship.SAME_INSTRUCTIONS: "It was made for another architecture that multiplies in the same way.",
    Kinship.NVIDIA: "It was made for another architecture, so expect little of it.",
}


@dataclass(frozen=True)
class Gift:
    donor: Path | None
    reason: str
    entries: Entries
    repairs: tuple[Repair, ...]


def _mended(kernel: Kernel, config: Config, keeps_extras: bool) -> tuple[Config | None, str | None]:
    """The entry as it can be used, if at all, and what was wrong with it."""
    own = {key: value for key, value in config.items() if key in KEYS or keeps_extras}
    if (tile := Tile.of(config)) is None:
        return (config, None) if kernel.engine == "vllm" else (None, "it leaves block sizes out, as only vLLM allows")
    if not (objection := kernel.objection(tile)):
        return kernel.spelt(own), None
    return kernel.spelt(repaired.config()) if (repaired := kernel.repaired(tile)) else None, objection


def mended(kernel: Kernel, pairs: Entries, keeps_extras: bool) -> tuple[Entries, tuple[Repair, ...]]:
    """`keeps_extras` keeps keys such as USE_TMA, which hold only for one engine and architecture."""
    entries: Entries = {}
    repairs: list[Repair] = []

    def mend(batch: int, file: Literal["up", "down"], config: Config) -> Config | None:
        after, problem = _mended(kernel, config, keeps_extras)
        repairs.extend([Repair(batch, file, problem, config, after)] if problem else [])
        return after

    for batch, (up, down) in sorted(pairs.items()):
        if first := mend(batch, "up", up):
            sorted_by = {"BLOCK_SIZE_M": first["BLOCK_SIZE_M"]}
            second = None if down == up else mend(batch, "down", down | sorted_by)
            entries[batch] = first, second if second and second | sorted_by == second else first
    return entries, tuple(repairs)


def pairs_of(path: Path, with_down: bool) -> Entries:
    ups, beside = files.read(path), path.with_name(files.down_name(path.name))
    downs = files.read(beside) if with_down and beside.is_file() and Name.of(path.name).engine != "vllm" else ups
    return {batch: (files.nearest(ups, batch), files.nearest(downs, batch)) for batch in {*ups, *downs}}


def _is_for_the_layer(name: Name, wanted: Name) -> bool:
    """However its block shape is spelt. Per-channel scales make no difference to the tile."""
    return (name.sizes, name.dtype, name.block, name.is_down) == (wanted.sizes, wanted.dtype, wanted.block, False)


def best(kernel: Kernel, target: Target, paths: Iterable[Path], shipped: Path) -> Gift | None:
    """The closest card's file. Among equals, the one with the fewest repairs, then the first."""
    wanted, offers = Name.of(target.file), []
    for path in paths:
        name = Name.of(path.name)
        if not _is_for_the_layer(name, wanted) or (closeness := kinship(kernel.gpu, name.device)) == Kinship.NONE:
            continue
        try:
            pairs = pairs_of(path, target.separate_down)
        except InputError:
            continue
        entries, repairs = mended(
            kernel, pairs, closeness <= Kinship.SAME_ARCHITECTURE and path.is_relative_to(shipped)
        )
        if entries and not name.is_another_kernels:
            offers.append(((closeness, len(repairs) / len(pairs)), Gift(path, _REASONS[closeness], entries, repairs)))
    return min(offers, key=lambda each: each[0])[1] if offers else None


def named(kernel: Kernel, target: Target, path: Path) -> Gift:
    parts = shelves.differences(target.file, path.name, kernel.gpu) if Name.of(path.name).parts else []
    other = [f"{each.name} {each.has} for {each.asked}" for each in parts if each.name in ("E", "N", "dtype", "GEMM")]
    reason = "You named it." + (f" It is for another layer: it has {', '.join(other)}." if other else "")
    return Gift(path, reason, *mended(kernel, pairs_of(path, target.separate_down), keeps_extras=False))
