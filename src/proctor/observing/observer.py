"""Starts jobs so that their use of files is noted, and tells what each has used."""

import ctypes
import os
from collections.abc import Iterable
from typing import NamedTuple

from proctor.observing import seccomp
from proctor.observing.accesses import Accesses
from proctor.observing.files import Files, Input
from proctor.observing.filtered_thread import FilteredThread, Spawn
from proctor.observing.states import States

M_TRIM_THRESHOLD = -1


class Observation(NamedTuple):
    inputs: list[Input]
    incomplete_because: str | None
    """Why the job may have further inputs."""


class Observer:
    def __init__(self, states: States) -> None:
        """Raises `seccomp.Unavailable` if this machine does not let us observe."""
        self._filter = seccomp.Filter()
        _keep_free_from_opening_files()
        self._files = Files(states)
        self._idle = [FilteredThread(self._filter, self._files)]
        self._busy: dict[int, FilteredThread] = {}
        self.ignore = self._files.ignore
        self.outputs = self._files.outputs
        self.outputs_behind = self._files.outputs_behind
        self._jobs: dict[int, Accesses] = {}

    def start(self, number: int, spawn: Spawn, required_files: Iterable[str]) -> int:
        """Calls `spawn`, which starts the job's process, and returns its result.

        The folder that this enters, and its search along PATH, count as the job's.
        """
        accesses = self._jobs[number] = Accesses(number, self._files)
        try:
            thread = self._idle.pop() if self._idle else FilteredThread(self._filter, self._files)
        except seccomp.Unavailable as error:
            accesses.incomplete_because = str(error)
            return spawn()
        self._busy[number] = thread

        def look_and_spawn() -> int:
            for path in required_files:
                os.path.exists(path)  # This makes it an input.
            return spawn()

        return thread.start(look_and_spawn, accesses)

    def finish(self, number: int) -> None:
        """Takes the end of a job. Its thread may start another, unless it has left a server."""
        if thread := self._busy.pop(number, None):
            if thread.may_have_processes():
                self._files.serving.add(number)
                thread.close(then=lambda: self._files.serving.discard(number))
            else:
                self._idle.append(thread)

    def has_seen_all(self, number: int) -> bool:
        return number in self._jobs and not self._jobs[number].incomplete_because

    def observation(self, number: int) -> Observation | None:
        """Returns what a job has used so far, or None if it ran unobserved.

        A server that a job leaves running adds to that for as long as it lives.
        """
        if (accesses := self._jobs.get(number)) is None:
            return None
        return Observation(list(accesses.inputs.copy().values()), accesses.incomplete_because)


def _keep_free_from_opening_files() -> None:
    """Stops glibc from shrinking a thread's heap, for which it would read a file in /proc.

    A filtered thread that did so while holding Python's lock could never be answered.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
