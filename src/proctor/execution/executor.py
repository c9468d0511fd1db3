"""Runs jobs on this machine. It must live in a process that `guard.guarded` has set up."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.execution import guard
from proctor.execution.jobs import Activity, Job, Outcome, Stop, Watch
from proctor.execution.loop import Loop
from proctor.execution.output import Output
from proctor.execution.spawn import Refusal, Spawner
from proctor.execution.strays import MARKER, Strays
from proctor.execution.supervised import Services, Supervised
from proctor.frameworks.gtest.arguments import FILTER_FLAG, with_flags
from proctor.frameworks.gtest.variables import child_environment
from proctor.model.errors import ProctorError
from proctor.model.test import Environment

if TYPE_CHECKING:
    from proctor.execution.observer import Observer
    from proctor.launchers.mpi.session import RankSession

HEARTBEAT = 1.0


class Executor:
    def __init__(self, folder: Path, share_stdin: bool = True) -> None:
        """`folder` is the run folder, with its `logs/`."""
        self.loop = Loop()
        self._folder = folder
        self._services = Services(self.loop, Spawner(share_stdin), Strays())
        self._running: dict[int, Supervised] = {}
        self._unreaped: dict[int, Supervised] = {}
        self._kept: dict[int, Supervised] = {}
        self._released: list[Supervised] = []
        self._refused: list[Outcome] = []
        self._scratch: Path | None = None
        self._next_heartbeat = 0.0

    def start(self, job: Job) -> None:
        """Its outcome comes from `wait`, even if it cannot be started."""
        observer = None
        try:
            _check_files(job)
            observer = self._observer(job)
            self._launch(job, observer)
        except (Refusal, OSError, ProctorError) as error:
            refusal = str(error) if isinstance(error, Refusal) else f"cannot start it: {error}"
            if observer:
                observer.finish(Outcome(job.number))
            self._refused.append(Outcome(job.number, refusal=refusal))

    def wait(self, timeout: float) -> list[Outcome]:
        """Let the jobs run until something happens, or for `timeout` seconds at most."""
        if self._refused:
            refused, self._refused = self._refused, []
            return refused
        now = time.monotonic()
        for job in (*self._running.values(), *self._released):
            timeout = min(timeout, job.wake_at(now) - now)
        self.loop.turn(timeout)
        now = time.monotonic()
        self._reap(now)
        if now >= self._next_heartbeat:
            self._beat(now)
        for job in tuple(self._released):
            if job.advance(now):
                self._released.remove(job)
                job.finish()
                self._services.strays.remove_job(job.job.number)
        return [self._finish(job) for job in tuple(self._running.values()) if job.advance(now)]

    def cancel(self, number: int) -> None:
        if job := self._running.get(number):
            job.stop(Stop.CANCELLED, time.monotonic())

    def release(self, number: int) -> None:
        """End the children that a job was allowed to keep."""
        if job := self._kept.pop(number, None):
            job.end_children(time.monotonic())
            self._released.append(job)

    def activities(self) -> list[Activity]:
        now = time.monotonic()
        return [job.activity(now) for job in self._running.values()]

    def _observer(self, job: Job) -> Observer | None:
        if job.watch is Watch.NOTHING or job.recipe.mpi:
            return None
        from proctor.execution.observer import Observer

        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="proctor-"))
            guard.last_rites.append(partial(shutil.rmtree, self._scratch, ignore_errors=True))
        return Observer(job, self._scratch / str(job.number), self.loop)

    def _launch(self, job: Job, observer: Observer | None) -> None:
        recipe, strays = job.recipe, self._services.strays
        plain_flags = [] if job.filter is None else [FILTER_FLAG + job.filter]
        argv = with_flags(recipe, observer.flags if observer else plain_flags)
        changes = recipe.command.env + job.env
        env = _encoded_environment(changes).copy()
        env[MARKER] = strays.marker(job.number)
        if observer:
            env |= {os.fsencode(name): os.fsencode(value) for name, value in observer.env.items()}
        argv, ranks = self._on_ranks(job, argv, changes)

        output = Output(self._folder, job)
        reader, writer = os.pipe()
        try:
            pid = self._services.spawner.start(recipe.command, argv, env, writer, job.cpus)
        except Refusal:
            os.close(reader)
            raise
        finally:
            os.close(writer)
        os.set_blocking(reader, False)
        strays.add_job(pid, job.number)
        started = Supervised(job, pid, reader, output, self._services, time.monotonic())
        started.observer, started.ranks = observer, ranks
        if observer and observer.channel:
            observer.channel.pid = pid
        self._running[job.number] = self._unreaped[pid] = started

    def _on_ranks(
        self, job: Job, argv: list[str], changes: Environment
    ) -> tuple[list[str], RankSession | None]:
        mpi = job.recipe.mpi
        if mpi is None:
            return argv, None
        from proctor.launchers.mpi.launch import command_line
        from proctor.launchers.mpi.session import RankSession

        folder = self._folder / "ranks" / str(job.number)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        observed, wrapped = job.watch is Watch.EVENTS, job.watch is Watch.REPORTS
        launch = command_line(mpi, argv, dict(changes), folder, observed, wrapped=wrapped)
        return launch, RankSession(mpi, folder)

    def _reap(self, now: float) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            self._services.strays.reaped(pid)
            if job := self._unreaped.pop(pid, None):
                job.exited(os.waitstatus_to_exitcode(status), now)

    def _beat(self, now: float) -> None:
        self._next_heartbeat = now + HEARTBEAT
        for job in self._running.values():
            if job.ranks:
                job.ranks.tick()

    def _finish(self, job: Supervised) -> Outcome:
        number = job.job.number
        outcome = job.finish()
        del self._running[number]
        if job.job.keeps_children:
            self._kept[number] = job
        else:
            self._services.strays.remove_job(number)
        if report := job.job.recipe.rules.junit_report:
            outcome.junit = _count_cases(report)
        return outcome


@lru_cache(maxsize=64)
def _encoded_environment(changes: Environment) -> dict[bytes, bytes]:
    return {os.fsencode(k): os.fsencode(v) for k, v in child_environment(changes).items()}


def _check_files(job: Job) -> None:
    command, rules = job.recipe.command, job.recipe.rules
    if not command.argv:
        raise Refusal("it has no command")
    for name in rules.required_files:
        if not os.path.exists(os.path.join(command.cwd or "", name)):
            raise Refusal(f"the required file {name} is missing")
    if rules.junit_report:
        Path(rules.junit_report).unlink(missing_ok=True)


def _count_cases(report: str) -> tuple[int, int] | None:
    from xml.etree import ElementTree

    try:
        cases = list(ElementTree.parse(report).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        return None
    return len(cases), sum(case.find("skipped") is not None for case in cases)
