"""Prints lines for a person.

A reader that stalls or has gone away (`| head`) never stops a run.
"""

import os
import re
import select
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import TextIO

from proctor.support.escaping import inert

MOST_BYTES_IN_MEMORY = 8 << 20
LAST_PATIENCE = 1.0


class _Backlog:
    """The text that a slow reader (`| less`) has yet to take, on stdout and stderr, in order."""

    def __init__(self) -> None:
        self._data = SpooledTemporaryFile(MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        self._pieces: deque[tuple[TextIO, int]] = deque()
        self._position = 0

    def add(self, stream: TextIO, text: str) -> None:
        """Writes what the reader takes at once, and keeps the rest."""
        data = memoryview(text.encode(stream.encoding, "backslashreplace"))
        while data and not self._pieces and _has_room(stream, 0):
            data = data[_write_start(stream, data) :]
        if data:
            self._data.seek(0, os.SEEK_END)
            self._pieces.append((stream, self._data.write(data)))

    def pass_on(self, patience: float | None) -> None:
        while self._pieces and _has_room(self._pieces[0][0], patience):
            stream, size = self._pieces[0]
            self._data.seek(self._position)
            written = _write_start(stream, self._data.read(min(size, select.PIPE_BUF)))
            self._position += written
            self._pieces[0] = stream, size - written
            if written == size:
                self._pieces.popleft()
        if self._position and not self._pieces:
            self._data.truncate(0)
            self._position = 0


def _has_room(stream: TextIO, patience: float | None) -> bool:
    return bool(select.select([], [stream], [], patience)[1])


def _write_start(stream: TextIO, data: bytes | memoryview) -> int:
    """Writes as much as cannot block a stream that has room. Returns the bytes dealt with."""
    with _surviving_its_reader(stream):
        return os.write(stream.fileno(), data[: select.PIPE_BUF])
    return len(data)


_stdout_is_data = False
_backlog: _Backlog | None = None
_log: TextIO | None = None
_log_is_console = False


def reserve_stdout() -> None:
    """Sends the console to stderr, because stdout carries a document."""
    global _stdout_is_data
    _stdout_is_data = True


def log_to(path: str, alone: bool) -> None:
    """Copies every line to a file. With `alone`, the console's lines go nowhere else."""
    global _log, _log_is_console
    _log = open(path, "w", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
    _log_is_console = alone


def console_stream() -> TextIO:
    if _log and _log_is_console:
        return _log
    return sys.stderr if _stdout_is_data else sys.stdout


def write(stream: TextIO, text: str) -> None:
    log(text)
    if stream is not _log:
        draw(stream, text)


def log(text: str) -> None:
    if _log:
        with _surviving_its_reader(_log):
            _log.write(re.sub(r"\x1b\[[0-9;]*m", "", text))
            _log.flush()


def draw(stream: TextIO, text: str) -> None:
    """Writes text to the screen, and not to the log file."""
    if _backlog and stream in (sys.__stdout__, sys.__stderr__):
        with suppress(OSError):
            _backlog.add(stream, text)
        _backlog.pass_on(0)
        return
    with _surviving_its_reader(stream):
        stream.write(text)
        stream.flush()


@contextmanager
def never_waiting() -> Iterator[None]:
    """Lets the run go on while a reader stalls.

    Without a last `wait_for_reader`, the reader may lose lines.
    """
    global _backlog
    _backlog = _Backlog()
    try:
        yield
    finally:
        _backlog.pass_on(LAST_PATIENCE)
        _backlog = None


def catch_up() -> None:
    if _backlog:
        _backlog.pass_on(0)


def wait_for_reader() -> None:
    if _backlog:
        _backlog.pass_on(None)


@contextmanager
def _surviving_its_reader(stream: TextIO) -> Iterator[None]:
    """Discards all further output to a stream once a write to it fails."""
    try:
        yield
    except OSError:
        null = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null, stream.fileno())
        os.close(null)


def say(text: str) -> None:
    """Prints a line on the console. As in a warning or an error, a program's words stay text."""
    write(console_stream(), inert(text) + "\n")


def warn(text: str) -> None:
    write(sys.stderr, inert(f"proctor: warning: {text}\n"))


def error(text: str) -> None:
    write(sys.stderr, inert(f"proctor: error: {text}\n"))
