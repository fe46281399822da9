"""A CUDA tensor is a meta tensor that says it is on the card: it has a shape and a type, and no values."""

import importlib
import math
import sys
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..provenance import trace
from .stand_in import StandIn, note_kernel

_META, _CARD = torch.device("meta"), torch.device("cuda", 0)
_Tensor = torch.Tensor
LARGEST_ALLOCATION = 1 << 27
"""Elements or bytes of host memory that a rehearsal really allocates at once."""
_CONTENT = "the contents of a GPU tensor"


def _on_meta(value: Any) -> Any:
    is_card = (
        value.type == "cuda" if isinstance(value, torch.device) else isinstance(value, str) and value[:4] == "cuda"
    )
    return _META if is_card else value


def _from_torch() -> bool:
    """torch's own Python code, such as its shape functions, needs to see the meta device as it is."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name in ("__torch_function__", "handle_torch_function"):
        frame = frame.f_back
    return bool(frame.f_globals.get("__name__", "").startswith("torch."))


def _host_copy(tensor: Any) -> Any:
    trace.doubt(_CONTENT, "what they are")
    return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")


def _moved(tensor: Any, *arguments: Any, **options: Any) -> Any:
    arguments = tuple(_META if type(each) is int else _on_meta(each) for each in arguments)
    if tensor.is_meta and "cpu" in (
        str(each) for each in (*arguments[:1], options.get("device")) if not torch.is_tensor(each)
    ):
        tensor = _host_copy(tensor)
    return _Tensor.to(tensor, *arguments, **options)


def _unknown(tensor: Any, *_: Any, **__: Any) -> Any:
    return StandIn(_CONTENT, is_result=True)


def _kernel(function: Any) -> Any:
    def run(*arguments: Any, **options: Any) -> Any:
        note_kernel(f"torch.{function.__name__}", options)
        return function(*arguments, **options)

    return run


def _elements(arguments: Any) -> int:
    size = arguments[0] if arguments and isinstance(arguments[0], (tuple, list)) else arguments
    return math.prod(each for each in size if type(each) is int)


def _replace_data(tensor: Any, data: Any) -> None:
    """A weight that is offloaded to the host stays where it is."""
    if getattr(data, "is_meta", None) is tensor.is_meta:
        tensor.data = data


def _sized_by_stand_ins(factory: Any) -> Any:
    """torch rejects a stand-in as a size before any hook of ours sees the call."""

    def make(*size: Any, **options: Any) -> Any:
        unknown = _stand_in_among(size)
        return factory(*size, **options) if unknown is None else StandIn(unknown._name, is_result=True)

    return make


def _unfilled(tensor: Any, *_: Any, **__: Any) -> Any:
    return tensor


def _stand_in_among(data: Any) -> StandIn | None:
    if isinstance(data, (tuple, list)):
        return next((found for each in data[:64] if (found := _stand_in_among(each)) is not None), None)
    return data if isinstance(data, StandIn) else None


def _from_values(data: Any, *arguments: Any, **options: Any) -> Any:
    unknown = _stand_in_among(data)
    return torch.tensor(data, *arguments, **options) if unknown is None else StandIn(unknown._name, is_result=True)


_FACTORIES = {torch.empty, torch.zeros, torch.ones}
_COPIES = {_Tensor.copy_, _Tensor.__setitem__}
_FOR_ANY = {
    _Tensor.data.__set__: _replace_data,
    torch.tensor: _from_values,
    _Tensor.to: _moved,
    _Tensor.cuda: lambda tensor, *_, **__: tensor.to(_META),
    _Tensor.pin_memory: _unfilled,
}
_FOR_META: dict[Any, Any] = {
    _Tensor.device.__get__: lambda _: _META if _from_torch() else _CARD,
    _Tensor.is_cuda.__get__: lambda _: not _from_torch(),
    _Tensor.is_meta.__get__: lambda _: _from_torch(),
    _Tensor.get_device: lambda _: 0,
    _Tensor.cpu: _host_copy,
    # Only a host buffer that was too large to allocate is asked for this. NumPy's zeros take no memory until written.
    _Tensor.numpy: lambda tensor: sys.modules["numpy"].zeros(tensor.shape, str(tensor.dtype).removeprefix("torch.")),
    _Tensor.tolist: lambda tensor: _host_copy(tensor).tolist(),
    _Tensor.__bool__: lambda tensor: bool(_unknown(tensor)),
    _Tensor.__int__: lambda tensor: int(_unknown(tensor)),
    _Tensor.__index__: lambda tensor: int(_unknown(tensor)),
    _Tensor.__float__: lambda tensor: float(_unknown(tensor)),
    **dict.fromkeys((_Tensor.item, torch.equal, torch.allclose), _unknown),
    # Filling has no effect on a shape, and several of these run as slow Python on the meta device.
    **dict.fromkeys(
        (_Tensor.copy_, _Tensor.fill_, _Tensor.zero_, _Tensor.__setitem__, _Tensor.record_stream), _unfilled
    ),
    **dict.fromkeys((_Tensor.uniform_, _Tensor.normal_), _unfilled),
    **{each: _kernel(each) for each in (torch.nn.functional.linear, torch.mm, torch.matmul, torch._scaled_mm)},
}


class _CardIsMeta(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if options:
            options.pop("pin_memory", None)
            if (device := options.get("device")) is not None:
                options["device"] = _META if type(device) is int else _on_meta(device)
        else:
            options = {}
        if function in _FACTORIES and options.get("device") is not _META and _elements(arguments) > LARGEST_ALLOCATION:
            options["device"] = _META
        if function in _FOR_META and isinstance(arguments[0], _Tensor) and arguments[0].is_meta:
            function = _FOR_META[function]
        elif function in _COPIES and getattr(arguments[-1], "is_meta", False) is True:
            function = _unfilled
        elif function in _FOR_ANY:
            function = _FOR_ANY[function]
        return function(*arguments, **options)


def _keeping_shapes(assign: Any) -> Any:
    def keeping(module: Any, name: str, param: Any) -> None:
        """A weight that a GPU kernel would have rearranged stays as it was."""
        if not (isinstance(param, StandIn) and name in vars(module).get("_parameters", ())):
            assign(module, name, param)

    return keeping


def install() -> None:
    for name in ("__setattr__", "register_parameter"):
        setattr(torch.nn.Module, name, _keeping_shapes(getattr(torch.nn.Module, name)))
    importlib.import_module("torch.utils._device")._device_constructors()  # it caches the real factories
    vars(torch).update({factory.__name__: _sized_by_stand_ins(factory) for factory in _FACTORIES})
    _CardIsMeta().__enter__()
