"""One launch on one engine and card, carried over to that release's flags if it must be."""

from collections.abc import Sequence

from whyoff.findings.comparison import Column, Removal
from whyoff.findings.records import Outcome
from whyoff.launch import command
from whyoff.rehearsal import from_source
from whyoff.rehearsal.removals import removal
from whyoff.rehearsal.run import Run
from whyoff.rehearsal.scene import Options, Scene

_MOST_REMOVALS = 12
"""An engine names one removed flag at a time."""


def _rehearsed(scene: Scene) -> tuple[Column, bool]:
    with scene.stage() as stage:
        run, removed = Run(scene, stage, focus="?"), list[Removal]()
        as_typed = run.outcome()
        while len(removed) < _MOST_REMOVALS and (found := removal(scene.launch, run.here)):
            removed.append(found)
            scene.launch = scene.launch.edited(found.add, found.remove)
            run = Run(scene, stage, focus="?")
        outcome, crash = run.outcome(), run.here.crash
        column = Column(
            subject=run.subject(),
            launch=as_typed,
            removed=tuple(removed),
            rehearsed=outcome,
            crash=Outcome("refused", crash.message, crash.causes, outcome.command) if crash else None,
            features=run.features(),
            settings=run.settings(run.here.values),
            assumptions=run.assumptions(),
            gates=from_source.instead(run, run.features()),
        )
        return column, run.is_whole()


def column(launch: str | Sequence[str], options: Options) -> Column:
    scene = Scene(launch, options)
    return scene.remembered("column", Column, lambda: _rehearsed(scene))


def failed(error: Exception, launch: str | Sequence[str]) -> Column:
    """In place of one whose engine or card could not be set up."""
    outcome = Outcome("undecided", str(error), command=str(command.parse(launch)), stage="environment")
    return Column(launch=outcome, rehearsed=outcome)


def is_rehearsed(found: Column) -> bool:
    return found.rehearsed.status == "accepted"
