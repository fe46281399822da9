"""`configs` and `borrow` on a machine."""

import dataclasses
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from whyoff.errors import InputError
from whyoff.findings.inventory import Inventory
from whyoff.findings.tuning import Borrowing, Installation
from whyoff.hosts import parcels
from whyoff.hosts.visit import Visit
from whyoff.kernels import borrowing, inspection
from whyoff.kernels.target import Rehearsed, for_rehearsal
from whyoff.rehearsal.scene import Options


def _inventory(paths: Sequence[str], dtype: str | None, words: list[str], options: Options) -> Inventory:
    return inspection.inventory(paths, words, dtype, options)


def configs(paths: Sequence[str], dtype: str | None, visit: Visit, words: Sequence[str], options: Options) -> Inventory:
    words, options = visit.launch(words, options)
    if not (words or paths or visit.find_server()):
        raise InputError("No server is running. Give tuned files, or a launch after `--`.")
    if not words and (not paths or visit.pid is not None):
        visit.take_launch()
    elif not words:
        return visit.ask(Inventory, partial(_inventory, paths, dtype), [], options, 120)
    if not (paths and options.engine and visit.machine.is_remote):
        return visit.rehearse(Inventory, partial(_inventory, paths, dtype), words, options)
    found = visit.rehearse(Inventory, partial(_inventory, (), dtype), words, options)
    named = dataclasses.replace(options, engine=found.subject.engine if found.subject else None)
    judged = visit.machine.call(Inventory, partial(_inventory, paths, dtype, [], named))
    return replace(found, files=(*judged.files, *found.files))


def _borrowed(donor: str | None, out: str | None, measure: bool, words: list[str], options: Options) -> Borrowing:
    return borrowing.borrow(words, options, donor, out, measure)


def _loads(file: str, variable: str, written: bytes, words: list[str], options: Options) -> bool:
    rehearsed = Rehearsed(words, options)
    loaded = [rehearsed.target(each).loaded for each in rehearsed.layers() if each.file == file]
    ours = [each for each in loaded if each and each.is_relative_to(rehearsed.variables[variable])]
    return any(each.read_bytes() == written for each in ours)


def _borrowed_here(out: str | None, visit: Visit, words: Sequence[str], options: Options) -> Borrowing:
    """For a release that is not installed on the host. The file is made here, and proved by reading it back."""
    with tempfile.TemporaryDirectory(prefix="whyoff-") as scratch:
        result = visit.rehearse(Borrowing, partial(_borrowed, None, scratch, False), words, options)
        if result.installed is None:
            return result
        laid = {str(each.relative_to(scratch)): each.read_bytes() for each in Path(scratch).rglob("*.json")}
        own = {(name := str(Path(each).relative_to(scratch))): laid.pop(name) for each in result.installed.files}
    installed = visit.ask(Installation, partial(parcels.put, out, own, laid), words, options, 120)
    visit.exported = {installed.variable: installed.folder}
    check = partial(_loads, result.file, installed.variable, next(iter(own.values())))
    loads = result.installed.loads and visit.rehearse(bool, check, words, options)
    return replace(result, installed=replace(installed, loads=loads))


def borrow(
    donor: str | None, out: str | None, measure: bool, visit: Visit, words: Sequence[str], options: Options
) -> Borrowing:
    words, options = visit.launch(words, options)
    if not words:
        visit.take_launch()
    if not (visit.machine.is_remote and for_rehearsal(options, options.python).engine):
        return visit.with_origin(visit.ask(Borrowing, partial(_borrowed, donor, out, measure), words, options, None))
    if donor:
        raise InputError("With --on, --from goes with the engine that is installed there. Leave out --engine.")
    return _borrowed_here(out, visit, words, dataclasses.replace(options, python=None))
