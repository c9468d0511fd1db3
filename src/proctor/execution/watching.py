"""Watches the cases of a job, in its one process or on each of its ranks."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor.evidence.collected import CollectedFiles
from proctor.evidence.collector import Collector
from proctor.execution.jobs import Job
from proctor.execution.loop import Loop
from proctor.frameworks.base import Reader
from proctor.frameworks.registry import framework
from proctor.launchers.base import wrapped
from proctor.model.command import Command, Dialect, Environment, Mpi
from proctor.model.evidence import CaseRun, Outcome, Trace
from proctor.support.limits import SizeLimit, TooLarge

if TYPE_CHECKING:
    from proctor.execution.rank_stacks import RankStacks
    from proctor.execution.scratch_folder import ScratchFolder

READ_SIZE = 1 << 20
FEW_BLOCKS = 16
"""A disk that was full has this many free again, since a process removes its marker at the end."""


class Feeder:
    """Feeds a reader with one process's output or collected files, as they grow."""

    def __init__(self, new_reader: Callable[[], Reader]) -> None:
        self._new_reader = new_reader
        self.reader = self._new_reader()
        self._file: str | None = None
        self._offset = 0
        self._frozen = False
        self._reports = 0

    def printed(self, data: bytes) -> None:
        if self.reader.keywords and not self._frozen:
            self.reader.feed(data)

    def follow(self, seen: CollectedFiles) -> None:
        if self._frozen:
            return
        self._reports = len(seen.reports)
        if seen.events != self._file:
            self.reader, self._file, self._offset = self._new_reader(), seen.events, 0
        if self._file:
            with suppress(OSError), open(self._file, "rb", buffering=0) as events:
                events.seek(self._offset)
                while data := events.read(READ_SIZE):
                    self._offset += len(data)
                    self.reader.feed(data)

    def freeze(self) -> None:
        """Ignores all further evidence, since we have decided to end the process."""
        self._frozen = True

    def finish(self, seen: CollectedFiles, last_output: bytes) -> Trace:
        self.follow(seen)
        if self._frozen:
            from copy import copy

            seen = copy(seen)
            seen.reports = seen.reports[: self._reports]
        try:
            for report in seen.reports:
                SizeLimit.REPORT.check_file(report)
        except TooLarge:
            cause = f"its report is larger than {SizeLimit.REPORT}, which is the limit"
            return Trace(started=True, incomplete_because=cause)
        return self.reader.finish(seen, last_output)


class Watcher(ABC):
    """Follows the cases of one job. Make it first: `argv` and `env` are what starts the job."""

    argv: list[str]
    env: Environment = ()
    grace = 0.0
    """The least time that the job needs to end in good order."""

    def __init__(self, job: Job, command: Command) -> None:
        cases = job.recipe.cases
        self._framework = framework(cases.framework) if cases and job.watch else None
        self._feeders: dict[int, Feeder] = {}
        self._job = job
        self._command = command
        self._program = "" if job.recipe.is_opaque else job.recipe.program

    @property
    def steps(self) -> int:
        """Returns the progress of the slowest rank."""
        return min((reader.steps for reader in self._readers_with_progress()), default=0)

    def slowest(self) -> Trace:
        """Returns the trace of the rank that has ended the fewest cases."""
        traces = [reader.trace for reader in self._readers_with_progress()]
        return min(traces, key=lambda trace: len(trace.cases), default=Trace())

    def unsettled(self) -> list[CaseRun]:
        return [case for feeder in self._feeders.values() for case in feeder.reader.unsettled()]

    def freeze(self) -> None:
        self.follow()
        for feeder in self._feeders.values():
            feeder.freeze()

    @abstractmethod
    def follow(self) -> None: ...

    @abstractmethod
    def finish(self, outcome: Outcome, last_output: bytes) -> None: ...

    @abstractmethod
    def admit(self, pid: int) -> None:
        """Lets a held job begin."""

    def printed(self, data: bytes) -> None:
        """Takes the next piece of the job's output."""
        return

    def started(self, pid: int) -> None:
        return

    def exited(self) -> None:
        """Notes that the process has ended. Call it before reaping."""
        return

    def keep_alive(self) -> None:
        """Tells the supervisors of a held job that proctor is still there."""
        return

    def ask_for_stacks(self, now: float) -> RankStacks | None:
        """Has the running ranks save their stacks. Returns None if there are none."""
        return None

    def stop(self) -> None:
        return

    def has_ended(self) -> bool:
        return True

    def _readers_with_progress(self) -> list[Reader]:
        """Returns the readers that can show progress. Often only one rank has a printer."""
        readers = [feeder.reader for feeder in self._feeders.values()]
        return [reader for reader in readers if reader.steps or not reader.keywords]

    def _new_reader(self) -> Reader:
        assert self._framework
        return self._framework.reader(self._command, self._job.watch, self._job.cases)

    def _observed(self, command: Command, known: int) -> tuple[Command, dict[str, str]]:
        """Returns the command as it is watched, and its variables after the first `known` ones."""
        job = self._job
        if self._framework:
            command = self._framework.observe(command, job.watch, job.size)
        added = (*command.env[known:], *job.scratch_variables)
        return command, {name: value for name, value in added if value is not None}


class ProcessWatcher(Watcher):
    def __init__(self, job: Job, command: Command, scratch: ScratchFolder, loop: Loop) -> None:
        super().__init__(job, command)
        self._scratch, self._loop = scratch, loop
        self._collector = Collector(scratch.new_stem(), self._program, is_held=job.is_held)
        command, variables = self._observed(command, len(command.env))
        argv, variables = self._collector.fill(list(command.argv), variables)
        self.env = tuple(variables.items())
        self.argv = wrapped(command.launchers, argv, self.env)
        if self._framework:
            self._feeders[0] = Feeder(self._new_reader)
        if (descriptor := self._collector.descriptor) is not None:
            loop.watch(descriptor, self._collector.collect, can_wait=True)

    @property
    def steps(self) -> int:
        return self._feeders[0].reader.steps if self._feeders else 0

    def printed(self, data: bytes) -> None:
        for feeder in self._feeders.values():
            feeder.printed(data)

    def started(self, pid: int) -> None:
        self._collector.started(pid)

    def exited(self) -> None:
        self._collector.exited()

    def admit(self, pid: int) -> None:
        self._collector.admit()

    def unsettled(self) -> list[CaseRun]:
        return super().unsettled() if self._collector.collected().trusted else []

    def follow(self) -> None:
        self._collector.collect()
        for feeder in self._feeders.values():
            feeder.follow(self._collector.collected())

    def finish(self, outcome: Outcome, last_output: bytes) -> None:
        if (descriptor := self._collector.descriptor) is not None:
            self._loop.forget(descriptor)
        seen = self._collector.close()
        for feeder in self._feeders.values():
            outcome.trace = feeder.finish(seen, last_output)
            _blame_full_disk(outcome, outcome.trace, self._scratch.path)
        self._scratch.discard(self._collector.paths(), self._collector.folders)


class RankWatcher(Watcher):
    grace = 2.0

    def __init__(self, job: Job, command: Command, mpi: Mpi, folder: Path) -> None:
        """Keeps its files in `folder`, which all hosts share."""
        from proctor.launchers.mpi import shell
        from proctor.launchers.mpi.attempt import MpiAttempt
        from proctor.launchers.mpi.launch import launcher_words

        super().__init__(job, command)
        given = command.env
        if cases := job.recipe.cases:
            command = framework(cases.framework).on_ranks(command)
        command, variables = self._observed(command, len(given))
        place = command.launchers.index(mpi)
        inner = replace(command, launchers=command.launchers[place + 1 :])
        keywords = self._new_reader().keywords if self._framework else ()
        is_plain = not (cases or variables) and shell.can_be_judged_by(job.recipe.rules)
        self._attempt = MpiAttempt(
            mpi,
            folder,
            inner,
            variables,
            self._program,
            is_held=job.is_held,
            keywords=keywords,
            uses_shells=is_plain and shell.can_start(command, mpi),
        )
        words = [*launcher_words(mpi, given), *self._attempt.supervisor]
        self.argv = wrapped(command.launchers[:place], words)
        self._ranks, self._folder = mpi.ranks, folder
        self._stacks: RankStacks | None = None

    @property
    def steps(self) -> int:
        return super().steps if len(self._feeders) >= self._ranks else 0

    def follow(self) -> None:
        self._attempt.send_heartbeat()
        self._attempt.follow_shells()
        if self._framework:
            for rank, seen in self._attempt.collected().items():
                self._feeder(rank).follow(seen)

    def admit(self, pid: int) -> None:
        self._attempt.admit(pid)

    def keep_alive(self) -> None:
        self._attempt.send_heartbeat()

    def ask_for_stacks(self, now: float) -> RankStacks | None:
        from proctor.execution.rank_stacks import RankStacks

        if ranks := self._attempt.running_ranks():
            self._stacks = RankStacks(self._attempt, ranks, now)
        return self._stacks

    def stop(self) -> None:
        self._attempt.stop()

    def has_ended(self) -> bool:
        return self._attempt.has_ended()

    def finish(self, outcome: Outcome, last_output: bytes) -> None:
        seen = self._attempt.collected() if self._framework else {}
        outcome.ranks = self._attempt.ranks()
        # What a rank under a shell leaves behind is also seen as an orphan of the job.
        of_ranks = [child for rank in outcome.ranks for child in rank.leaked]
        outcome.leaked = [child for child in outcome.leaked if child not in of_ranks] + of_ranks
        for rank in outcome.ranks:
            rank.waits = self._stacks.place_of(rank.number) if self._stacks else ""
            if rank.number in seen:
                rank.trace = self._feeder(rank.number).finish(seen[rank.number], last_output)
            if rank.trace.started or rank.error or not rank.ended:
                _blame_full_disk(outcome, rank.trace, self._folder)
        mpi = self._job.recipe.command.mpi
        if outcome.code and not outcome.stop and mpi and mpi.dialect is Dialect.AS_WRITTEN:
            self._attempt.explain_absences(outcome.ranks, last_output)
        self._attempt.tidy()

    def _feeder(self, rank: int) -> Feeder:
        if rank not in self._feeders:
            self._feeders[rank] = Feeder(self._new_reader)
        return self._feeders[rank]


def _blame_full_disk(outcome: Outcome, trace: Trace, folder: Path | str) -> None:
    """Makes it our fault, and no verdict, if evidence is missing and the disk is full."""
    if trace.incomplete_because or trace.passed is None:
        with suppress(OSError):
            disk = os.statvfs(folder)
            if disk.f_blocks and (disk.f_bavail if os.geteuid() else disk.f_bfree) < FEW_BLOCKS:
                outcome.fault = f"cannot record what a test did: {folder}: No space left on device"
