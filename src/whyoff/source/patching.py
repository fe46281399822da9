"""`whyoff patch` from end to end: propose, rehearse, and write or revert."""

from collections.abc import Sequence

from msgspec.structs import replace

from whyoff.engines.sources import Source
from whyoff.findings.gates import Package
from whyoff.findings.patch import Patch
from whyoff.rehearsal import patched
from whyoff.rehearsal.scene import Options
from whyoff.source import applying
from whyoff.source.cards import Choice
from whyoff.source.index import Index
from whyoff.source.proposal import place_in, propose


def patch(
    source: Source,
    place: str,
    gpu: Choice,
    cuda: str,
    options: Options,
    launch: Sequence[str] | None,
    *,
    force: bool,
    only: bool,
    apply: bool,
) -> Patch:
    """`launch` is None for no rehearsal, and empty for that of an example."""
    if apply:
        applying.check_ours(source)
    result, contents = propose(source, place, gpu, cuda, options.progress, force, only)
    if result.status == "proposed" and launch is not None:
        rehearsal = patched.rehearse(source.name, {path: both[1] for path, both in contents.items()}, launch, options)
        is_refused = rehearsal and rehearsal.problem and not force
        result = replace(result, rehearsal=rehearsal, **({"status": "refused", "diff": None} if is_refused else {}))
    if result.status == "proposed" and apply:
        applying.apply(source, contents)
        return replace(result, status="applied")
    return result


def revert(source: Source, place: str) -> Patch:
    """The line does not matter, since a patch moves it."""
    index = Index(source)
    path, _ = place_in(index, place if ":" in place else f"{place}:1")
    files = tuple(applying.revert(source, path, set(index.stamps)))
    return Patch(schema=1, package=Package(source.name, source.version), gpu=None, status="reverted", files=files)
