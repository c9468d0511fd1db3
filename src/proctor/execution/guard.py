"""Makes sure that no descendant outlives proctor, even after SIGKILL.

The process that the user started forks once and only waits. Its child does the work, in a session
of its own. Both adopt orphans, so whichever of them survives finds every descendant among its own
children, and ends it.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

from proctor.model.errors import ExitCode, Interrupted
from proctor.support import processes

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
PARENT_DIED = signal.SIGUSR2
PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15
PR_SET_CHILD_SUBREAPER = 36

at_exit: list[Callable[[], None]] = []
"""Called after the last descendant has gone, however the work ended."""


def guarded(work: Callable[[], int]) -> int:
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # A shell may have given us children before it ran `exec proctor`. They are not ours to end.
    inherited = set(processes.children(os.getpid()))
    parent = os.getpid()
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    worker = os.fork()
    if worker:
        return _wait_for(worker, inherited)

    os.setsid()
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Another name, so that `killall -9 proctor` leaves one of the two to clean up.
    prctl(PR_SET_NAME, b"test-supervisor", 0, 0, 0)
    signal.signal(PARENT_DIED, _abandon)
    prctl(PR_SET_PDEATHSIG, int(PARENT_DIED), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(ExitCode.ERROR)
    return _work(work)


def on_stop(handler: Callable[[int], None]) -> None:
    """Call `handler` for each signal that asks to stop, except those that `nohup` turned off."""
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: handler(received))


def interrupt(number: int) -> None:
    on_stop(lambda _: None)
    raise Interrupted(number)


def _work(work: Callable[[], int]) -> NoReturn:
    code: int = ExitCode.ERROR
    try:
        on_stop(interrupt)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        code = work()
        sys.stdout.flush()
    except Interrupted as interruption:
        code = interruption.exit_code
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        _leave(code, grace=1.0)


def _abandon(_number: int, _frame: FrameType | None) -> None:
    _leave(128 + signal.SIGKILL, grace=0.3)


def _leave(code: int, grace: float) -> NoReturn:
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, (*STOP_SIGNALS, PARENT_DIED))
        processes.end_descendants(grace)
        for step in at_exit:
            step()
    finally:
        os._exit(code)


def _wait_for(worker: int, inherited: set[int]) -> int:
    on_stop(lambda number: os.kill(worker, number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    # Leave it unreaped until signals are off, so that its pid cannot be reused under the handler.
    os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
    on_stop(lambda _: None)
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    if code >= 0:
        return code
    processes.end_descendants(spare=inherited)
    print(f"proctor: error: the run was ended by signal {-code}", file=sys.stderr)
    return 128 - code
