"""YAML documents, in which every scalar stays the text that was typed, as it reaches a process."""

from typing import Any

import yaml

from whyoff.errors import InputError

_MOST_NODES, _DEEPEST, _MOST_TEXT = 200_000, 100, 8 << 20
_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0].endswith((":merge", ":null"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _measure(text: str, name: str) -> None:
    """Counts what the aliases stand for from the parser's events, before anything is built."""
    sizes: dict[str | None, tuple[int, int]] = {}
    opened, nodes, characters = [], 0, 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes, characters))
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before, characters_before = opened.pop()
            sizes[anchor] = nodes - nodes_before, characters - characters_before
        elif isinstance(event, (yaml.ScalarEvent, yaml.AliasEvent)):
            if isinstance(event, yaml.ScalarEvent):
                sizes[event.anchor] = 1, len(event.value)
            endless = any(event.anchor and event.anchor == each[0] for each in opened)
            size = (_MOST_NODES, 0) if endless else sizes.get(event.anchor, (0, 0))
            nodes, characters = nodes + size[0], characters + size[1]
        if nodes > _MOST_NODES or len(opened) > _DEEPEST or characters > _MOST_TEXT:
            limits = f"{_MOST_NODES:,} values, {_DEEPEST} levels or {_MOST_TEXT >> 20} MB"
            raise InputError(f"The YAML of {name} expands past {limits}.")


def load(text: str, name: str) -> list[Any]:
    try:
        _measure(text, name)
        return [each for each in yaml.load_all(text, _Loader) if each is not None]
    except (yaml.YAMLError, ValueError) as error:
        mark, context = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        place += f", in what starts at line {context.line + 1}" if context and mark and context.line < mark.line else ""
        hint = " Render a template first: `helm template … | whyoff check --launch -`." if "{{" in text else ""
        if mark and "".join(text.split("\n")[mark.line : mark.line + 1]).lstrip(" ").startswith("\t"):
            hint = " YAML is indented with spaces, not tabs."
        raise InputError(
            f"{name} is not valid YAML{place}: {getattr(error, 'problem', 'bad characters')}.{hint}"
        ) from error
