"""Runs jobs on this machine. It must live in a process that `guard.guarded` has set up."""

from __future__ import annotations

import os
import time
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor.execution.jobs import Job
from proctor.execution.loop import Loop
from proctor.execution.orphans import Orphans
from proctor.execution.output import Output
from proctor.execution.spawn import MissingProgram, Refusal, Spawner, Variables
from proctor.execution.supervised import Services, Supervised
from proctor.frameworks.environment import child_environment
from proctor.launchers.base import wrapped
from proctor.model.command import Command, Environment
from proctor.model.evidence import Activity, Outcome, Stop
from proctor.model.test import MessageKind

if TYPE_CHECKING:
    from proctor.execution.scratch_folder import ScratchFolder
    from proctor.execution.watching import Watcher
    from proctor.observing.observer import Observer


class Executor:
    def __init__(
        self, folder: Path, share_stdin: bool = True, observer: Observer | None = None
    ) -> None:
        """`folder` is the run folder, with its `logs/`."""
        self.loop = Loop()
        self._folder = folder
        self._observer = observer
        self._services = Services(self.loop, Spawner(share_stdin), Orphans())
        self._running: dict[int, Supervised] = {}
        self._unreaped: dict[int, Supervised] = {}
        self._refused: list[Outcome] = []

    def start(self, job: Job) -> None:
        """Starts a job. Its outcome comes from `wait`, even if it cannot be started."""
        watcher, outcome = None, Outcome(job.number)
        given = job.recipe.command
        command = replace(given, argv=job.argv, env=given.env + job.env)
        try:
            _check_files(job)
            watcher = self._watcher(job, command)
            self._launch(job, command, watcher)
            return
        except (Refusal, ValueError) as error:
            outcome.refusal = str(error)
            if isinstance(error, MissingProgram):
                outcome.refusal_kind = MessageKind.NOT_BUILT
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            outcome.fault = f"cannot prepare to run {job.label}: {place}{error.strerror}"
        self._forget(job.number)
        if watcher:
            watcher.finish(Outcome(job.number), b"")
        self._refused.append(outcome)

    def wait(self, timeout: float) -> list[Outcome]:
        """Returns the outcomes of the jobs that ended, after `timeout` seconds at most."""
        if self._refused:
            refused, self._refused = self._refused, []
            return refused
        now = time.monotonic()
        for job in self._running.values():
            timeout = min(timeout, job.wake_at(now) - now)
        self.loop.turn(timeout)
        now = time.monotonic()
        self._reap(now)
        return [self._finish(job) for job in tuple(self._running.values()) if job.advance(now)]

    def admit(self, number: int) -> None:
        if job := self._running.get(number):
            job.admit(time.monotonic())

    def cancel(self, number: int) -> None:
        if job := self._running.get(number):
            job.stop(Stop.CANCELLED, time.monotonic())

    def excuse(self, since: float) -> None:
        """Takes the time since then, in which they were suspended, off the jobs' clocks."""
        for job in self._running.values():
            job.excuse(since, time.monotonic())

    def activities(self) -> list[Activity]:
        now = time.monotonic()
        return [job.activity(now) for job in self._running.values()]

    def _watcher(self, job: Job, command: Command) -> Watcher | None:
        mpi = command.mpi
        if not (mpi or job.watch or job.scratch_variables):
            return None
        from proctor.execution.watching import ProcessWatcher, RankWatcher

        if mpi:
            return RankWatcher(job, command, mpi, self._folder / "ranks" / str(job.number))
        return ProcessWatcher(job, command, self._scratch, self.loop)

    @cached_property
    def _scratch(self) -> ScratchFolder:
        from proctor.execution.scratch_folder import ScratchFolder

        folder = ScratchFolder()
        if self._observer:
            self._observer.ignore(Path(folder.root))
        return folder

    def _launch(self, job: Job, command: Command, watcher: Watcher | None) -> None:
        _, spawner, orphans = self._services
        argv = watcher.argv if watcher else wrapped(command.launchers, command.argv)
        added = dict(watcher.env) if watcher else {}
        env = _variables(command.env, tuple(added))
        for name, value in added.items():
            env.change(name, value or "")
        output = Output(self._folder, job)
        reader, writer = os.pipe()
        try:
            group = orphans.add_job(job.number, reader)
            spawn = partial(spawner.start, command, argv, env, writer, job.cpus, group)
            if job.is_observed and self._observer:
                pid = self._observer.start(job.number, spawn, _required_files(job))
            else:
                pid = spawn()
        except (Refusal, OSError):
            os.close(reader)
            raise
        finally:
            os.close(writer)
        os.set_blocking(reader, False)
        orphans.exempt.add(pid)
        started = Supervised(job, pid, reader, output, self._services, time.monotonic())
        started.watcher = watcher
        if watcher:
            watcher.started(pid)
        self._running[job.number] = self._unreaped[pid] = started

    def _reap(self, now: float) -> None:
        while True:
            try:
                ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return
            if not ended:
                return
            if (job := self._unreaped.get(ended.si_pid)) and job.watcher:
                job.watcher.exited()
            pid, status = os.waitpid(ended.si_pid, 0)
            self._services.orphans.reaped(pid)
            if job := self._unreaped.pop(pid, None):
                job.exited(os.waitstatus_to_exitcode(status), now)

    def _finish(self, job: Supervised) -> Outcome:
        number = job.job.number
        outcome = job.finish()
        del self._running[number]
        self._forget(number, was_stopped=bool(outcome.stop))
        return outcome

    def _forget(self, number: int, was_stopped: bool = False) -> None:
        self._services.orphans.remove_job(number, was_stopped)
        if self._observer:
            self._observer.finish(number)


@lru_cache(maxsize=64)
def _variables(changes: Environment, added: tuple[str, ...]) -> Variables:
    """Returns the variables of a process, with room for the `added` ones."""
    return Variables(child_environment(changes) | dict.fromkeys(added, ""))


def _required_files(job: Job) -> list[str]:
    folder = job.recipe.command.cwd or ""
    return [os.path.join(folder, name) for name in job.recipe.rules.required_files]


def _check_files(job: Job) -> None:
    command, rules = job.recipe.command, job.recipe.rules
    if not command.argv:
        raise Refusal("it has no command")
    for name in rules.required_files:
        if not os.path.exists(os.path.join(command.cwd or "", name)):
            raise Refusal(f"the required file {name} is missing")
