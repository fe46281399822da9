"""The result of a command on several hosts. Its fields are the JSON keys."""

from typing import Any, Literal

from msgspec import Struct

from whyoff.errors import Fault

Topic = Literal["gpu", "engine", "package", "launch", "file", "tuned-file"]


class Variant(Struct, frozen=True):
    value: str | None
    """None where it is absent. For a file, the start of its SHA-256."""
    hosts: tuple[str, ...]


class Drift(Struct, frozen=True):
    """Something that is not the same on all hosts."""

    topic: Topic
    name: str
    variants: tuple[Variant, ...]
    """The most common first."""


class Failure(Struct, frozen=True):
    kind: Fault
    message: str


class Answer(Struct, frozen=True):
    host: str
    status: int
    """The exit status that this host would give alone."""
    result: Any = None
    """As the command gives it for one host."""
    failure: Failure | None = None
    job: str | None = None
    """Which of several layers `tune` was given."""

    @property
    def label(self) -> str:
        return f"{self.host} ({self.job})" if self.job else self.host


class Fleet(Struct, frozen=True, kw_only=True):
    schema: Literal[1] = 1
    drift: tuple[Drift, ...]
    groups: tuple[tuple[str, ...], ...]
    """The hosts whose results say the same, the largest group first. With a job, a name is `HOST (JOB)`."""
    hosts: tuple[Answer, ...]
