"""A thread under a seccomp filter, which starts jobs, and a second that answers their held calls.

A test and the second thread take turns on one CPU. That thread must belong to an ancestor of the
test, since no other process may read its memory on most systems.
If proctor dies, the kernel fails the held calls, so no test waits for ever.
"""

import os
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import closing
from queue import SimpleQueue

from proctor.observing import seccomp
from proctor.observing.accesses import Accesses
from proctor.observing.calls import Follower
from proctor.observing.files import Files
from proctor.support import processes

NO_JOB = 0
ALL_SIGNALS = signal.valid_signals()

Spawn = Callable[[], int]


class FilteredThread:
    """A filter holds for a thread and all that it starts, so each serves one job at a time."""

    def __init__(self, call_filter: seccomp.Filter, files: Files) -> None:
        """Raises `seccomp.Unavailable` if the kernel refuses the filter."""
        self._follower = Follower(Accesses(NO_JOB, files))
        self._spawns: SimpleQueue[Spawn | None] = SimpleQueue()
        self._results: SimpleQueue[int | Exception] = SimpleQueue()
        self._earlier_children: set[int] = set()
        self._thread = _started(lambda: self._serve(call_filter))
        self._result()
        _allow_one_more_file()
        _started(self._answer)

    def start(self, spawn: Spawn, accesses: Accesses) -> int:
        """Returns or raises what `spawn` does. From now on, held calls are noted in `accesses`."""
        self._earlier_children = set(processes.own_children())
        self._follower.accesses = accesses
        self._spawns.put(spawn)
        return self._result()

    def may_have_processes(self) -> bool:
        """Returns whether a process of its last job may be left.

        Such a process is this thread's child, or is or descends from an orphan that we have
        adopted since the job began. Any new child counts, whoever started it. None can be missed,
        since a child stays in the kernel's lists until the caller's thread reaps it.
        """
        has_child = processes.read(os.getpid(), f"task/{self._thread.native_id}/children")
        return bool(has_child) or not self._earlier_children.issuperset(processes.own_children())

    def close(self, then: Callable[[], None]) -> None:
        """Ends the thread. What it has started is answered until it has gone, and `then` called."""
        self._at_end = then
        self._spawns.put(None)

    def _result(self) -> int:
        if isinstance(result := self._results.get(), Exception):
            raise result
        return result

    def _serve(self, call_filter: seccomp.Filter) -> None:
        try:
            self._listener = call_filter.install()
        except seccomp.Unavailable as error:
            self._results.put(error)
            return
        self._results.put(0)
        while spawn := self._spawns.get():
            try:
                self._results.put(spawn())
            except Exception as error:
                self._results.put(error)
        self._listener.may_be_deserted = True
        os.path.exists(os.devnull)  # A held call, so that the other thread sees that.

    def _answer(self) -> None:
        with closing(self._listener):
            self._follower.follow(self._listener.held_calls())
        self._at_end()


def _allow_one_more_file() -> None:
    """Makes room for a listener, which stays open for as long as a job's server lives."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + 1, hard), hard))


def _started(function: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        # The end of another job must not interrupt a held call. A job gets a mask of its own.
        signal.pthread_sigmask(signal.SIG_BLOCK, ALL_SIGNALS)
        function()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
