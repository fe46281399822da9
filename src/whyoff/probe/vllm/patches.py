"""Replaces the parts of vLLM that need weights, a tokenizer, other processes or a compiler.

Each part is found by its name in whichever module defines it, since the modules move between releases.
"""

import contextlib
import functools
import re
from types import ModuleType
from typing import Any

import torch

from ..provenance import trace
from ..simulation.stand_in import StandIn
from ..start_up import ACROSS_RANKS, StartedUp, definitions_of, nothing, progress, remembered, tolerant
from . import exchange

_DO_NOTHING = re.compile(
    r"load_general_plugins|set_random_seed|freeze_gc_heap|process_weights_after_loading|finalize_layerwise_processing"
    r"|prepare_communication_buffer_for_model|get_compressed_\w*map\w*|vmm_unavailable_reason"
    r"|\w+_cache_from_config|measure_encoder_output_widths|warn_if_flashinfer_kernels_missing|log_layer_backends"
    r"|ensure_(kv|ec)_transfer_initialized|set_torch_threads_for_runtime|maybe_init_localized_resources"
)
_STOOD_IN = re.compile(
    r"MessageQueue|CudaRTLibrary|NCCLLibrary|PyNcclCommunicator|(cached_)?get_tokenizer|ExtensibleKVCache|MultiModalBudget"
    r"|(cached_)?(get_)?((image_|video_)processor|feature_extractor)(_from_config)?|(cached_)?get_processor"
    r"|cached_processor_from_config"
)
_NEVER_GPTQ = re.compile(r"visual|vision|audio|projector|[._]gate$")
_SKIPPED_METHODS = re.compile(
    r"get_compressed_\w*map\w*|shutdown|dump_patterns|warmup|initialize_token_ids|maybe_untie_word_embeddings"
    r"|_dummy_run|_?maybe_start_async_loop"
)
_ALLOCATOR_SCOPES = re.compile(r"_scoped_allocator\w*|_maybe_get_memory_pool_context")
_END = re.compile(r"init_kv_cache|initialize_kv_cache_tensors")
"""The first step after the last decision about graphs. It allocates the KV cache."""


def _end(*_: Any, **__: Any) -> None:
    progress.objects["graphs settled"] = True
    raise StartedUp


class ModelUnloadable(BaseException):
    """Not an Exception, because the registry would swallow that and then call the model unsupported."""


def _strictly(load: Any) -> Any:
    @functools.wraps(load)
    def run(self: Any) -> Any:
        try:
            return load(self)
        except Exception as error:
            raise ModelUnloadable(f"importing the model failed with {type(error).__name__}: {error}") from error

    return run


def _registry(module: Any) -> None:
    lazy = module._LazyRegisteredModel
    lazy.load_model_cls = _strictly(lazy.load_model_cls)
    lazy.inspect_model_cls = lambda self: module._ModelInfo.from_model_cls(self.load_model_cls())


def _loader(module: Any) -> None:
    """Whatever the launch's load format, build the model as the default loader does, and give it no weights."""

    class Loader(module.DefaultModelLoader):  # type: ignore[misc]
        load_weights = nothing

        def load_model(self, *arguments: Any, **options: Any) -> Any:
            model = super().load_model(*arguments, **options)
            progress.objects.setdefault("model", model)
            return model

    def get_model_loader(load_config: Any) -> Any:
        load_config.model_loader_extra_config = {}
        return Loader(load_config)

    module.get_model_loader = get_model_loader


def _profiled(worker: Any) -> int:
    """Memory for any KV cache. The block size is final here; later it becomes the smallest of all cache groups."""
    progress.objects["block size"] = worker.cache_config.block_size
    return 1 << 40


def _worker(owner: Any) -> None:
    owner.__init__ = remembered("Worker", owner.__init__)
    owner.determine_available_memory = _profiled
    for name in filter(_ALLOCATOR_SCOPES.fullmatch, list(vars(owner))):
        setattr(owner, name, lambda *_, **__: contextlib.nullcontext())
    owner.compile_or_warm_up_model = _end


def _warm_up(module: Any) -> None:
    """Of all that `kernel_warmup` calls, only whether it starts the autotuner is of interest."""

    def autotune(*_: Any, **__: Any) -> None:
        if call := trace.current():
            progress.objects["autotuner"] = call, call.frame.f_lineno
        raise StartedUp

    names = vars(module)
    names.update({name: nothing for name in names if "warmup" in name.lower() and name != "kernel_warmup"})
    names["flashinfer_autotune"] = autotune


def _weight_attributes(module: Any) -> None:
    """It asserts that a weight has none of them yet, and one that a GPU kernel has rearranged has every attribute."""
    real = module.set_weight_attrs
    module.set_weight_attrs = lambda weight, *rest, **named: isinstance(weight, StandIn) or real(weight, *rest, **named)


def _gptq_layers(module: Any) -> None:
    """vLLM reads from the weights which layers are quantized. Without any it would build none as such."""
    real = module.is_layer_gptq_quantized

    def is_quantized(prefix: str, quantized_layers: list[str], *rest: Any, **named: Any) -> Any:
        if quantized_layers:
            return real(prefix, quantized_layers, *rest, **named)
        progress.assumed["model"] = "With no weights at hand, all layers but routers and encoders count as quantized."
        return not _NEVER_GPTQ.search(prefix)

    module.is_layer_gptq_quantized = is_quantized


_REPLACED = {
    **ACROSS_RANKS,
    "get_open_ports_list": lambda count=5: list(range(29500, 29500 + count)),
    "granule_size": lambda *_: 2 << 20,
    "_node_count": lambda _: progress.nodes,
    "has_nvidia_artifactory": lambda: trace.note("host", "FlashInfer's prebuilt kernels", "within reach") and True,
    "cuda_get_device_properties": lambda device, names, **_: tuple(
        getattr(torch.cuda.get_device_properties(device), name) for name in names
    ),
    "enable_fake_mode": lambda function: function,
}
_BY_MODULE = {
    "_LazyRegisteredModel": _registry,
    "get_model_loader": _loader,
    "kernel_warmup": _warm_up,
    "is_layer_gptq_quantized": _gptq_layers,
    "set_weight_attrs": _weight_attributes,
}


def _methods(name: str, owner: Any) -> None:
    for method in [each for each in vars(owner) if _SKIPPED_METHODS.fullmatch(each)]:
        setattr(owner, method, nothing)
    for method in filter(_END.fullmatch, list(vars(owner))):
        setattr(owner, method, _end)
    if "load_lora_model" in vars(owner):  # its wrappers need prepared weights; the kernels are chosen by now
        owner.load_lora_model = lambda _, model, *__, **___: model
    if name == "Worker" and "gpu_worker" in owner.__module__:
        _worker(owner)
    elif name == "GPUModelRunner":
        owner.__init__ = remembered("ModelRunner", owner.__init__)
    elif re.search(r"\.compilation\..*Pattern$|JitWarmupRegistry$", f"{owner.__module__}.{name}"):
        owner.register = nothing
    elif name == "EplbState":  # it moves experts between ranks, by the values of tensors
        owner.add_model = owner.start_async_loop = nothing
    elif name == "FusedInputNorm":  # its figures come from the image processor
        owner.from_model_config = lambda *_, **__: torch.nn.Identity()
    elif owner.__module__.endswith(".modular_kernel") and {"_prepare", "_finalize"} <= set(vars(owner)):
        exchange.leave_out(owner)
    elif name == "AttentionGroup":
        owner.create_metadata_builders = tolerant(owner.create_metadata_builders)


def apply(module: ModuleType) -> None:
    names = vars(module)
    for name, member in definitions_of(module):
        if name in _REPLACED:
            names[name] = _REPLACED[name]
        elif name in _BY_MODULE:
            _BY_MODULE[name](module)
        elif _DO_NOTHING.fullmatch(name):
            names[name] = nothing
        elif _STOOD_IN.fullmatch(name):
            names[name] = StandIn(name)
        elif _END.fullmatch(name):
            names[name] = _end
        elif isinstance(member, type):
            _methods(name, member)
