"""Records as JSON, and the schema that describes them."""

import msgspec

from whyoff.findings.records import Explanation, Report

_RECORDS = {"check": Report, "why": Explanation}


def render(record: object) -> str:
    return msgspec.json.format(msgspec.json.encode(record), indent=1).decode()


def schema(command: str) -> str:
    return render({"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(_RECORDS[command])})
