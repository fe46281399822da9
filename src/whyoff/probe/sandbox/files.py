"""A launch may name folders for logs, dumps and caches. What the engine writes there lands in the scratch folder."""

import builtins
import io
import os
from typing import Any


def confine(*allowed: str) -> None:
    real_open, real_mkdir, real_os_open = io.open, os.mkdir, os.open
    writable = (*(os.path.join(path, "") for path in allowed), os.devnull)

    def moved(path: Any) -> Any:
        if isinstance(path, int) or os.path.join(whole := os.path.abspath(os.fsdecode(path)), "").startswith(writable):
            return path
        inside = os.path.join(allowed[0], "elsewhere", whole.lstrip("/"))
        os.makedirs(os.path.dirname(inside), exist_ok=True)
        return inside

    def open_file(file: Any, mode: str = "r", *rest: Any, **options: Any) -> Any:
        return real_open(moved(file) if set(mode) & set("wax+") else file, mode, *rest, **options)

    def open_descriptor(path: Any, flags: int, *rest: Any, **options: Any) -> int:
        writes = flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
        return real_os_open(moved(path) if writes else path, flags, *rest, **options)

    def make_folder(path: Any, *rest: Any, **options: Any) -> None:
        if (target := moved(path)) is path or os.path.exists(path):
            real_mkdir(path, *rest, **options)
        else:
            os.makedirs(target, exist_ok=True)

    def guarded(change: Any) -> Any:
        return lambda *paths, **options: change(*(paths if options.get("dir_fd") else map(moved, paths)), **options)

    vars(builtins)["open"] = vars(io)["open"] = open_file
    vars(os).update(open=open_descriptor, mkdir=make_folder)
    vars(os).update({name: guarded(getattr(os, name)) for name in ("remove", "unlink", "rmdir", "rename", "replace")})
