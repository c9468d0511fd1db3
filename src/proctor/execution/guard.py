"""Makes sure that no descendant or temporary folder outlives proctor, even after SIGKILL.

The process that the user started forks and only waits. Its child, the supervisor, has a session of
its own, so that no signal to the caller's process group reaches both. Both adopt orphans, so
whichever of them survives finds every descendant among its own children, and ends it.

Without a terminal the supervisor does the work. With one, it first forks a third process, which
stays in the caller's process group and does the work there, so that tests can use the terminal.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Callable, Collection
from types import FrameType
from typing import NoReturn

from proctor.model.errors import ExitCode, Interrupted
from proctor.support import processes, scratch

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1)
PARENT_DIED = signal.SIGUSR2
PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15
PR_SET_CHILD_SUBREAPER = 36
THREAD_STACK_BYTES = 8 << 20

at_exit: list[Callable[[], None]] = []
"""Called after the last descendant has gone, however the work ended."""
stop_requests: list[int] = []
"""The signals that have asked this process to stop."""
is_on_terminal = False
"""Whether the work runs in the caller's process group, on the caller's terminal."""

_prctl = ctypes.CDLL(None).prctl


def guarded(work: Callable[[], int]) -> int:
    """Runs `work` in another process, ends what it leaves behind, and returns its exit code."""
    _adopt_orphans()
    scratch.choose_name()
    # A shell may have given us children before it ran `exec proctor`. They are not ours to end.
    inherited = set(processes.children(os.getpid()))
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    supervisor = _fork()
    if not supervisor:
        _supervise(work)
    return _wait_for(supervisor, inherited)


def _supervise(work: Callable[[], int]) -> NoReturn:
    global is_on_terminal
    # Another name, so that `killall -9 proctor` leaves a process to clean up.
    _prctl(PR_SET_NAME, b"test-supervisor", 0, 0, 0)
    if not _has_terminal():
        os.setsid()
    elif worker := _fork():
        os.setsid()
        signal.signal(PARENT_DIED, lambda *_: os.kill(worker, PARENT_DIED))
        try:
            os._exit(_wait_for(worker, ()))
        finally:
            os._exit(ExitCode.ERROR)
    else:
        is_on_terminal = True
    _work(work)


def leave_terminal() -> None:
    """Gives up the terminal, so that each test can have a process group of its own."""
    global is_on_terminal
    if is_on_terminal:
        os.setsid()
        is_on_terminal = False


def on_stop(handler: Callable[[int], None]) -> None:
    """Calls `handler` for each signal that asks to stop, except one that `nohup` turned off."""

    def handle(number: int, _frame: FrameType | None) -> None:
        stop_requests.append(number)
        handler(number)

    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or not _is_under_nohup():
            signal.signal(number, handle)


def interrupt(number: int) -> None:
    """Raises `Interrupted`, and ignores further signals while the stack unwinds."""
    on_stop(lambda _: None)
    raise Interrupted(number)


def _adopt_orphans() -> None:
    _prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _is_under_nohup() -> bool:
    return signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


def _has_terminal() -> bool:
    """Returns whether tests should share a terminal. Under `nohup` they must outlive it."""
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return not _is_under_nohup()


def _fork() -> int:
    """Forks a child that adopts orphans, and that cleans up and exits when this process dies."""
    parent = os.getpid()
    if child := os.fork():
        return child
    _adopt_orphans()
    signal.signal(PARENT_DIED, lambda *_: _clean_up_and_exit(128 + signal.SIGKILL, grace=0.3))
    _prctl(PR_SET_PDEATHSIG, int(PARENT_DIED), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(ExitCode.ERROR)
    return 0


def _work(work: Callable[[], int]) -> NoReturn:
    import threading

    # A thread's stack would be as large as `ulimit -s`, which can be more than the host's memory.
    threading.stack_size(THREAD_STACK_BYTES)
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
        _clean_up_and_exit(code, grace=1.0)


def _clean_up_and_exit(code: int, grace: float) -> NoReturn:
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, (*STOP_SIGNALS, PARENT_DIED))
        processes.end_descendants(grace)
        for step in at_exit:
            step()
        _sweep_unless_finished(code)
    finally:
        os._exit(code)


def _sweep_unless_finished(code: int) -> None:
    """Removes the temporary folders of work that was cut short. A search of /tmp can be slow."""
    if code not in (ExitCode.OK, ExitCode.TESTS_FAILED):
        scratch.remove_all()


def _wait_for(child: int, inherited: Collection[int]) -> int:
    """Passes stop signals on to the child, and returns its exit code."""
    on_stop(lambda number: os.kill(child, number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    # Leave it unreaped until signals are off, so that its pid cannot be reused under the handler.
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    on_stop(lambda _: None)
    signal.signal(PARENT_DIED, signal.SIG_IGN)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    processes.end_descendants(spare=inherited)
    _sweep_unless_finished(code)
    if code >= 0:
        return code
    print(f"proctor: error: the run was ended by signal {-code}", file=sys.stderr)
    return 128 - code
