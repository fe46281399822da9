"""A model's own code runs only with the user's consent, whatever the launch or the model's config says."""

import importlib
from typing import Any, NoReturn


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise PermissionError("whyoff blocks a model's own code unless it is given --trust-remote-code")


def block() -> None:
    """transformers loads such code through this one function, from a folder or from another repository."""
    vars(importlib.import_module("transformers.dynamic_module_utils"))["get_cached_module_file"] = _refuse
