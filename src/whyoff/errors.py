"""The exceptions that whyoff raises on purpose. Each is an `InputError`."""

from typing import Literal

Fault = Literal["down", "hung", "login", "host-key", "prefix", "no-python", "no-room", "dropped", "fault", "input"]


class InputError(Exception):
    """A wrong call or an input that cannot be read. The message says what to do about it."""


class NotInstalled(InputError):
    """No interpreter that was tried has the engine."""


class HostError(InputError):
    """A host gave no answer. The message is written to follow its name."""

    def __init__(self, kind: Fault, message: str) -> None:
        super().__init__(message)
        self.kind = kind
