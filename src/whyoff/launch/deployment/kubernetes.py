"""The containers of Kubernetes manifests, in whatever kind of resource they stand."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from whyoff.errors import InputError
from whyoff.launch.deployment import containers, programs
from whyoff.launch.deployment.context import Reading, Site
from whyoff.launch.deployment.gaps import gap

_REFERENCE = re.compile(r"\$\$|\$\(([A-Za-z_][\w.-]*)\)")


class _Variable(msgspec.Struct, rename="camel"):
    name: str
    value: str | None = None
    value_from: dict[str, dict[str, Any]] | None = None


class _Source(msgspec.Struct, rename="camel"):
    prefix: str = ""
    config_map_ref: dict[str, str] | None = None
    secret_ref: dict[str, str] | None = None


class _Container(msgspec.Struct, rename="camel"):
    name: str = ""
    image: str = ""
    command: list[str] | None = None
    args: list[str] | None = None
    env: list[_Variable] | None = None
    env_from: list[_Source] | None = None
    volume_mounts: list[dict[str, str]] | None = None
    working_dir: str = ""


class _Volume(msgspec.Struct, rename="camel"):
    name: str
    host_path: dict[str, str] | None = None


class _Pod(msgspec.Struct):
    containers: list[_Container]
    volumes: list[_Volume] | None = None


def _mappings(value: Any, owner: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Every mapping, with the name of the resource that it is a part of."""
    if isinstance(value, dict):
        if "kind" in value and isinstance(value.get("metadata"), dict):
            owner = str(value["metadata"].get("name", owner))
        yield owner, value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _mappings(each, owner)


def _filled(text: str, variables: dict[str, str], reading: Reading) -> str:
    """Kubernetes leaves `$(NAME)` as it is if it does not know the name. One in capitals is a controller's to set."""

    def value(match: re.Match[str]) -> str:
        name = match[1]
        if name is None:
            return "$"
        absent = gap(name, "is not set in the manifest") if name.isupper() else match[0]
        found = reading.pinned.get(name, variables.get(name, absent))
        reading.step(len(found))
        return found

    return _REFERENCE.sub(value, text)


def _variables(container: _Container, maps: dict[str, Any], reading: Reading, notes: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for source in container.env_from or ():
        name = (source.config_map_ref or source.secret_ref or {}).get("name", "")
        if source.config_map_ref and name in maps:
            found |= {f"{source.prefix}{key}": str(value or "") for key, value in maps[name].items()}
        else:
            kind = "ConfigMap" if source.config_map_ref else "Secret"
            notes.append(f"The variables of the {kind} {name} are not in the file, and are left out.")
    for variable in container.env or ():
        key = (variable.value_from or {}).get("configMapKeyRef", {})
        stored = maps.get(str(key.get("name")), {}).get(str(key.get("key")))
        if variable.value_from:
            found[variable.name] = gap(variable.name, "comes from the cluster") if stored is None else str(stored)
        else:
            found[variable.name] = _filled(variable.value or "", found, reading)
    return found


def read(documents: list[Any], reading: Reading) -> None:
    mappings = list(_mappings(documents))
    maps = {
        owner: each["data"]
        for owner, each in mappings
        if each.get("kind") == "ConfigMap" and isinstance(each.get("data"), dict)
    }
    for owner, mapping in ((owner, each) for owner, each in mappings if isinstance(each.get("containers"), list)):
        try:
            pod = msgspec.convert(mapping, _Pod)
        except msgspec.ValidationError as error:
            raise InputError(f"Cannot read the pod of {owner or 'a resource'} in {reading.name}: {error}.") from error
        on_node = {each.name: each.host_path.get("path", "") for each in pod.volumes or () if each.host_path}
        for container in pod.containers:
            notes: list[str] = []
            variables = _variables(container, maps, reading, notes)
            mounts = [
                (each.get("mountPath", "?"), f"{on_node[each['name']]}/{each.get('subPath', '')}".rstrip("/"))
                for each in container.volume_mounts or ()
                if each.get("name") in on_node
            ]
            words = containers.command_of(container.image, container.command, container.args or [])
            label = "/".join(filter(None, [owner, container.name]))
            site = Site(label, container.working_dir, container.image, tuple(mounts), False, tuple(notes))
            programs.follow([_filled(each, variables, reading) for each in words], variables, site, reading)
