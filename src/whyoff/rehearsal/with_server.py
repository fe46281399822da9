"""`check --server`: holds a rehearsal against the settings that the running server reports."""

import dataclasses
import ipaddress
import json
import re
import urllib.error
import urllib.request
from http.client import HTTPException
from typing import Any
from urllib.parse import SplitResult, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from whyoff import cache
from whyoff.errors import InputError
from whyoff.findings.logs import Disagreement
from whyoff.findings.records import Assumption, Report, Setting
from whyoff.launch.files import masked
from whyoff.probe.secrets import HIDDEN
from whyoff.rehearsal import logged_launch
from whyoff.rehearsal.analyses import report_of
from whyoff.rehearsal.run import Run
from whyoff.rehearsal.scene import Options, Scene

KEY = "WHYOFF_API_KEY"
_LARGEST, _PATIENCE = 16 << 20, 20
_UNTELLING = re.compile(
    r"(.*[._])?(ids?|ip|addr(ess)?|host|ports?(_list)?|seed|path|dir|model(_name)?|tokenizer|weights)"
)
"""Drawn at each start, or a place."""


class Reported(Struct, frozen=True):
    url: str
    engine: str
    version: str | None
    settings: dict[str, Any]


def address(url: str) -> SplitResult:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        is_valid = parts.scheme in ("http", "https") and parts.hostname and (parts.port or True)
    except ValueError:
        is_valid = False
    if not is_valid or "@" in url or not re.fullmatch(r"[!-~]+", url):
        raise InputError(f"--server takes an address such as http://localhost:30000. A key goes in {KEY}.")
    return parts._replace(path=re.sub(r"(/v1|/(get_)?server_info)?/*$", "", parts.path, count=1), query="", fragment="")


def is_local(url: SplitResult) -> bool:
    try:
        return (ip := ipaddress.ip_address(url.hostname or "")).is_loopback or ip.is_unspecified
    except ValueError:
        return url.hostname == "localhost"


def _get(url: SplitResult, page: str, key: str | None) -> Any:
    """None if there is no such page."""
    request = urllib.request.Request(f"{url.geturl()}/{page}")
    if key:
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local(url) else None))
    try:
        with opener.open(request, timeout=_PATIENCE) as response:
            return json.loads(response.read(_LARGEST))
    except urllib.error.HTTPError as error:
        if error.code == 404:
            return None
        advice = f" {'Check the key' if key else 'Put its API key'} in {KEY}." if error.code in (401, 403) else ""
        raise InputError(f"{url.geturl()} answers HTTP {error.code}.{advice}") from error
    except (OSError, HTTPException) as error:
        raise InputError(f"{url.geturl()} does not answer: {getattr(error, 'reason', error)}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{url.geturl()} does not answer in JSON, so it is no server of SGLang or vLLM.") from error


def ask(url: SplitResult, key: str | None) -> Reported:
    """Only the settings are kept. vLLM's page also lists the server's environment."""
    page = _get(url, "server_info?config_format=json", key) or _get(url, "get_server_info", key)
    if isinstance(page, dict) and isinstance(page.get("vllm_config"), dict):
        told = _get(url, "version", key)
        version = told.get("version") if isinstance(told, dict) else None
        return Reported(url.geturl(), "vllm", version and str(version), masked("", page["vllm_config"]))
    if isinstance(page, dict) and isinstance(page.get("model_path"), str):
        settings = {name: value for name, value in page.items() if name not in ("internal_states", "launch_command")}
        return Reported(url.geturl(), "sglang", page.get("version") and str(page["version"]), masked("", settings))
    raise InputError(
        f"{url.geturl()} shows no settings at /server_info. vLLM does so only with VLLM_SERVER_DEV_MODE=1."
    )


def _is_comparable(name: str, setting: Setting, real: Any) -> bool:
    """Plain values of one type. An enum or a record is spelt one way here and another way there."""
    kinds = {float if type(each) is int else type(each) for each in (setting.value, real)}
    is_plain = kinds in ({bool}, {float}, {str}) and not str(setting.value).startswith("<") and real != HIDDEN
    return is_plain and not _UNTELLING.fullmatch(name) and not setting.later


def compared(report: Report, reported: Reported) -> Report:
    if reported.engine != report.subject.engine:
        raise InputError(f"The launch runs {report.subject.engine}, but {reported.url} is {reported.engine}.")
    real = dict(logged_launch.flattened(reported.settings))
    pairs = {
        name: (each.value, real[name])
        for name, each in report.settings.items()
        if name in real and _is_comparable(name, each, real[name])
    }
    found = [
        Disagreement(name, str(ours), str(theirs), None)
        for name, (ours, theirs) in pairs.items()
        if ours != theirs and str(ours).lower() != str(theirs).lower()
    ]
    note = f"{reported.url} agrees on {len(pairs) - len(found)} of the {len(pairs)} settings that can be compared."
    if reported.version and reported.version.partition("+")[0] != report.subject.version.partition("+")[0]:
        found.insert(0, Disagreement("version", report.subject.version, reported.version, None))
    if report.launch.status == "refused":
        found.insert(0, Disagreement("launch", "the engine refuses it", "the server is running", None))
    return replace(report, disagreements=tuple(found), assumptions=(Assumption("server", note), *report.assumptions))


def without_launch(reported: Reported, options: Options) -> Report:
    """For a server whose process is out of reach. Its settings are resolved ones, as those in a log are."""
    if reported.engine != "sglang" or options.gpu is None:
        lacking = "card (--gpu)" if reported.engine == "sglang" else "launch (after `--`)"
        raise InputError(f"No process of {reported.url} is in sight. Give its host to --on, or name its {lacking}.")
    model = reported.settings["model_path"]
    release = reported.version and not options.python and f"sglang=={reported.version.partition('+')[0]}"
    options = dataclasses.replace(options, engine=options.engine or release or None)
    scene = Scene(logged_launch.first_words("sglang", reported.settings, model, model), options)

    def find() -> tuple[Report, bool]:
        with scene.stage() as stage:
            options.progress("Telling your flags from the engine's own changes")
            recovery = logged_launch.Recovery(
                stage, scene.launch, scene.simulation(scene.host), reported.settings, model
            )
            scene.launch = recovery.launch()
            run = Run(scene, stage)
            return report_of(run), run.is_whole()

    report = scene.remembered(f"check --server {cache.digest(reported.settings)}", Report, find)
    note = "The launch is inferred: the fewest flags that give the server's settings. Its variables are not known."
    return replace(report, assumptions=(Assumption("server", note), *report.assumptions))
