"""whyoff's own code and the small libraries that it needs, packed for a host's Python."""

import functools
import importlib.util
import io
import sys
import sysconfig
import tarfile
import threading
from pathlib import Path

from packaging.version import Version

from whyoff import cache
from whyoff.errors import HostError, InputError
from whyoff.hosts.greeting import Interpreter

_PURE = ("whyoff", "packaging", "pynvml", "tomli", "yaml")
"""Each runs without its compiled part, if it has one."""
_OLDEST_MSGSPEC = Version("0.19")
_packing = threading.Lock()


def _place(module: str) -> Path:
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    return Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


def _msgspec_for(python: Interpreter) -> Path:
    """It is compiled, so another Python or processor needs another wheel."""
    if python.extension_suffix == sysconfig.get_config_var("EXT_SUFFIX"):
        return _place("msgspec")
    from whyoff.engines.installer import Installer

    processor = {"arm64": "aarch64"}.get(python.processor, python.processor)
    system = "unknown-linux-musl" if "musl" in python.extension_suffix else "manylinux_2_28"
    platform = f"{processor}-{'apple-darwin' if python.system == 'darwin' else system}"
    options = ["--no-deps", "--no-build", f"--python-platform={platform}", f"--python-version={python.version}"]
    try:
        folder = cache.built(
            "libraries",
            f"msgspec-{cache.digest(options)}",
            lambda target: Installer().install([f"msgspec>={_OLDEST_MSGSPEC}"], sys.executable, target, *options),
        )
    except InputError as error:
        raise HostError(
            "no-python",
            f"its Python {python.version} needs a wheel of msgspec, which cannot be fetched. The engine's own "
            f"interpreter has it; name that with --python. {error}",
        ) from error
    return folder / "msgspec"


@functools.cache
def _packed(python: Interpreter) -> bytes:
    places = [_place(module) for module in _PURE]
    compiled = [] if Version(python.msgspec) >= _OLDEST_MSGSPEC else [_msgspec_for(python)]
    bytecode = f".cpython-{python.version.replace('.', '')}.pyc"  # it saves the host most of its start-up
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1, dereference=True) as archive:
        for place in (*places, *compiled):
            for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
                name = file.relative_to(place.parent)
                useless = file.suffix in (".so", ".pyi") and place in places
                useless |= file.suffix == ".pyc" and not file.name.endswith(bytecode)
                if file.is_file() and not useless and name.parts[:2] != ("whyoff", "cli"):
                    archive.add(file, str(name))
    return b"%012d" % packed.tell() + packed.getvalue()


def packed(python: Interpreter) -> bytes:
    with _packing:
        return _packed(python)
