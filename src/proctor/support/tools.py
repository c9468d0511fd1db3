"""Running helper programs, such as `ctest`, a build or `llvm-cov`, to their end."""

import errno
import os
import re
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from proctor.model.errors import ProctorError
from proctor.support.limits import SizeLimit

EXCERPT_LINES = 40
EXCERPT_BYTES = 8000
LARGEST_BLOCK = 1 << 16
SANITIZER_RUNTIME = r"[^ :]*lib(?:[altm]san|hwasan|ubsan|clang_rt\.)[^ :/]*(?![^ :])"

while_waiting: list[Callable[[], object]] = []
"""Steps that are called whenever a tool has started, to use the time until it ends."""


class Cost(Struct, frozen=True):
    seconds: float = 0.0
    memory: int = 0
    """The most bytes that it held."""


class Finished(Struct, frozen=True):
    code: int
    stdout: bytes
    stderr: bytes
    cost: Cost = Cost()


def run(
    argv: Sequence[str],
    *,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Finished:
    """Runs a program to its end. Raises only if it cannot start or runs out of time."""
    if env is None:
        env = without_sanitizers(os.environ)
    # Files, not pipes: a child left holding a pipe would keep us waiting.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            process = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        except OSError as error:
            place = error.filename or argv[0]
            raise ProctorError(f"cannot run {argv[0]}: {error.strerror}: {place}") from None
        cost = _wait(process, timeout)
        if cost is None:
            said = excerpt(_end_of(out) + _end_of(err))
            raise ProctorError(
                f"{shlex.join(argv)} did not end within {timeout:g} s\n{said}".rstrip()
            )
        for file in out, err:
            SizeLimit.TOOL_OUTPUT.check(f"the output of {argv[0]}", os.fstat(file.fileno()).st_size)
        finished = Finished(process.returncode, _contents(out), _contents(err), cost)
        _check_room(out, argv[0])
        return finished


def without_sanitizers(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables for a tool of our own, which a preloaded sanitizer should not judge."""
    env = dict(variables)
    if "LD_PRELOAD" in env:
        env["LD_PRELOAD"] = re.sub(SANITIZER_RUNTIME, "", env["LD_PRELOAD"])
    return env


def describe_exit(code: int) -> str:
    """Returns the words that complete "it ..." for an exit code, or a signal if negative."""
    if code >= 0:
        return f"exited with code {code}"
    return f"was ended by {signal_name(-code)}"


def signal_name(number: int) -> str:
    names = {int(known): known.name for known in signal.Signals}
    return names.get(number, f"signal {number}")


def excerpt(output: bytes) -> str:
    """Returns the end of a program's output, to go into a message."""
    lines = output[-EXCERPT_BYTES:].decode(errors="replace").splitlines()
    return "\n".join(f"  {line}" for line in lines[-EXCERPT_LINES:])


def _wait(process: "subprocess.Popen[bytes]", timeout: float | None) -> Cost | None:
    """Returns what the process cost, or None if it had to be killed."""
    # In a thread, since `Popen.wait` with a timeout polls, and would cost 25 ms.
    began, costs = time.monotonic(), []

    def reap() -> None:
        with suppress(ChildProcessError):
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            costs.append(Cost(time.monotonic() - began, usage.ru_maxrss * 1024))

    waiter = threading.Thread(target=reap, daemon=True)
    waiter.start()
    try:
        for step in while_waiting:
            step()
        waiter.join(timeout)
        return costs[0] if costs else None
    finally:
        if process.returncode is None:
            process.kill()


def _check_room(file: IO[bytes], program: str) -> None:
    """Raises if the file cannot grow, since what the program wrote may then be cut short."""
    try:
        os.pwrite(file.fileno(), b"\0", os.fstat(file.fileno()).st_size + LARGEST_BLOCK)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise ProctorError(
                f"{tempfile.gettempdir()} is full, so the output of {program} may be lost; "
                "free some space there, or set TMPDIR"
            ) from None


def _end_of(file: IO[bytes]) -> bytes:
    file.seek(max(file.seek(0, os.SEEK_END) - EXCERPT_BYTES, 0))
    return file.read()


def _contents(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
