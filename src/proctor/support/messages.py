"""Lines for a person. A reader that stalls or has gone away (`| head`) never stops a run."""

import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

MOST_BYTES_HELD = 32 << 20

_stdout_is_data = False
_held: bytearray | None = None


def reserve_stdout() -> None:
    """Send the console to stderr, because stdout carries a document."""
    global _stdout_is_data
    _stdout_is_data = True


def console_stream() -> TextIO:
    return sys.stderr if _stdout_is_data else sys.stdout


def write(stream: TextIO, text: str) -> None:
    if _held is not None and stream is console_stream():
        _held.extend(text.encode(stream.encoding, "backslashreplace"))
        catch_up(wait=len(_held) > MOST_BYTES_HELD)
        return
    with _surviving_its_reader(stream):
        stream.write(text)
        stream.flush()


@contextmanager
def never_waiting() -> Iterator[None]:
    """Hold back what a slow reader (`| less`) cannot take, since tests run on meanwhile."""
    global _held
    _held = None if console_stream().isatty() else bytearray()
    try:
        yield
    finally:
        catch_up(wait=True)
        _held = None


def catch_up(wait: bool = False) -> None:
    stream = console_stream()
    with _surviving_its_reader(stream):
        while _held and (wait or select.select([], [stream], [], 0)[1]):
            del _held[: os.write(stream.fileno(), _held[: select.PIPE_BUF])]


@contextmanager
def _surviving_its_reader(stream: TextIO) -> Iterator[None]:
    try:
        yield
    except OSError:
        null = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null, stream.fileno())
        os.close(null)


def say(text: str) -> None:
    write(console_stream(), text + "\n")


def warn(text: str) -> None:
    write(sys.stderr, f"proctor: warning: {text}\n")


def error(text: str) -> None:
    write(sys.stderr, f"proctor: error: {text}\n")
