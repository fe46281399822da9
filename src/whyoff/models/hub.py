"""A hub model's config files, fetched once and then kept for use offline. Weights are never fetched."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from whyoff import cache
from whyoff.errors import InputError
from whyoff.probe.secrets import mask_text

_BESIDE_THE_CONFIG = ("hf_quant_config.json", "generation_config.json", "preprocessor_config.json", "params.json")


def fetch(model: str, revision: str | None, with_code: bool, progress: Callable[[str], None]) -> Path:
    def download(target: Path) -> None:
        progress(f"Fetching the config files of {model}")
        _download(model, revision, with_code, target)

    return cache.built("models", f"{model.replace('/', '--')}-{cache.digest(revision, with_code)[:8]}", download)


def _download(model: str, revision: str | None, with_code: bool, target: Path) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    import huggingface_hub as hub
    from huggingface_hub import errors

    hub.logging.set_verbosity_error()  # type: ignore[no-untyped-call]

    def copy(name: str) -> None:
        shutil.copyfile(hub.hf_hub_download(model, name, revision=revision), target / name)

    try:
        copy("config.json")
        code = (
            [name for name in hub.list_repo_files(model, revision=revision) if name.endswith(".py")]
            if with_code and b"auto_map" in (target / "config.json").read_bytes()
            else []
        )
        for name in (*_BESIDE_THE_CONFIG, *(name for name in code if "/" not in name)):
            try:
                copy(name)
            except errors.EntryNotFoundError:
                continue
    except errors.GatedRepoError as error:
        raise InputError(
            f"{model} is gated. Set HF_TOKEN, or save its config.json and give that file as the model."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"The hub has no revision {revision} of {model}.") from error
    except Exception as error:  # the hub's client raises the exceptions of whichever HTTP library it is built on
        answer = next((each for each in (error, error.__cause__) if getattr(each, "response", None) is not None), None)
        status = getattr(getattr(answer, "response", None), "status_code", None)
        why = (
            f"the hub has no config.json for it that we may read (HTTP {status})"
            if status
            else "the hub cannot be reached"
        )
        raise InputError(
            mask_text(
                f"The model {model} is no folder or file here, and {why}. Check the name, or give its config.json."
            )
        ) from error
