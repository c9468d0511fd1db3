"""Telling which job an orphan came from. Orphans become our children, since we are a subreaper."""

import os
from contextlib import suppress

from proctor.support import processes

MARKER = b"PROCTOR_JOB"


class Strays:
    """Jobs are known by the pid of their first process, which is also their process group's id."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._jobs: dict[int, int] = {}
        self._suspects: dict[int, set[int]] = {}
        # What a build or a pre-test command left running is no test's.
        self.exempt = set(processes.own_children())

    def marker(self, number: int) -> bytes:
        return b"%d.%d" % (self._pid, number)

    def add_job(self, pid: int, number: int) -> None:
        self._jobs[number] = pid
        self.exempt.add(pid)

    def remove_job(self, number: int) -> None:
        pid = self._jobs.pop(number)
        for suspects in self._suspects.values():
            suspects.discard(pid)

    def reaped(self, pid: int) -> None:
        self.exempt.discard(pid)
        self._suspects.pop(pid, None)

    def of(self, job: int) -> list[int]:
        """The job's orphans. One that hides its origin goes with the last job that may own it."""
        found = []
        for pid in processes.own_children():
            if pid not in self.exempt:
                if len(self._suspects.get(pid, ())) != 1:
                    self._investigate(pid)
                if self._suspects[pid] <= {job}:
                    found.append(pid)
        return found

    def _investigate(self, pid: int) -> None:
        jobs = set(self._jobs.values())
        with suppress(OSError):
            if (group := os.getpgid(pid)) in jobs:
                self._suspects[pid] = {group}
                return
        variables = processes.read(pid, "environ").split(b"\0")
        for number, job in self._jobs.items():
            if MARKER + b"=" + self.marker(number) in variables:
                self._suspects[pid] = {job}
                return
        self._suspects.setdefault(pid, jobs)
