"""The releases of an engine that the package index has."""

from collections.abc import Iterator

from whyoff.engines.distribution import newest
from whyoff.engines.installer import Installer


def newer_than(engine: str, version: str | None) -> Iterator[str]:
    """Newest first. uv lists no versions, so each is found as the best one below the last."""
    installer, bounds = Installer(), [f">={version}", f"!={version}"] if version else []  # `>` skips post-releases
    below: list[str] = []
    while found := newest(engine, ",".join(bounds + below), installer):
        yield found[0]
        below = [f"<{found[0]}"]
