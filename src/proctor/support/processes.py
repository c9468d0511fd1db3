"""Finding and signalling our own descendants, by id."""

import os
import signal
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

KERNEL_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")
UNKILLABLE_AFTER = 5.0
PF_FORKNOEXEC = 0x40
STATE, PARENT, FLAGS = 0, 1, 6
"""Places in `_status`."""

_children_files: dict[int, int] = {}


def read(pid: int, name: str) -> bytes:
    """Returns a file of /proc, or nothing if the process has gone."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def children(pid: int) -> list[int]:
    if not KERNEL_LISTS_CHILDREN:
        everyone = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [other for other in everyone if _parent(other) == pid]
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for tid in threads for child in read(pid, f"task/{tid}/children").split()]


def own_children() -> list[int]:
    """Returns the children of our main thread, orphans included, quicker than `children`."""
    pid = os.getpid()
    if not KERNEL_LISTS_CHILDREN:
        return children(pid)
    if pid not in _children_files:
        _children_files[pid] = os.open(f"/proc/{pid}/task/{pid}/children", os.O_RDONLY)
    listed = b""
    while more := os.pread(_children_files[pid], 4096, len(listed)):
        listed += more
        if len(more) < 4000:
            break
    return list(map(int, listed.split()))


def with_descendants(roots: Iterable[int]) -> list[int]:
    found = list(roots)
    for pid in found:
        found.extend(children(pid))
    return found


def is_running(pid: int) -> bool:
    status = _status(pid)
    return bool(status) and status[STATE] != b"Z"


def is_mere_fork(pid: int) -> bool:
    """Returns whether the process has started no program of its own since it was forked."""
    status = _status(pid)
    return bool(status) and bool(int(status[FLAGS]) & PF_FORKNOEXEC)


def runs(pid: int, program: str) -> bool:
    try:
        return os.path.samefile(f"/proc/{pid}/exe", program)
    except OSError:
        return False


def command_line(pid: int) -> str:
    words = read(pid, "cmdline").replace(b"\0", b" ") or read(pid, "comm")
    return words.decode(errors="replace").strip()[:200]


def variables(pid: int) -> dict[str, str]:
    """Returns the environment that a process started with."""
    pairs = (entry.partition("=") for entry in os.fsdecode(read(pid, "environ")).split("\0"))
    return {name: value for name, _, value in pairs if name}


def open_files(pid: int) -> set[str]:
    """Returns what the descriptors of a process point to, such as `socket:[1234]`."""
    targets = set()
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                targets.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return targets


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        if pid > 1:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)


def end_descendants(grace: float = 1.0, spare: Collection[int] = ()) -> None:
    """Sends SIGTERM, then SIGKILL, until this process, a subreaper, has no children."""
    began = time.monotonic()
    warned: set[int] = set()
    while roots := [pid for pid in children(os.getpid()) if pid not in spare]:
        waited = time.monotonic() - began
        if waited > grace + UNKILLABLE_AFTER:
            return
        everyone = set(with_descendants(roots))
        if waited >= grace:
            send(everyone, signal.SIGKILL)
        else:
            send(everyone - warned, signal.SIGTERM)
            warned |= everyone
        time.sleep(min(0.0001 + waited, 0.002))  # Most end at once.
        for pid in roots:
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)


def _parent(pid: int) -> int | None:
    status = _status(pid)
    return int(status[PARENT]) if status else None


def _status(pid: int) -> list[bytes]:
    """Returns the fields of /proc/PID/stat from the state on, or none if the process has gone."""
    return read(pid, "stat").rpartition(b") ")[2].split()
