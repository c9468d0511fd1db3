"""The program that the launcher starts in place of each rank, on the rank's own host.

It runs from the attempt's folder, so it imports only what `shipping` puts there, and little of the
standard library. It is two processes. The first stands for the rank: it takes the launcher's
signals and ends as the rank did. The second, the keeper, is the rank's parent and has a process
group of its own, so that it outlives a SIGKILL from the launcher and can end what is left.
"""

from __future__ import annotations

import ctypes
import marshal
import os
import resource
import select
import signal
import sys
import time
from contextlib import suppress

from proctor.evidence.collector import Collector
from proctor.evidence.relay import Relay
from proctor.launchers.mpi.libraries import LibraryCheck
from proctor.support import processes

TYPE_CHECKING = False  # Importing `typing` would slow down the start of every rank.
if TYPE_CHECKING:
    from typing import Any, NoReturn

PROCESS_NAME = b"rank-supervisor"
HEARTBEAT = "heartbeat"
SIZE_THAT_ASKS_FOR_STACKS = 1
HELD = "held"
ORDERS = "orders"
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
FORWARDED_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGABRT)
PR_SET_PDEATHSIG, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 1, 15, 36
POLL_SECONDS = 0.25
HELD_POLL_SECONDS = 0.05
LONGEST_GAP = 2.0
GRACE_SECONDS = 0.5
CANNOT_RUN = 127
CANNOT_WRITE = "proctor: error: a rank cannot write to the run folder"

prctl = ctypes.CDLL(None).prctl
IGNORED_BY_LAUNCHER = [
    number
    for number in (signal.SIGCHLD, *STOP_SIGNALS)
    if signal.getsignal(number) == signal.SIG_IGN
]
"""Those of the signals that we handle. The rank ignores them, as it would without us."""


class Heartbeat:
    """A file that proctor touches while the test may run. Clocks of hosts need not agree."""

    def __init__(self, folder: str, seconds: float) -> None:
        self._path = os.path.join(folder, HEARTBEAT)
        self._seconds = seconds
        self._stamp = 0
        self.asks_for_stacks = False
        self._silence = 0.0
        self._last_look = time.monotonic()

    def is_alive(self) -> bool:
        try:
            # Opening it, unlike stat, makes an NFS client ask the server.
            with open(self._path, "rb") as file:
                status = os.fstat(file.fileno())
            stamp = status.st_mtime_ns
            self.asks_for_stacks = status.st_size == SIZE_THAT_ASKS_FOR_STACKS
        except FileNotFoundError:
            return False
        except OSError:
            stamp = self._stamp
        now = time.monotonic()
        # A long gap means that we were suspended, and then proctor may have been too.
        self._silence += min(now - self._last_look, LONGEST_GAP)
        self._last_look = now
        if stamp != self._stamp:
            self._stamp, self._silence = stamp, 0.0
        return self._silence < self._seconds


class Keeper:
    """Starts one rank, collects its evidence, and ends what it leaves behind."""

    def __init__(self, folder: str, tether: int) -> None:
        with open(os.path.join(folder, ORDERS), "rb") as file:
            self._orders: dict[str, Any] = marshal.load(file)
        rank, self._stem = _claim_rank(folder, self._orders["rank_variables"])
        self._heartbeat = Heartbeat(folder, self._orders["heartbeat_timeout"])
        self._tether = tether
        self._held_file = os.path.join(folder, HELD) if self._orders["is_held"] else ""
        self._collector = Collector(
            self._stem, self._orders["program"], rank, is_held=self._orders["is_held"]
        )
        self._record: dict[str, object] = {"host": os.uname().nodename, "keeper": os.getpid()}
        self._saved = ""
        self._relay: Relay | None = None
        self._folder, self._rank = folder, rank
        self._has_begun_stacks = False

    def run(self, group: int) -> int | None:
        """Returns the rank's exit code, or None if it was stopped."""
        self._save()
        code = None
        try:
            if self._heartbeat.is_alive():
                code = self._supervise(group)
        except OSError as error:
            self._record["error"] = str(error)
            code = CANNOT_RUN
        finally:
            self._pass_output_on()
            processes.end_descendants(GRACE_SECONDS)
        if self._relay:
            self._relay.drain()
        self._collector.close()
        self._record.update(code=code, ended=True)
        self._save()
        return code

    def _supervise(self, group: int) -> int | None:
        env = processes.variables(os.getpid())  # Python changes its own, such as the locale.
        wakeup = _wake_on_signals()
        argv, variables = self._collector.fill(self._orders["argv"], self._orders["variables"])
        if self._orders["keywords"]:
            copy = self._collector.collected().events = f"{self._stem}.printed"
            self._relay = Relay(copy, self._orders["keywords"])
        if self._orders["raises_memory_lock"]:
            # A login's soft limit is too low for the buffers that network cards pin.
            _, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (hard, hard))
        self._collector.started(_spawn(argv, env | variables, group, self._relay))
        code = self._watch(self._collector.pid, wakeup, LibraryCheck(self._collector.pid, env))
        if code is not None:
            left = processes.with_descendants(processes.children(os.getpid()))
            running = filter(processes.is_running, left)
            self._record["leaked"] = [processes.command_line(pid) for pid in running]
        return code

    def _watch(self, rank: int, wakeup: int, library: LibraryCheck) -> int | None:
        heartbeat_due = 0.0
        watched = [self._tether, wakeup]
        if self._collector.descriptor is not None:
            watched.append(self._collector.descriptor)
        self._save()
        while True:
            seconds = HELD_POLL_SECONDS if self._is_still_held() else POLL_SECONDS
            seconds = min(seconds, library.interval())
            ready = _readable(watched, seconds, self._relay)
            self._pass_output_on()
            library.look()
            signals = os.read(wakeup, 256) if wakeup in ready else b""
            self._collector.collect()
            self._save()
            stopped = self._tether in ready or any(number in signals for number in STOP_SIGNALS)
            if time.monotonic() >= heartbeat_due:
                stopped = stopped or not self._heartbeat.is_alive()
                heartbeat_due = time.monotonic() + POLL_SECONDS
                if self._heartbeat.asks_for_stacks and not self._has_begun_stacks:
                    self._begin_stacks(rank)
            code = _reap(rank, self._collector)
            if code is not None and -code in (*STOP_SIGNALS, signal.SIGKILL):
                # If the launcher signalled the group, the first process is about to say so.
                if not _readable([self._tether], 0 if stopped else POLL_SECONDS):
                    return None if stopped else code
                # A SIGKILL that spared the first process did not come from the launcher.
                return code if -code == signal.SIGKILL and os.read(self._tether, 1) else None
            if code is not None or stopped:
                return code

    def _begin_stacks(self, pid: int) -> None:
        """Saves the rank's stacks from a child, so that we can still be told to stop."""
        self._has_begun_stacks = True
        if os.fork():
            return
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            _save_stacks(self._folder, self._rank, pid)
        finally:
            os._exit(0)

    def _pass_output_on(self) -> None:
        if self._relay:
            self._relay.pass_on()

    def _is_still_held(self) -> bool:
        """Returns whether the rank must go on waiting, and admits it once it need not."""
        if self._held_file:
            try:
                os.close(os.open(self._held_file, os.O_RDONLY))
            except FileNotFoundError:
                self._held_file = ""
                self._collector.admit()
        return bool(self._held_file)

    def _save(self) -> None:
        """Adds a line to the rank's file, as a Python literal: `json` is slow to import."""
        state = ascii({**self._record, "seen": vars(self._collector.collected())})
        if state != self._saved:
            self._saved = state
            with open(f"{self._stem}.state", "ab") as file:
                file.write(f"{state}\n".encode())


def _claim_rank(folder: str, variables: list[str]) -> tuple[int, str]:
    """Returns this rank's number, and the start of its files' names.

    Where the launcher does not tell the rank, it is the first that no one has taken.
    """
    told = (os.environ.get(name, "") for name in variables)
    rank = int(next((value for value in told if value.isdecimal()), 0))
    while True:
        stem = os.path.join(folder, f"rank-{rank}")
        with suppress(FileExistsError), open(f"{stem}.state", "xb"):
            return rank, stem
        rank += 1


def _save_stacks(folder: str, rank: int, pid: int) -> None:
    from proctor.evidence import debuggers

    lock = f"{folder}/{os.uname().nodename}.stacks-lock-{rank % debuggers.AT_ONCE}"
    debuggers.save_stacks(pid, f"{folder}/rank-{rank}.stacks", lock)


def _spawn(argv: list[str], env: dict[str, str], group: int, relay: Relay | None) -> int:
    errors, report = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
            # The group is gone if the launcher has killed it, and then the keeper ends this rank.
            with suppress(PermissionError):
                os.setpgid(0, group)
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            for number in IGNORED_BY_LAUNCHER:
                signal.signal(number, signal.SIG_IGN)
            if relay:
                relay.attach()
            with suppress(FileNotFoundError):
                os.execvpe(argv[0], argv, env)
            # Launchers look in the working directory too.
            os.execve(argv[0], argv, env)
        except OSError as error:
            os.write(report, os.fsencode(f"cannot run {argv[0]}: {error.strerror}"))
        finally:
            os._exit(CANNOT_RUN)
    os.close(report)
    if relay:
        relay.detach()
    with open(errors, "rb") as pipe:
        if failure := pipe.read():
            raise OSError(failure.decode(errors="replace"))
    return pid


def _reap(pid: int, collector: Collector | None = None) -> int | None:
    """Returns the exit code of the process if it has ended. Also reaps adopted orphans."""
    while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if collector and ended.si_pid == pid:
            collector.exited()
        status = os.waitpid(ended.si_pid, 0)[1]
        if ended.si_pid == pid:
            return os.waitstatus_to_exitcode(status)
    return None


def _readable(descriptors: list[int], seconds: float, relay: Relay | None = None) -> set[int]:
    """Returns the descriptors that are ready. It also returns when the relay has work."""
    poll = select.poll()
    if relay:
        for descriptor, event in relay.awaited().items():
            poll.register(descriptor, event)
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poll.poll(seconds * 1000)}


def _wake_on_signals() -> int:
    wakeup, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *STOP_SIGNALS):
        signal.signal(number, lambda *_: None)
    return wakeup


def _exit_as(code: int) -> NoReturn:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError, ValueError):
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, set(signal.valid_signals()) - {-code})
        os.kill(os.getpid(), -code)
    # No exit handlers: a preloaded sanitizer would report Python's leaks as the rank's.
    os._exit(code if code >= 0 else 128 - code)


def _stand_in(keeper: int, tether: int, launcher: int) -> NoReturn:
    """Waits for the keeper, and ends as it did.

    Closing the tether, which a SIGKILL does too, tells the keeper to stop.
    """
    awaited = {signal.SIGCHLD, *STOP_SIGNALS}
    signal.pthread_sigmask(signal.SIG_BLOCK, {*awaited, *FORWARDED_SIGNALS})
    with open(tether, "wb") as pipe:
        while (code := _reap(keeper)) is None:
            received = signal.sigtimedwait(awaited, POLL_SECONDS)
            # A parent-death signal would also come when the launcher's forking thread ends.
            is_asked = received and received.si_signo in STOP_SIGNALS
            if (is_asked or os.getppid() != launcher) and not pipe.closed:
                with suppress(OSError):
                    os.write(tether, b"." if is_asked else b"")
                pipe.close()
    processes.end_descendants(GRACE_SECONDS)
    _exit_as(code)


def main() -> NoReturn:
    """Supervises a rank. Given the number and the pid of one, it only saves that one's stacks."""
    folder = os.path.dirname(sys.argv[0])
    if sys.argv[1:]:
        _save_stacks(folder, *map(int, sys.argv[1:]))
        os._exit(0)
    prctl(PR_SET_NAME, PROCESS_NAME, 0, 0, 0)
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    group, launcher = os.getpgrp(), os.getppid()
    tether, tether_end = os.pipe()
    if keeper := os.fork():
        _stand_in(keeper, tether_end, launcher)
    os.close(tether_end)
    os.setpgid(0, 0)
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        code = Keeper(folder, tether).run(group)
    except OSError as error:
        print(f"{CANNOT_WRITE}: {error}", file=sys.stderr)
        code = CANNOT_RUN
    _exit_as(-signal.SIGTERM if code is None else code)
