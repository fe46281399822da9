"""A tuned-kernel file that a launch asks for."""

from msgspec import Struct


class KernelConfig(Struct, frozen=True):
    file: str
    found: bool
    feature: str
    path: str | None = None
    read: bool = True
    """Whether this launch would read the file if it were there."""
    optional: bool = False
    note: str | None = None
