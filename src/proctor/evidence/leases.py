"""Files that tell which process opens them for writing.

A lease (fcntl(2)) makes the writer wait in `open` until we let go, and the kernel shows who waits.
"""

import fcntl
import os
import signal
import time
from contextlib import suppress

from proctor.support import processes

PATIENCE = 0.25
"""Seconds to wait for a writer that has broken the lease, and has yet to fall asleep."""
WAITING_PLACE = b"break_lease"
SHARED_MODE = 0o622

_is_hidden: dict[str, bool] = {}


class LeasedFile:
    """A file whose writer waits in `open` until `release` or `renew`.

    Where the file system has no leases it is a plain file, and no writer waits.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._lease = _leased(path)

    @property
    def has_waiting_writer(self) -> bool:
        lease = self._lease
        return lease is not None and fcntl.fcntl(lease, fcntl.F_GETLEASE) != fcntl.F_RDLCK

    def renew(self) -> None:
        """Puts a new leased file in its place, and lets the writers into the old one."""
        lease = _leased(self.path + ".new")
        os.replace(self.path + ".new", self.path)
        self.release()
        self._lease = lease

    def release(self) -> None:
        if self._lease is not None:
            # Closing would not do, while a child that we are starting has a copy.
            with suppress(OSError):
                fcntl.fcntl(self._lease, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            os.close(self._lease)
            self._lease = None


class StartBarrier:
    """A FIFO whose writer waits in `open` until `lift`. A lease would last for only 45 s."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._reader: int | None = None
        os.mkfifo(path, 0o600)
        if _may_be_shared(path):
            os.chmod(path, SHARED_MODE)

    def lift(self) -> None:
        self._reader = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)

    def was_written(self) -> bool:
        """Returns whether anything has been written since the last call."""
        with suppress(BlockingIOError):
            return self._reader is not None and bool(os.read(self._reader, 4096))
        return False

    def close(self) -> None:
        if self._reader is not None:
            os.close(self._reader)
            self._reader = None


def is_waiting(pid: int) -> bool:
    return WAITING_PLACE in processes.read(pid, "wchan")


def waiting_writers(root: int) -> list[int] | None:
    """Returns the processes, from `root` down, that wait for a lease. None if that is unknown."""
    deadline = time.monotonic() + PATIENCE
    while True:
        everyone = list(filter(processes.is_running, processes.with_descendants([root])))
        places = {pid: processes.read(pid, "wchan") for pid in everyone}
        waiting = [pid for pid, place in places.items() if WAITING_PLACE in place]
        # The kernel names no place for a process that runs, or has only just fallen asleep.
        unplaced = [pid for pid, place in places.items() if place in (b"0", b"")]
        if waiting or not unplaced:
            return waiting
        if len(everyone) == 1:
            return everyone
        if time.monotonic() > deadline:
            return None
        time.sleep(0.0001)


def _leased(path: str) -> int | None:
    """Makes the file, and returns the descriptor that holds its lease, if it can have one."""
    lease = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    if _may_be_shared(path):
        os.fchmod(lease, SHARED_MODE)
    try:
        # A signal that wakes the caller's loop anyway.
        fcntl.fcntl(lease, fcntl.F_SETSIG, signal.SIGCHLD)
        fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        os.close(lease)
        return None
    return lease


def _may_be_shared(path: str) -> bool:
    """Returns whether to open the file to a program that root starts and that changes its user.

    That is done only where other users cannot list its folder.
    """
    folder = path.rpartition("/")[0]
    if folder not in _is_hidden:
        _is_hidden[folder] = os.geteuid() == 0 and not os.stat(folder).st_mode & 0o044
    return _is_hidden[folder]
