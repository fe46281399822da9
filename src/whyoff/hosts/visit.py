"""One command's work on one machine: finding the server, following it into its container, and asking."""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from whyoff.engines import sources
from whyoff.engines.sources import Source
from whyoff.errors import HostError, InputError, NotInstalled
from whyoff.findings.records import Assumption
from whyoff.hardware import installed_cards
from whyoff.hardware.installed_cards import Cards
from whyoff.hosts import beside, facts, launch_files, likeness, servers, trees
from whyoff.hosts.beside import Analysis
from whyoff.hosts.launch_files import LaunchFile
from whyoff.hosts.machines import Machine, Remote
from whyoff.hosts.servers import Server
from whyoff.launch import command
from whyoff.rehearsal.scene import Options

if TYPE_CHECKING:
    from whyoff.launch.deployment.file import Deployment

Result = TypeVar("Result")
ONE_AT_A_TIME = threading.Lock()
"""For work on this machine. It fills the cores, and like hosts then find the first one's answer in the cache."""


def _source(name: str | None, choice: str | None, _: list[str], options: Options) -> Source:
    return sources.find(choice, options.python, options.progress, name)


def noted(result: Result, text: str, topic: str = "server") -> Result:
    record: Any = result
    if hasattr(record, "assumptions"):
        record = replace(record, assumptions=(Assumption(topic, text), *record.assumptions))
    elif hasattr(record, "notes"):
        record = replace(record, notes=(text, *record.notes))
    return record  # type: ignore[no-any-return]


class Visit:
    def __init__(
        self, machine: Machine, pid: int | None, progress: Callable[[str], None], launch_file: LaunchFile | None = None
    ) -> None:
        self.machine, self.pid, self.launch_file = machine, pid, launch_file
        self.deployment: Deployment | None = None
        self.progress: Callable[[str], None] = lambda step: progress(step)  # a lambda stays here when a task travels
        self.machines = [machine]
        self.server: Server | None = None
        self.takes_launch = False
        self.exported: dict[str, str] = {}
        """Variables that `rehearse_here` adds to a host's launch."""
        self.asked: tuple[Sequence[str], Options] | None = None

    def close(self) -> None:
        for machine in reversed(self.machines):
            machine.close()

    def filed(self) -> list[str]:
        """The launch in the host's `--launch` file, if one is named."""
        if self.launch_file and isinstance(self.machine, Remote) and not self.deployment:
            self.deployment = launch_files.read(self.machine, self.launch_file)
        return self.deployment.words if self.deployment else []

    def launch(self, words: Sequence[str], options: Options) -> tuple[Sequence[str], Options]:
        """As they were typed, or else as that file has them."""
        words, options = words or self.filed(), dataclasses.replace(options, progress=self.progress)
        return words, launch_files.with_its_image(self.deployment, options) if self.deployment else options

    def find_server(self, port: int | None = None) -> Server | None:
        """From here on, the visit goes on beside it."""
        if self.server is None:
            kind: Any = Server | None
            self.server = self.machine.call(kind, partial(servers.choose, self.pid, port))
        if self.server and (entrance := self.server.entrance):
            self.progress(f"Entering the server's container with {entrance[0]}")
            self.machines.append(inner := self.machine.inside(entrance))
            try:
                self.server = replace(inner.call(Server, partial(servers.at, self.server.inner_pid)), entrance=())
            except HostError as error:
                way = f"{' '.join(entrance[:-1])} {entrance[-1][:12]}"
                raise HostError(error.kind, f"its server runs in a container, and `{way}` fails: {error}") from error
            self.machine = inner
        return self.server

    def take_launch(self, port: int | None = None) -> None:
        if not self.find_server(port):
            raise InputError(
                f"No server of SGLang or vLLM runs {'there' if self.machine.is_remote else 'here'}. Give the launch "
                f"command after `--`, as in: {command.EXAMPLE}"
            )
        self.takes_launch = True

    def ask(
        self, kind: type[Result], analyse: Analysis[Result], words: Sequence[str], options: Options, limit: float | None
    ) -> Result:
        """A login shell seldom has the engine's environment active. A running server shows where that is."""
        options = dataclasses.replace(options, progress=self.progress)
        self.asked = self.asked or (words, options)
        if self.pid is not None:
            self.find_server()
        try:
            task = partial(beside.run, self.server, self.takes_launch, analyse, words, options)
            return self.machine.call(kind, task, limit)
        except NotInstalled:
            if self.server or options.python or not self.machine.is_remote or not self.find_server():
                raise
        return self.ask(kind, analyse, words, options, limit)

    def rehearse(self, kind: type[Result], analyse: Analysis[Result], words: Sequence[str], options: Options) -> Result:
        """On the host with the engine that is installed there, and here with any other."""
        if not options.engine or options.python:
            return self.with_origin(self.ask(kind, analyse, words, options, 3 * options.timeout + 120))

        def with_its_engine(words: list[str], options: Options) -> Result:
            return analyse(words, dataclasses.replace(options, engine=self.engine(words, options.engine or "")))

        return self.with_origin(self.rehearse_here(kind, with_its_engine, words, options))

    def rehearse_here(
        self, kind: type[Result], analyse: Analysis[Result], words: Sequence[str], options: Options
    ) -> Result:
        if not self.machine.is_remote:
            return self.ask(kind, analyse, words, options, None)
        taken = self.ask(likeness.Likeness, partial(likeness.take, self.exported), words, options, 120)
        with ONE_AT_A_TIME:
            return likeness.rehearse(taken, kind, analyse, dataclasses.replace(options, progress=self.progress))

    def engine(self, words: Sequence[str], choice: str) -> str:
        """What `--engine` comes to on this machine."""
        if not isinstance(self.machine, Remote):
            return choice
        return trees.runnable(self.machine, command.parse(words).engine, choice, self.progress)

    def with_origin(self, result: Result) -> Result:
        for note in reversed(self.deployment.notes) if self.deployment else ():
            result = noted(result, note, "launch-file")
        if self.server is None:
            return result
        inside = " in its container" if self.machines[1:] else ""
        taken = "launch is that" if self.takes_launch else "interpreter is that"
        return noted(result, f"The {taken} of the running server (process {self.server.pid}{inside}).")

    def source(
        self, choice: str | None, python: str | None, name: str | None = None, with_libraries: bool = True
    ) -> Source:
        """As `sources.find`, with the files on this machine."""
        if choice and not python and isinstance(self.machine, Remote) and not trees.is_on(self.machine, choice):
            return sources.find(choice, None, self.progress, name)
        found = self.ask(Source, partial(_source, name, choice), [], Options(engine=choice, python=python), 120)
        return (
            trees.copy(self.machine, found, self.progress, with_libraries)
            if isinstance(self.machine, Remote)
            else found
        )

    def cards(self) -> Cards:
        return self.machine.call(Cards, installed_cards.ask)

    def facts(self) -> facts.Facts:
        """Of the cards, and of the engine if the command has asked for one."""
        if self.asked:
            with suppress(InputError):
                return self.machine.call(
                    facts.Facts, partial(beside.run, self.server, self.takes_launch, facts.of_engine, *self.asked)
                )
        return self.machine.call(facts.Facts, facts.of_cards)
