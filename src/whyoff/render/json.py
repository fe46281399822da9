"""Records as JSON, and the schema that describes them."""

import re

import msgspec

from whyoff.saved.files import Maker

_CONTROL = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""JSON lets these stand as they are, and a terminal acts on them."""


def render(record: object, indent: int = 1) -> str:
    """An indent below 0 gives one line."""
    text = msgspec.json.format(msgspec.json.encode(record), indent=indent).decode()
    return _CONTROL.sub(lambda each: f"\\u{ord(each[0]):04x}", text)


def schema(record: type) -> str:
    made_by = {"properties": {"made_by": msgspec.json.schema(Maker)["$defs"]["Maker"]}}
    return render({"$schema": "https://json-schema.org/draft/2020-12/schema", **made_by, **msgspec.json.schema(record)})
