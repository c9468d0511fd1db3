"""Asking a debugger for the stacks of a running process, on that process's own host."""

import fcntl
import marshal
import os
import shutil
import subprocess
from contextlib import suppress

from proctor.support import processes

AT_ONCE = 4
MAX_BYTES_EACH = 256 << 10
FRAMES = "500"
COMMANDS = (
    ("eu-stack", "--source", "-n", FRAMES, "-p"),
    (
        "gdb", "-nx", "-batch", "-iex", "set auto-load off",
        "-ex", f"thread apply all -ascending bt {FRAMES}", "-p",
    ),
)  # fmt: skip
HARMFUL_VARIABLES = ("LD_PRELOAD", "DEBUGINFOD_URLS")
"""The first is meant for the test, and the second would have the debugger wait for a server."""
NONE_INSTALLED = b"[proctor: install elfutils or gdb to see the stacks of hung tests]\n"


def command() -> tuple[str, ...] | None:
    """Returns the words before a pid that print the stacks of its threads, the main one first."""
    return next((argv for argv in COMMANDS if shutil.which(argv[0])), None)


def with_advice(printed: bytes) -> bytes:
    if b"Operation not permitted" in printed:
        return printed + b"[proctor: allow it with: sysctl kernel.yama.ptrace_scope=0]\n"
    return printed


def save_stacks(root: int, file: str, lock_file: str) -> None:
    """Writes the command line and the stacks of a process and of each descendant, as marshal.

    Those who name the same `lock_file` take turns, since a debugger may need gigabytes.
    """
    with open(lock_file, "w") as lock:
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        running = filter(processes.is_running, processes.with_descendants([root]))
        stacks = [(processes.command_line(pid), _stacks_of(pid)) for pid in running]
    with open(f"{file}.new", "wb") as unfinished:
        marshal.dump(stacks, unfinished, 2)
    os.replace(f"{file}.new", file)


def _stacks_of(pid: int) -> bytes:
    if (argv := command()) is None:
        return NONE_INSTALLED
    env = {name: value for name, value in os.environ.items() if name not in HARMFUL_VARIABLES}
    finished = subprocess.run(
        [*argv, str(pid)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
    )
    return with_advice(finished.stdout[:MAX_BYTES_EACH])
