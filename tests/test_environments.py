"""Building environments, against a package index of tiny wheels that the test serves on loopback."""

import functools
import http.server
import os
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import model, whyoff

from whyoff import cache
from whyoff.engines.locate import locate
from whyoff.errors import InputError


def wheel(folder, name, version, needs=(), code=""):
    module = name.replace("-", "_")
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{module}-{version}-py3-none-any.whl", "w") as archive:
        info = f"{module}-{version}.dist-info"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        archive.writestr(f"{module}/__init__.py", code)
        archive.writestr(f"{info}/METADATA", "\n".join([*lines, *(f"Requires-Dist: {each}" for each in needs)]) + "\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def no_settings(tmp_path, empty_cache, monkeypatch):
    for name in os.environ:
        if name.startswith(("PIP_", "UV_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "UV_HTTP_RETRIES": "0"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))


@pytest.fixture
def mirror(tmp_path, no_settings, monkeypatch):
    index = tmp_path / "index"
    needs = ["torch==2.9.1", "transformers==5.3.0", "sglang-kernel==0.4.1", "datasets"]
    for name, version, its_needs, code in [
        ("sglang", "0.1", needs, "import dill"),
        ("sglang", "0.2", ["torch==2.9.1", "transformers==5.6.0"], ""),
        ("torch", "2.9.1", ["nvidia-cuda-runtime-cu12==12.8.90", "triton==3.5.1"], ""),
        ("nvidia-cuda-runtime-cu12", "12.8.90", [], ""),
        ("triton", "3.5.1", [], ""),
        ("transformers", "5.3.0", [], ""),
        ("transformers", "5.6.0", [], ""),
        ("datasets", "1", ["dill", "unused"], ""),
        ("dill", "1", [], ""),
        ("unused", "1", [], ""),
    ]:
        wheel(index / name, name, version, its_needs, code)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=index)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/")
        yield os.environ["PIP_INDEX_URL"]
        server.shutdown()


def installed(layer):
    return sorted(each.name.removesuffix(".dist-info") for each in Path(layer).glob("*.dist-info"))


def go_offline(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://user:password@127.0.0.1:{closed.getsockname()[1]}/")


def test_a_layer_has_the_pins_and_no_gpu_package(mirror):
    found = locate("sglang", "sglang==0.1", None, print)
    assert installed(found.paths[0]) == ["dill-1", "transformers-5.3.0"]
    assert (found.cuda, found.packages["triton"], found.packages["sglang-kernel"]) == ("12.8", "3.5.1", "0.4.1")
    assert {"sgl_kernel", "triton", "datasets"} <= set(found.stand_ins)


def test_an_unpinned_transformers_is_that_of_the_releases_day(mirror, tmp_path):
    index = tmp_path / "index"
    wheel(index / "sglang", "sglang", "0.3", ["torch==2.9.1", "transformers>=5"])
    for name, months in {"sglang": {"0.3": 2}, "transformers": {"5.3.0": 1, "5.6.0": 3}}.items():
        links = [(f"{name}-{version}-py3-none-any.whl", month) for version, month in months.items()]
        page = (f'<a href="{file}" data-upload-time="2025-0{month}-01T00:00:00Z">{file}</a>' for file, month in links)
        (index / name / "index.html").write_text("".join(page))
    assert installed(locate("sglang", "sglang==0.3", None, print).paths[0]) == ["transformers-5.3.0"]


def test_versions_share_one_torch_and_prefer_a_cpu_build(mirror, tmp_path, monkeypatch):
    wheel(tmp_path / "links", "torch", "2.9.0+cpu")
    settings = tmp_path / "pip.conf"
    settings.write_text(f"[global]\nindex-url = {mirror}\nfind-links =\n  /nowhere\n  {tmp_path / 'links'}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(settings))
    monkeypatch.delenv("PIP_INDEX_URL")
    old, new = locate("sglang", "0.1", None, print), locate("sglang", "sglang", None, print)
    assert (new.version, installed(new.paths[0])) == ("0.2", ["transformers-5.6.0"])
    assert (old.paths[1], installed(old.paths[1])) == (new.paths[1], ["torch-2.9.0+cpu"])


def test_once_built_it_works_offline(mirror, monkeypatch):
    built = locate("sglang", "sglang", None, print)
    go_offline(monkeypatch)
    assert locate("sglang", "sglang", None, print) == locate("sglang", "sglang==0.2", None, print) == built


def test_concurrent_builds_agree(mirror):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: locate("sglang", "0.1", None, print), range(3))
    assert others == [first, first]
    assert installed(first.paths[0]) == ["dill-1", "transformers-5.3.0"]


def test_an_interrupted_build_leaves_nothing_that_passes_for_whole(mirror):
    def interrupt(step):
        if step.startswith("Installing 2"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        locate("sglang", "0.1", None, interrupt)
    assert [each for each in cache.entries() if each.kind == "dependencies"] == []
    assert installed(locate("sglang", "0.1", None, print).paths[0]) == ["dill-1", "transformers-5.3.0"]


def test_the_cache_lists_clears_and_rebuilds(mirror):
    locate("sglang", "0.1", None, print)
    assert "sglang-0.1" in whyoff("cache").stdout
    whyoff("cache", "clear", "sglang-0.1")
    assert "sglang-0.1" not in whyoff("cache").stdout
    assert "torch" in whyoff("cache").stdout
    assert Path(locate("sglang", "0.1", None, print).root, "sglang").is_dir()
    whyoff("cache", "clear")
    assert "is empty" in whyoff("cache").stdout


def test_a_version_that_does_not_exist(mirror):
    with pytest.raises(InputError, match=r"no wheel of sglang==9\.9"):
        locate("sglang", "sglang==9.9", None, print)


def test_no_network_is_one_message_without_the_mirrors_password(no_settings, monkeypatch):
    go_offline(monkeypatch)
    done = whyoff(
        "check", "--engine", "0.1", "--gpu", "h100", "--", "sglang", "serve", "--model", model("llama-3.1-8b")
    )
    (message,) = [line for line in done.stderr.splitlines() if not line.endswith("…")]
    assert (done.returncode, "cannot be reached" in message, "password" in message) == (2, True, False)
