"""Tuned files on a host: which one it needs, making it, and installing one that was made elsewhere."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec import Struct

from whyoff import cache
from whyoff.errors import InputError, NotInstalled
from whyoff.findings.tuning import Installation, Tuning
from whyoff.kernels import bench, cards, files, install, tuning
from whyoff.kernels.engine_code import VARIABLES
from whyoff.kernels.install import Destination, Entries
from whyoff.kernels.subject import Wishes, subject_of
from whyoff.kernels.target import Target
from whyoff.launch import command
from whyoff.rehearsal.scene import Options


class Need(Struct, frozen=True):
    key: str
    """Equal on hosts that one tuning serves: the same card, engine, Triton and layer, and the same tiles today."""
    gpu: str
    is_idle: bool


class Made(Struct, frozen=True):
    result: Tuning
    entries: Entries = {}
    """All of the file, with the batch sizes that were not tuned."""
    sweep: bytes = b""


def _prepared(wishes: Wishes, words: list[str], options: Options) -> tuple[Wishes, Options, cards.Cards]:
    """On a host, `--engine NAME` is the installed one."""
    found = cards.find(command.parse(words).variables if words else {})
    if found is None:
        raise InputError("Tuning needs the card, and there is no NVIDIA GPU here. `whyoff borrow` needs none.")
    if (python := bench.interpreter(options.python)) is None:
        raise NotInstalled("Tuning needs torch and Triton. Name the interpreter that you serve with: --python PATH.")
    is_name = options.engine in VARIABLES
    options = dataclasses.replace(options, python=python if is_name else options.python)
    return dataclasses.replace(wishes, launch=words), options, found


@dataclasses.dataclass
class _Asked:
    destination: Destination
    target: Target
    versions: tuple[str | None, ...]
    checked_by: Literal["rehearsal", "look-up"]
    again: Callable[[], Target | None]


@contextmanager
def _asked(wishes: Wishes, options: Options, found: cards.Cards) -> Iterator[_Asked]:
    """What the engine looks for. No card is opened, so a server beside it loses no memory."""
    python = bench.interpreter(options.python) or ""
    engine, shape, rehearsed = subject_of(wishes, options, python)
    to = Destination(engine, wishes.out, rehearsed.variables if rehearsed else dict(os.environ))
    if rehearsed:
        target, triton = rehearsed.target(), rehearsed.scene.environment.packages.get("triton")
        yield _Asked(
            to, target, (engine.version, triton), "rehearsal", lambda: rehearsed.again(to.exported, target.file)
        )
        return
    with bench.started(python, dataclasses.replace(found, devices=()), {}, options.debug) as probe:

        def look_up(variables: dict[str, str]) -> Target:
            return Target.looked_up(shape, probe.ask({"variables": variables}))

        triton = probe.load(engine, shape, max(wishes.batches))["triton"]
        yield _Asked(to, look_up({}), (engine.version, triton), "look-up", lambda: look_up(to.exported))


def need(wishes: Wishes, words: list[str], options: Options) -> Need:
    wishes, options, found = _prepared(wishes, words, options)
    with _asked(wishes, options, found) as asked:
        target = dataclasses.replace(asked.target, first_folder="", loaded=None)
        return Need(cache.digest(found.gpu.name, asked.versions, target), found.gpu.name, found.are_idle)


def make(wishes: Wishes, device: str | None, words: list[str], options: Options) -> Made:
    """`device` is the card that a scheduler has given, which counts for more than the launch's own."""
    if device is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = device
        words = words and [str(command.parse(words).edited(remove=["CUDA_VISIBLE_DEVICES="]))]
    result = tuning.tune(*_prepared(wishes, words, options)[:2])
    assert result.installed
    up, down = (files.read(Path(result.installed.files[each])) for each in (0, -1))
    sweep = Path(result.record).read_bytes()
    os.unlink(result.record)
    return Made(result, {batch: (up[batch], down[batch]) for batch in up}, sweep)


def receive(wishes: Wishes, entries: Entries, words: list[str], options: Options) -> Installation:
    with _asked(*_prepared(wishes, words, options)) as asked:
        return asked.destination.write(asked.target, entries, asked.checked_by, asked.again)


def put(out: str | None, own: dict[str, bytes], others: dict[str, bytes], words: list[str], _: Options) -> Installation:
    """Files that were laid out elsewhere, by their names in the folder. `others` never replace one."""
    launch = command.parse(words)
    variable = VARIABLES[launch.engine]
    given = launch.variables.get(variable) or os.environ.get(variable)
    folder = Path(out or given or install.DEFAULT_FOLDER).expanduser().absolute()
    if {"site-packages", "dist-packages"} & set(folder.resolve().parts):
        raise InputError(f"{folder} lies among installed packages, where an upgrade would lose it. Give another --out.")
    new = {name: content for name, content in others.items() if not (folder / name).exists()}
    backups = [install.keeping_a_backup(folder / name, content) for name, content in (own | new).items()]
    written = tuple(str(folder / name) for name in own)
    return Installation(variable, str(folder), written, tuple(str(each) for each in backups if each), len(new))
