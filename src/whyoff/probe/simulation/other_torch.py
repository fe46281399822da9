"""The engine is told of the torch that it pins, and may import private names that the torch here lacks."""

import builtins
import sys
from types import ModuleType
from typing import Any

from ..provenance import trace
from .stand_in import StandIn


def stand_in_for_what_is_missing() -> None:
    real = builtins.__import__

    def importing(name: str, scope: Any = None, _: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if not (fromlist and name.startswith("torch._") and (scope or {}).get("__file__") in trace.traced_files):
            return real(name, scope, None, fromlist, level)
        try:
            module = real(name, scope, None, fromlist)
        except ModuleNotFoundError:
            module = sys.modules[name] = ModuleType(name)
        vars(module).update({each: StandIn(f"{name}.{each}") for each in fromlist if not hasattr(module, each)})
        return module

    vars(builtins)["__import__"] = importing
