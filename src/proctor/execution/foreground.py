"""`guard.guarded` for work that needs the terminal, and so cannot have a session of its own."""

import ctypes
import os
import signal
from collections.abc import Callable

from proctor.execution import guard
from proctor.support import processes


def in_foreground(work: Callable[[], int]) -> int:
    """No descendant outlives it, unless it gets SIGKILL."""
    ctypes.CDLL(None).prctl(guard.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    inherited = set(processes.children(os.getpid()))
    guard.on_stop(guard.interrupt)
    try:
        return work()
    finally:
        guard.on_stop(lambda _: None)
        processes.end_descendants(spare=inherited)
        for step in guard.at_exit:
            step()
