"""Replaces the parts of SGLang that need weights, a tokenizer, other processes or a compiler.

Each part is found by its name in whichever module defines it, since the modules move between releases.
"""

import functools
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..provenance import trace
from ..simulation.stand_in import StandIn, kernels, note_kernel
from ..start_up import ACROSS_RANKS, StartedUp, definitions_of, nothing, progress, remembered, tolerant
from . import registry


class _Built(BaseException):
    """Carries the model out of the loader before it looks for weights."""


_ORCHESTRATORS = ("Scheduler", "TpModelWorker", "ModelRunner", "BaseRunner")
_STEP = re.compile(
    r"_?(maybe_|pre_)?(init|initialize|alloc|prewarm|prepare|finalize|configure|check)_\w+|_?(kernel_)?warmup"
)
_ESSENTIAL = re.compile(r"\w*(model_worker|model_runner|model_config|torch_distributed)")
_SKIPPED_STEP = re.compile(r"\w*(watch_?dog|cublas|flashinfer_autotune|prewarm|warmup_vision|precompile)\w*")
_GRAPH_RUNNERS = {"decode": r"(Decode)?CudaGraphRunner", "prefill": r"(Piecewise|Breakable|Prefill)CudaGraphRunner"}
_DO_NOTHING = re.compile(
    r"kill_itself_when_parent_died|set_gpu_proc_affinity|get_numa_node_if_available|set_random_seed|load_plugins"
    r"|process_tracing_init|trace_set_thread_info|import_processors|maybe_flashinfer_autotune_\w+|prewarm_\w+|reserve_rope_cache_for_long_sequences"
    r"|_maybe_compile_deep_gemm_one_type_all|(maybe_)?init_(shared_)?mooncake_transfer_engine"
)
_STOOD_IN = re.compile(
    r"get_tokenizer|get_processor|get_mm_processor|get_zmq_socket|MessageQueue|load_rust_extension|SymmetricMemoryContext"
    r"|CudaRTLibrary|NCCLLibrary|PyNcclCommunicator|compute_initial_expert_location_metadata|make_cpp_args"
)


def _until_the_cache(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def run(self: Any, *arguments: Any, **options: Any) -> Any:
        if "tree_cache" in vars(self):
            raise StartedUp
        return tolerant(step)(self, *arguments, **options)

    return run


def _without_draft(scheduler: Any) -> None:
    scheduler.draft_worker = None


def _orchestrator(owner: Any) -> None:
    for name, member in list(vars(owner).items()):
        if not callable(member) or isinstance(member, (staticmethod, type)) or "should" in name:
            continue
        if "init_draft_worker" in name:
            setattr(owner, name, _without_draft)
        elif _SKIPPED_STEP.fullmatch(name):
            setattr(owner, name, nothing)
        elif _STEP.fullmatch(name) and not _ESSENTIAL.fullmatch(name):
            setattr(owner, name, _until_the_cache(member))
    owner.__init__ = remembered(owner.__name__, owner.__init__)


def _graph_runner(phase: str, owner: Any) -> None:
    def start(*_: Any, **__: Any) -> None:
        progress.graphs.setdefault(phase, trace.current())

    owner.__init__, owner.__getattr__ = start, lambda _, name: StandIn(f"{phase} graphs' {name}", is_result=True)


def _describe_cache(_: Any, **options: Any) -> None:
    """The prefix cache is the last thing that start-up decides. Building it can take all of a host's memory."""
    note_kernel("the prefix cache", options)
    progress.cache = kernels[-1]
    raise StartedUp


def _loader(module: Any) -> None:
    """Whatever the launch's load format, build the model as the default loader does and stop there."""
    build = module._initialize_model

    def initialize_model(*arguments: Any, **options: Any) -> None:
        raise _Built(build(*arguments, **options))

    class Loader(module.DefaultModelLoader):  # type: ignore[misc]
        def load_model(self, **options: Any) -> Any:
            try:
                return super().load_model(**options)
            except _Built as built:
                return progress.objects.setdefault("model", built.args[0].eval())

    def get_model_loader(load_config: Any, *_: Any, **__: Any) -> Any:
        load_config.model_loader_extra_config = {}
        return Loader(load_config)

    module._initialize_model, module.get_model_loader = initialize_model, get_model_loader


def _load_jit(*arguments: Any, **_: Any) -> StandIn:
    return StandIn(f"sglang.jit.{arguments[0] if arguments else 'kernel'}")


_REPLACED = {
    **ACROSS_RANKS,
    "load_jit": _load_jit,
    "_preflight_check_workspace_memory": lambda *_, **__: True,
    "broadcast_pyobj": lambda data, *_, **__: data,
}


def apply(module: ModuleType) -> None:
    names = vars(module)
    for name, member in definitions_of(module):
        if name in _REPLACED:
            names[name] = _REPLACED[name]
        elif _DO_NOTHING.fullmatch(name):
            names[name] = nothing
        elif _STOOD_IN.fullmatch(name):
            names[name] = StandIn(name)
        elif name in _ORCHESTRATORS and ".srt." in module.__name__:
            _orchestrator(member)
        elif name == "DefaultModelLoader":
            _loader(module)
        elif name == "CacheInitParams":
            member.__init__ = _describe_cache
        elif name == "import_model_classes":
            registry.make_lazy(module)
        for phase, pattern in _GRAPH_RUNNERS.items() if name.endswith("GraphRunner") else ():
            if re.fullmatch(pattern, name):
                _graph_runner(phase, member)
