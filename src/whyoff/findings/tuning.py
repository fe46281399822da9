"""The results of `whyoff tune` and `whyoff borrow`."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from whyoff.findings.kernel_config import Shape


class Timing(Struct, frozen=True):
    """Microseconds for both GEMMs of one layer. None where it was not measured, or cannot run."""

    batch: int
    current_us: float | None = None
    tuned_us: float | None = None
    floor_us: float | None = None
    current_skewed_us: float | None = None
    tuned_skewed_us: float | None = None
    error: float | None = None
    """The written entry's relative error against float32."""
    kept: bool = False
    """Whether the entry that the engine uses today stays."""
    note: str | None = None


class SumFusion(Struct, frozen=True):
    """The layer with its sum over experts, done apart and with FUSE_SUM_ALL_REDUCE."""

    batch: int
    apart_us: float
    fused_us: float
    repeats: int
    apart_differing: int
    fused_differing: int
    """How many repeats of one input gave other bits than the first run."""


class Failure(Struct, frozen=True):
    config: dict[str, Any]
    reason: str


class Installation(Struct, frozen=True):
    variable: str
    folder: str
    files: tuple[str, ...]
    backups: tuple[str, ...] = ()
    copied: int = 0
    """Files copied beside them, because the variable would hide the folder that held them."""
    checked_by: Literal["rehearsal", "look-up"] = "rehearsal"
    loads: bool = False
    """Whether that check showed the engine picking these entries."""


class Memory(Struct, frozen=True):
    """In bytes."""

    peak: int
    weights: int
    activations: int


class Tuning(Struct, frozen=True, kw_only=True):
    """The result of `whyoff tune`."""

    schema: Literal[1] = 1
    engine: str | None = None
    version: str | None = None
    gpu: str | None = None
    triton: str | None = None
    shape: Shape | None = None
    replayed: bool = False
    record: str
    """The sweep that was written, or replayed."""
    tried: int
    seconds: float
    configs: dict[int, dict[str, Any]]
    down_configs: dict[int, dict[str, Any]] | UnsetType = UNSET
    timings: tuple[Timing, ...]
    sum_fusion: tuple[SumFusion, ...] = ()
    failures: tuple[Failure, ...] = ()
    memory: Memory | None = None
    installed: Installation | None = None
    notes: tuple[str, ...] = ()


class Repair(Struct, frozen=True):
    batch: int
    file: Literal["up", "down"]
    problem: str
    before: dict[str, Any]
    after: dict[str, Any] | None
    """None if the entry was dropped."""


class Borrowing(Struct, frozen=True, kw_only=True):
    """The result of `whyoff borrow`."""

    schema: Literal[1] = 1
    engine: str
    version: str
    gpu: str
    shape: Shape
    file: str
    donor: str | None = None
    loaded: str | None = None
    """The sound file that the engine loads already, in which case nothing is written."""
    reason: str
    """Why that donor, or why none."""
    measured: bool = False
    configs: dict[int, dict[str, Any]] = {}
    down_configs: dict[int, dict[str, Any]] | UnsetType = UNSET
    repairs: tuple[Repair, ...] = ()
    timings: tuple[Timing, ...] = ()
    installed: Installation | None = None
    notes: tuple[str, ...] = ()
