"""Starts jobs under a seccomp filter, and answers the held calls of each from a thread of its own.

A test and its thread then take turns on one CPU. The threads must belong to an ancestor of the
tests, since no other process may read their memory on most systems.
If proctor dies, the kernel fails the held calls, so no test waits for ever.
"""

import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import NamedTuple

from proctor.observing import calls, seccomp
from proctor.observing.accesses import Accesses
from proctor.observing.files import Files, Input
from proctor.observing.states import States

M_TRIM_THRESHOLD = -1
ALL_SIGNALS = signal.valid_signals()


class Observation(NamedTuple):
    inputs: list[Input]
    incomplete_because: str | None
    """Why the job may have further inputs."""


class Observer:
    def __init__(self, states: States) -> None:
        """Raises `seccomp.Unavailable` if this machine does not let us observe."""
        self._filter = seccomp.Filter()
        os.close(_in_new_thread(self._filter.install))
        _keep_free_from_opening_files()
        self._files = Files(states)
        self.ignore = self._files.ignore
        self.writers_of = self._files.writers_of
        self._jobs: dict[int, Accesses] = {}

    def start(self, number: int, spawn: Callable[[], int], required_files: Iterable[str]) -> int:
        """Calls `spawn`, which starts the job's process, and returns its result.

        A filter holds for one thread and its children, so each job is started by a new thread.
        The folder that this enters, and its search along PATH, count as the job's.
        """
        accesses = self._jobs[number] = Accesses(number, self._files)
        listeners: SimpleQueue[int | None] = SimpleQueue()
        threading.Thread(target=self._answer, args=(listeners, accesses), daemon=True).start()

        def spawn_filtered() -> int:
            # The end of another job must not interrupt a held call. The child gets its own mask.
            signal.pthread_sigmask(signal.SIG_BLOCK, ALL_SIGNALS)
            try:
                listeners.put(self._filter.install())
            except seccomp.Unavailable as error:
                accesses.incomplete_because = str(error)
                listeners.put(None)
            for path in required_files:
                os.path.exists(path)  # This makes it an input.
            return spawn()

        return _in_new_thread(spawn_filtered)

    def observation(self, number: int) -> Observation | None:
        """Returns what a job has used so far, or None if it ran unobserved.

        A server that a job leaves running adds to that for as long as it lives.
        """
        if (accesses := self._jobs.get(number)) is None:
            return None
        return Observation(list(accesses.inputs.copy().values()), accesses.incomplete_because)

    def _answer(self, listeners: SimpleQueue[int | None], accesses: Accesses) -> None:
        """Answers the calls of one job, until its last process has gone."""
        signal.pthread_sigmask(signal.SIG_BLOCK, ALL_SIGNALS)
        if (listener := listeners.get()) is not None:
            try:
                calls.follow(self._filter.held_calls(listener), accesses)
            finally:
                os.close(listener)


def _keep_free_from_opening_files() -> None:
    """Stops glibc from shrinking a thread's heap, for which it would read a file in /proc.

    A filtered thread that did so while holding Python's lock could never be answered.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def _in_new_thread(function: Callable[[], int]) -> int:
    """Returns or raises what a function does, when a thread of its own has called it and ended."""
    ends: list[int | Exception] = []

    def call() -> None:
        try:
            ends.append(function())
        except Exception as error:
            ends.append(error)

    thread = threading.Thread(target=call)
    thread.start()
    thread.join()
    if isinstance(ends[0], Exception):
        raise ends[0]
    return ends[0]
