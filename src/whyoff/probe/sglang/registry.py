"""SGLang imports every model that it has before it builds one. Here it imports those that it asks for."""

import functools
import pathlib
import pkgutil
from collections.abc import Iterator, MutableMapping
from types import ModuleType
from typing import Any

_PACKAGE = "sglang.srt.models"
_wanted: set[str] = set()


class _Models(MutableMapping[str, Any]):
    def __init__(self, registry: ModuleType) -> None:
        self.load = registry.import_model_classes.__wrapped__
        self.known: dict[str, Any] = dict(registry.ModelRegistry.models)
        self.folder = pathlib.Path(str(registry.__file__)).parent
        self.asked: set[str] = set()

    @functools.cached_property
    def sources(self) -> dict[str, bytes]:
        return {f"{_PACKAGE}.{file.stem}": file.read_bytes() for file in self.folder.glob("*.py")}

    def __getitem__(self, architecture: str) -> Any:
        if architecture not in self.known and architecture not in self.asked:
            self.asked.add(architecture)
            entries = {
                name
                for name, text in self.sources.items()
                if architecture.encode() in text.partition(b"\nEntryClass")[2]
            }
            _wanted.update(
                entries or {name for name, text in self.sources.items() if f"class {architecture}".encode() in text}
            )
            # Strict, because otherwise an import that fails here reads as "the engine does not support this model".
            self.known = self.load(_PACKAGE, strict=True) | self.known
        return self.known[architecture]

    def __setitem__(self, architecture: str, model: Any) -> None:
        self.known[architecture] = model

    def __delitem__(self, architecture: str) -> None:
        del self.known[architecture]

    def __iter__(self) -> Iterator[str]:
        return iter(self.known)

    def __len__(self) -> int:
        return len(self.known)


def make_lazy(registry: ModuleType) -> None:
    registry.ModelRegistry.models = _Models(registry)


def narrow_listing() -> None:
    real = pkgutil.iter_modules

    def iter_modules(path: Any = None, prefix: str = "") -> list[pkgutil.ModuleInfo]:
        return [each for each in real(path, prefix) if prefix != f"{_PACKAGE}." or each.name in _wanted]

    vars(pkgutil)["iter_modules"] = iter_modules
