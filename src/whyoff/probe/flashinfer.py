"""Whether FlashInfer has a bundled tuning file for the card, and whether it would read it. Its own code says."""

import ast
import os
from types import SimpleNamespace
from typing import Any

import torch

from .provenance.node import relative
from .provenance.rewrite import last_name
from .provenance.source import source, text
from .simulation import packages


def bundled_tuning_file() -> dict[str, Any] | None:
    """Runs just the function that names the file and the condition around its loader; the module needs a GPU."""
    library = packages.libraries.get("flashinfer")
    paths = (
        [library.path(name) for name in ("flashinfer.autotuner.autotuner", "flashinfer.autotuner")] if library else []
    )
    if not (path := next(filter(None, paths), None)):
        return None
    tree = source(path).tree
    constants = [each for each in tree.body if isinstance(each, ast.Assign) and isinstance(each.value, ast.Constant)]
    naming = [each for each in tree.body if isinstance(each, ast.FunctionDef) and each.name == "get_config_path"]
    guards = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.If)
        and any(
            isinstance(each, ast.Call) and last_name(each.func) == "load_from_file" for each in ast.walk(node.body[0])
        )
    ]
    names: dict[str, Any] = {"os": os, "torch": torch, "__file__": path, "self": SimpleNamespace(is_tuning_mode=False)}
    try:
        exec(compile(ast.Module([*constants, *naming], []), "<flashinfer>", "exec"), names)
        file = (
            os.path.join(os.path.dirname(library.path("flashinfer")), *names["get_config_path"](True).split(".")[1:])
            + ".py"
        )  # type: ignore[union-attr, arg-type]
        read = bool(eval(compile(ast.Expression(guards[-1].test), "<flashinfer>", "eval"), names))
    except Exception:
        return None  # this release finds its tuning results in another way
    found, place = os.path.exists(file), f"{relative(path)}:{guards[-1].lineno}"
    has = "bundles a tuning file" if found else "bundles no tuning file"
    if read:
        note = f"FlashInfer {has} for this card, and this launch tells it to read one ({place})."
    else:
        note = f"FlashInfer {has} for this card. That is not the cause: it reads one only if {text(guards[-1].test)} ({place})."
    entry = {
        "file": os.path.basename(file),
        "found": found,
        "path": relative(file),
        "read": read,
        "optional": True,
        "note": note,
    }
    return entry | {"feature": "kernel-autotune"}
