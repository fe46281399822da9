"""The services of a compose file."""

import os
import re
import shlex
from typing import Any

import msgspec

from whyoff.errors import InputError
from whyoff.launch.deployment import containers, programs
from whyoff.launch.deployment.context import Reading, Site, settings_in
from whyoff.launch.deployment.expansion import Scope
from whyoff.launch.deployment.gaps import OPENS
from whyoff.launch.deployment.words import Unclosed, end_of

_DOLLAR = re.compile(r"\$(?:\$|[A-Za-z_]\w*|\{)")


class _Service(msgspec.Struct):
    image: str = ""
    entrypoint: str | list[str] | None = None
    command: str | list[str] | None = None
    environment: dict[str, str | None] | list[str] | None = None
    env_file: str | list[str | dict[str, Any]] | None = None
    volumes: list[str | dict[str, Any]] | None = None
    working_dir: str = ""
    extends: str | dict[str, str] | None = None


def _interpolated(value: Any, scope: Scope) -> Any:
    """Compose fills in variables before it splits a command, and knows nothing of quotes then."""
    if isinstance(value, dict):
        return {key: _interpolated(each, scope) for key, each in value.items()}
    if not isinstance(value, str):
        return [_interpolated(each, scope) for each in value] if isinstance(value, list) else value
    parts, position = [], 0
    while match := _DOLLAR.search(value, position):
        parts.append(value[position : match.start()])
        position = end_of(value, match.start()) if match[0] == "${" else match.end()
        # A quote in a default is text.
        reference = re.sub(r"""["'\\`]""", r"\\\g<0>", value[match.start() : position])
        parts.append("$" if match[0] == "$$" else scope.text(reference))
    return "".join(parts) + value[position:]


def _split(command: str | list[str] | None) -> list[str] | None:
    return shlex.split(command) if isinstance(command, str) else command


def _variables(service: _Service, scope: Scope, notes: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in [service.env_file] if isinstance(service.env_file, str) else service.env_file or ():
        path = each if isinstance(each, str) else str(each.get("path"))
        found |= _interpolated(settings_in(scope.reading.beside(path), notes), scope)
    given = service.environment or {}
    if isinstance(given, list):
        given = {each.partition("=")[0]: each.partition("=")[2] if "=" in each else None for each in given}
    for name, value in given.items():
        if values := [value] if value is not None else scope.get(name):
            found[name] = values[0]
    return found


def _mounts(service: _Service, reading: Reading) -> tuple[tuple[str, str], ...]:
    pairs = [
        (*each.split(":"), "")[:2] if isinstance(each, str) else (str(each.get("source")), str(each.get("target")))
        for each in service.volumes or ()
    ]
    return tuple(
        (inside, reading.beside(path)) for path, inside in pairs if inside and path.startswith(("/", ".", "~", OPENS))
    )


def _service(name: str, services: dict[str, Any], scope: Scope, notes: list[str]) -> _Service:
    service = msgspec.convert(_interpolated(services[name] or {}, scope), _Service)
    service.environment = dict(_variables(service, scope, notes))
    extends = {"service": service.extends} if isinstance(service.extends, str) else service.extends
    if not extends:
        return service
    if "file" in extends or extends.get("service") not in services:
        raise ValueError("it extends another file. Use `docker compose config | whyoff check --launch -`")
    base = _service(extends["service"], services, scope, notes)
    assert isinstance(base.environment, dict)
    service.environment = base.environment | service.environment
    service.volumes = [*(base.volumes or ()), *(service.volumes or ())]
    for key in ("image", "entrypoint", "command", "working_dir"):
        setattr(service, key, getattr(service, key) or getattr(base, key))
    return service


def read(services: dict[str, Any], reading: Reading) -> None:
    scope = Scope(reading, Site(), settings_in(reading.beside(".env"), []) | dict(os.environ))
    for name in services:
        notes: list[str] = []
        try:
            service = _service(name, services, scope, notes)
            words = containers.command_of(service.image, _split(service.entrypoint), _split(service.command) or [])
        except (msgspec.ValidationError, ValueError, Unclosed) as error:
            why = "a `${` or a quote in it is never closed" if isinstance(error, Unclosed) else error
            raise InputError(f"Cannot read the service {name} of {reading.name}: {why}.") from error
        assert isinstance(service.environment, dict)
        site = Site(str(name), service.working_dir, service.image, _mounts(service, reading), False, tuple(notes))
        programs.follow(words, {key: value or "" for key, value in service.environment.items()}, site, reading)
