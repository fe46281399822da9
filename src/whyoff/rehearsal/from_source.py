"""What the engine's source alone says about features that a rehearsal has left undecided."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from whyoff.engines.sources import Source
from whyoff.errors import InputError
from whyoff.findings.gates import GateMap
from whyoff.findings.records import Feature
from whyoff.rehearsal.run import Run
from whyoff.source import cards
from whyoff.source.gates import Columns, gates


def instead(run: Run, features: Mapping[str, Feature], word: str | None = None) -> GateMap | None:
    """The conditions that leave the card out of these features, or that `word` names, if a stage has failed.

    A model that needs its own code is no failure of the engine's, and its remedy is an option.
    """
    unknown = {name for name, each in features.items() if each.state == "unknown"}
    failed = run.here.launch.status == "undecided" or (unknown and run.here.stumbles and not run.here.crash)
    scene, engine = run.scene, run.scene.environment
    if not failed or scene.models[0].has_untrusted_code:
        return None
    source = Source(engine.engine, engine.version, Path(engine.root))
    references = [each for each in [scene.options.vs] if each and each != "none"]
    try:
        columns = Columns.of([cards.of_gpu(scene.host.gpu)], references)
        found = gates([source], columns, scene.options.progress, word, scene.cuda)
    except InputError:
        return None
    kept = tuple(each for each in found.gates if word or each.feature in unknown)
    return replace(found, gates=kept, missing_keys=())
