"""What `tune` is asked for, and the engine and layer that this comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from whyoff.engines import sources
from whyoff.errors import InputError
from whyoff.findings.kernel_config import Shape
from whyoff.kernels import engine_code, shapes
from whyoff.kernels.engine_code import EngineCode
from whyoff.kernels.target import Rehearsed, for_rehearsal
from whyoff.kernels.tile import BATCHES
from whyoff.rehearsal.scene import Options


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """The options of `tune` alone. They mean what the command line's options of the same name do."""

    launch: Sequence[str] = ()
    shape: str | None = None
    model: str | None = None
    tp_size: int = 1
    ep_size: int = 1
    expert_parallel: bool = False
    dtype: str | None = None
    batches: Sequence[int] = BATCHES
    budget: float | None = None
    out: str | None = None


def _launches(engine: str, wishes: Wishes) -> list[list[str]]:
    """Launches that serve the model as an engine's tuner would take it: on Triton, where a flag asks for that."""
    model, ranks = str(wishes.model), max(wishes.tp_size, wishes.ep_size)
    expert_ranks = ranks if wishes.expert_parallel else wishes.ep_size
    if engine != "vllm":
        plain = ["sglang", "serve", "--model-path", model, "--tp-size", str(ranks), "--ep-size", str(expert_ranks)]
    elif expert_ranks in (1, ranks):
        plain = ["vllm", "serve", model, "--tensor-parallel-size", str(ranks)]
        plain += ["--enable-expert-parallel"] * (expert_ranks > 1)
    else:
        raise InputError(
            f"vLLM spreads experts over all {ranks} ranks or none. Give --ep-size {ranks}, or leave it out."
        )
    backend = "--moe-backend" if engine == "vllm" else "--moe-runner-backend"
    return [[*plain, backend, "triton"], plain, [*plain, "--quantization", "moe_wna16"]]


def _on_triton(launches: list[list[str]], options: Options) -> Rehearsed:
    """The first that reads a tuned file, or else the first that starts, which can say why it reads none."""
    tried = []
    for launch in launches:
        tried.append(Rehearsed(launch, options))
        if tried[-1].layers():
            return tried[-1]
    return next((each for each in tried if each.result.launch.status == "accepted"), tried[1])


def subject_of(wishes: Wishes, options: Options, python: str) -> tuple[EngineCode, Shape, Rehearsed | None]:
    """The engine, the layer, and the launch if there is one."""
    # The rehearsed host may have more cards than this one.
    ranks = max(8, wishes.tp_size, wishes.ep_size)
    rehearsing = replace(for_rehearsal(options, python), gpu=None, gpus=options.gpus or ranks)
    if wishes.launch:
        rehearsed = Rehearsed(wishes.launch, rehearsing)
        return rehearsed.engine(), rehearsed.target().shape, rehearsed
    source = sources.find(options.engine, rehearsing.python, options.progress)
    engine = engine_code.locate(source.name, source.version, source.root)
    if wishes.shape:
        return engine, shapes.parse(wishes.shape, wishes.dtype), None
    shape = _on_triton(_launches(engine.name, wishes), rehearsing).target().shape
    return engine, shapes.typed(shape, wishes.dtype or "auto"), None
