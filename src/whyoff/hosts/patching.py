"""`patch` on a machine. An engine of the host's is read, rehearsed and changed there, and a release here."""

import dataclasses
from collections.abc import Sequence
from functools import partial

from whyoff.engines import sources
from whyoff.findings.patch import Patch
from whyoff.hosts import trees
from whyoff.hosts.machines import Remote
from whyoff.hosts.visit import ONE_AT_A_TIME, Visit
from whyoff.rehearsal.scene import Options
from whyoff.source import patching
from whyoff.source.cards import Choice


@dataclasses.dataclass(frozen=True)
class Request:
    """The options of `patch` alone. Without a card, the last patch is reverted."""

    place: str
    card: Choice | None
    cuda: str
    rehearse: bool
    force: bool
    only: bool
    apply: bool


def _patched(request: Request, words: list[str], options: Options) -> Patch:
    source = sources.find(options.engine, options.python, options.progress)
    if request.card is None:
        return patching.revert(source, request.place)
    options = dataclasses.replace(options, engine=None if options.python else options.engine)
    switches = {"force": request.force, "only": request.only, "apply": request.apply}
    launch = words if request.rehearse else None
    return patching.patch(source, request.place, request.card, request.cuda, options, launch, **switches)


def patch(request: Request, visit: Visit, words: Sequence[str], options: Options) -> Patch:
    words, options = visit.launch(words, options)
    host, work = visit.machine, partial(_patched, request)
    if not options.engine or options.python or not isinstance(host, Remote) or trees.is_on(host, options.engine):
        return visit.ask(Patch, work, words, options, None)
    if words:
        return visit.rehearse_here(Patch, work, words, options)
    options = dataclasses.replace(options, _cards=visit.cards(), _shell={})
    with ONE_AT_A_TIME:
        return work([], options)
