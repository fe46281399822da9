"""Runs uv under the user's own uv and pip settings."""

import configparser
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from whyoff.errors import InputError
from whyoff.probe.secrets import mask_text

# Engines publish Linux wheels only. Their compiled parts are never loaded, so any host can unpack one.
SERVING_PLATFORM = f"{'aarch64' if platform.machine() in ('aarch64', 'arm64') else 'x86_64'}-manylinux_2_39"

_FROM_PIP = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
_UNREACHABLE = re.compile(r"Failed to fetch|Failed to download|dns error|error sending request|network was disabled")


class InstallerError(InputError):
    """uv failed. The message holds its words."""

    def __init__(self, said: str) -> None:
        self.unreachable = bool(_UNREACHABLE.search(said))
        advice = "The package index cannot be reached. Check the network, or name a mirror in PIP_INDEX_URL. uv says: "
        super().__init__(advice * self.unreachable + said[:700])


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def pip_settings() -> dict[str, str]:
    """pip's settings for `pip install`, from its files in its order of precedence and then its variables."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    system = [Path(place, "pip", "pip.conf") for place in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
    user = [] if os.path.exists(chosen) else [Path.home() / ".pip/pip.conf", _config_home() / "pip/pip.conf"]
    files = [] if chosen == os.devnull else [*system, "/etc/pip.conf", *user, Path(sys.prefix, "pip.conf"), chosen]
    parser = configparser.RawConfigParser()
    try:
        parser.read(map(str, files), encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise InputError(f"Cannot read pip's settings: {mask_text(str(error))}") from error
    pairs = [pair for section in ("global", "install") if parser.has_section(section) for pair in parser.items(section)]
    pairs += [(name[4:].lower(), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.replace("_", "-"): " ".join(value.split()) for name, value in pairs if value.strip()}


def _uv_names_an_index() -> bool:
    if any(os.environ.get(name) for name in ("UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_OFFLINE")):
        return True
    files = [Path(os.environ.get("UV_CONFIG_FILE", "uv.toml")), _config_home() / "uv/uv.toml", Path("/etc/uv/uv.toml")]
    pattern = re.compile(rb"^\s*(index-url\s*=|(default|no-index|offline)\s*=\s*true)", re.MULTILINE)
    return any(file.is_file() and pattern.search(file.read_bytes()) for file in files)


class Installer:
    refusal: str | None = None
    """Why nothing may be fetched in this process."""

    def __init__(self) -> None:
        if self.refusal:
            raise InputError(self.refusal)
        pip = pip_settings()
        uv_decides = _uv_names_an_index()
        if uv_decides:
            pip.pop("index-url", None)
        self.variables = {uv_name: pip[name] for name, uv_name in _FROM_PIP.items() if name in pip} | dict(os.environ)
        self.options = [f"--find-links={place}" for place in pip.get("find-links", "").split() if _exists(place)]
        if "extra-index-url" in pip:  # pip picks the best version over all indexes; uv stops at the first
            self.variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
        no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
        self.options += ["--no-index"] if no_index else []
        self.uses_a_mirror = uv_decides or no_index or "index-url" in pip

    def _run(self, words: Sequence[str], given: str = "", **variables: str) -> str:
        from uv import find_uv_bin

        done = subprocess.run(
            [find_uv_bin(), "--color=never", "--no-python-downloads", *words],
            input=given,
            capture_output=True,
            text=True,
            env=self.variables | variables,
        )
        if done.returncode:
            lines = [line.strip(" ×╰─▶│├") for line in done.stderr.splitlines()]
            said = mask_text(" ".join(line for line in lines if line and not line.startswith("Using ")))
            raise InstallerError(said)
        return done.stdout

    def resolve(self, requirements: Sequence[str], python: str, *options: str, retry: bool = True) -> dict[str, str]:
        """The version of each distribution that the requirements come to. Only metadata is fetched."""
        words = ["pip", "compile", "-", "--no-header", "--no-annotate", f"--python={python}"]
        once = {} if retry else {"UV_HTTP_RETRIES": "0", "UV_HTTP_TIMEOUT": "15"}
        pins = self._run([*words, *dict.fromkeys([*self.options, *options])], "\n".join(requirements), **once)
        return dict(re.findall(r"^([\w.-]+)==([^\s;]+)", pins, re.MULTILINE))

    def published(self, requirement: str, python: str, *options: str) -> str | None:
        """When a release was uploaded, if the index tells."""
        words = ["pip", "compile", "-", "--no-deps", "--format=pylock.toml", f"--python={python}"]
        lock = self._run([*words, *dict.fromkeys([*self.options, *options])], requirement)
        return max(re.findall(r"upload-time = ([\w:.-]+)", lock), default=None)

    def install(self, requirements: Sequence[str], python: str, target: Path, *options: str) -> None:
        words = ["pip", "install", f"--python={python}", f"--target={target}"]
        self._run([*words, *dict.fromkeys([*self.options, *options]), "--", *requirements])

    def interpreters(self) -> dict[str, str]:
        """One CPython of each minor version on this machine, by full version, ours first."""
        own = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
        found = {tuple(sys.version_info[:2]): (platform.python_version(), own)}
        for python in json.loads(self._run(["python", "list", "--only-installed", "--output-format=json"])):
            minor = (python["version_parts"]["major"], python["version_parts"]["minor"])
            if python["implementation"] == "cpython" and python["variant"] == "default" and minor >= (3, 10):
                found[minor] = found.get(minor) or (python["version"], _behind_shim(python["path"]))
        return dict(found.values())


def _behind_shim(python: str) -> str:
    """A version manager's shim picks its interpreter by the current folder and the home, which differ in a run."""
    ask = "import os, sys; print(os.path.realpath(sys.executable))"
    return subprocess.run([python, "-Ic", ask], capture_output=True, text=True).stdout.strip() or python


def _exists(place: str) -> bool:
    """pip ignores a find-links folder that is missing, where uv would stop."""
    return "://" in place or os.path.exists(place)
