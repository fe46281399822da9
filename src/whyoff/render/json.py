"""Records as JSON, and the schema that describes them."""

import msgspec


def render(record: object) -> str:
    return msgspec.json.format(msgspec.json.encode(record), indent=1).decode()


def schema(record: type) -> str:
    return render({"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(record)})
