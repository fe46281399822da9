"""`tune` on several hosts, or for several layers: each file is made once and goes to every host that needs it."""

import dataclasses
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from whyoff import cache
from whyoff.errors import InputError
from whyoff.findings.fleet import Answer, Fleet
from whyoff.findings.status import kernel_status
from whyoff.findings.tuning import Installation, Tuning
from whyoff.hardware import catalogue
from whyoff.hosts import drift, fleet, parcels
from whyoff.hosts.fleet import Hosts
from whyoff.hosts.parcels import Made, Need
from whyoff.hosts.targets import Target
from whyoff.hosts.visit import Visit
from whyoff.kernels import replay, shapes, tuning
from whyoff.kernels.subject import Wishes
from whyoff.rehearsal.scene import Options


@dataclasses.dataclass(frozen=True)
class Job:
    name: str | None
    wishes: Wishes
    sweep: str | None = None
    """A recording to search in place of the card."""
    batches: Sequence[int] | None = None
    """Those that were asked for."""


def _replayed(job: Job, words: list[str], options: Options) -> Made:
    named = next((each for each in ("vllm", "sglang") if each in " ".join([options.engine or "", *words])), None)
    shape = shapes.parse(job.wishes.shape, job.wishes.dtype) if job.wishes.shape else None
    gpu = catalogue.find(options.gpu) if options.gpu else None
    return Made(replay.replay(job.sweep or "", job.batches, named, shape, gpu))


def _tuned_here(wishes: Wishes, words: list[str], options: Options) -> Tuning:
    return tuning.tune(dataclasses.replace(wishes, launch=words), options)


def _launch(visit: Visit, job: Job) -> Sequence[str]:
    """Empty for that of the running server, and where the layer is named in another way."""
    words = job.wishes.launch or visit.filed()
    if not (words or job.wishes.model or job.wishes.shape or job.sweep):
        if not visit.find_server():
            raise InputError("No server is running, so name the layer in one way: `-- LAUNCH`, --model or --shape.")
        visit.take_launch()
    return words


def _need(visit: Visit, job: Job, options: Options) -> Need:
    if job.sweep:
        name = next((each.name for each in visit.cards().cards), "")
        return Need(name, name or "card", True)
    return visit.ask(Need, partial(parcels.need, job.wishes), _launch(visit, job), options, None)


def make(visit: Visit, job: Job, options: Options, device: str | None = None) -> Made:
    words = _launch(visit, job)
    if job.sweep:
        return visit.ask(Made, partial(_replayed, job), words, options, None)
    if not visit.machine.is_remote:
        return Made(visit.with_origin(visit.ask(Tuning, partial(_tuned_here, job.wishes), words, options, None)))
    made = visit.ask(Made, partial(parcels.make, job.wishes, device), words, options, None)
    cache.write(record := cache.folder("sweeps") / Path(made.result.record).name, made.sweep)
    return replace(made, result=visit.with_origin(replace(made.result, record=str(record))))


@dataclasses.dataclass
class _Order:
    job: Job
    hosts: dict[Target | None, Need]
    maker: Target | None = None
    made: Made | Exception | None = None


class _Round:
    def __init__(self, hosts: Hosts, jobs: Sequence[Job], options: Options, progress: Callable[[str], None]) -> None:
        self.hosts, self.jobs, self.options, self.progress = hosts, jobs, options, progress
        self.answers: list[Answer] = []
        self.turns: dict[Target | None, threading.Lock] = defaultdict(threading.Lock)

    def _failed(self, target: Target | None, job: Job | None, error: Exception) -> Answer:
        return replace(fleet.failed(fleet.name_of(target), error, self.options.debug), job=job and job.name)

    def needs(self, visit: Visit) -> list[Need | Exception]:
        found: list[Need | Exception] = []
        for job in self.jobs:
            try:
                found.append(_need(visit, job, self.options))
            except InputError as error:
                found.append(error)
        return found

    def orders(self, survey: Fleet) -> list[_Order]:
        """Without a scheduler, an order goes to the idle host that has the fewest."""
        orders: dict[tuple[int, str], _Order] = {}
        for target, answer in zip(self.hosts.each(), survey.hosts, strict=True):
            self.answers += [answer] if answer.failure else []
            for number, (job, need) in enumerate(zip(self.jobs, answer.result or (), strict=False)):
                if isinstance(need, Exception):
                    self.answers.append(self._failed(target, job, need))
                else:
                    orders.setdefault((number, need.key), _Order(job, {})).hosts[target] = need
        given = Counter[Target | None]()
        for order in orders.values():
            order.maker = min(order.hosts, key=lambda each: (not order.hosts[each].is_idle, given[each]))
            given[order.maker] += 1
        return list(orders.values())

    def fill(self, order: _Order) -> None:
        def progress(step: str) -> None:
            self.progress(" · ".join(filter(None, [order.job.name, order.hosts[order.maker].gpu, step])))

        def work(visit: Visit, device: str | None = None) -> Made:
            return make(visit, order.job, self.options, device)

        try:
            if self.hosts.cluster:
                nodes = [each for each in order.hosts if each]
                order.maker, order.made = self.hosts.cluster.with_a_card(nodes, str(order.job.name), work, progress)
            else:
                with self.turns[order.maker], closing(self.hosts.visit(order.maker, progress)) as visit:
                    order.made = work(visit)
        except Exception as error:
            order.made = error

    def _delivered(self, target: Target | None, order: _Order, made: Made) -> Tuning:
        result = replace(made.result, notes=(f"Timed on {fleet.name_of(order.maker)}.", *made.result.notes))
        if target == order.maker:
            return result
        with self.turns[target], closing(self.hosts.visit(target, lambda _: None)) as visit:
            task = partial(parcels.receive, order.job.wishes, made.entries)
            return replace(
                result, installed=visit.ask(Installation, task, _launch(visit, order.job), self.options, None)
            )

    def deliver(self, target: Target | None, order: _Order) -> Answer:
        try:
            if not isinstance(order.made, Made):
                assert order.made
                where = "" if target == order.maker else f"tuning failed on {fleet.name_of(order.maker)}: "
                raise InputError(f"{where}{order.made}") if where else order.made
            result = self._delivered(target, order, order.made)
            return Answer(fleet.name_of(target), kernel_status(result), result, job=order.job.name)
        except Exception as error:
            return self._failed(target, order.job, error)


def on_each(hosts: Hosts, jobs: Sequence[Job], options: Options, progress: Callable[[str], None]) -> Fleet:
    round_ = _Round(hosts, jobs, options, progress)
    survey = fleet.on_each(hosts, round_.needs, lambda _: 0, progress, gist=lambda _: b"")
    orders = round_.orders(survey)
    fleet.in_parallel([partial(round_.fill, order) for order in orders])
    # A replay writes nothing, so there is nothing to deliver.
    stops = [
        (target, order) for order in orders for target in order.hosts if target == order.maker or not order.job.sweep
    ]
    if not jobs[0].sweep:
        progress("Installing, and checking that each host loads its file")
    answers = [*fleet.in_parallel([partial(round_.deliver, *stop) for stop in stops]), *round_.answers]
    groups = drift.grouped({each.label: drift.gist(each.result) for each in answers if not each.failure})
    installed = [each.result.installed for each in answers if each.result and each.result.installed]
    written = tuple(Path(file).name for each in installed for file in each.files)
    lasting = tuple(each for each in survey.drift if not each.name.endswith(written))  # the survey came first
    return Fleet(drift=lasting, groups=tuple(groups.values()), hosts=tuple(answers))
