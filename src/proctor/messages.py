"""Lines for a person. A reader that has gone away (`| head`) never stops a run."""

import os
import sys
from typing import TextIO

_stdout_is_data = False


def reserve_stdout() -> None:
    """Send the console to stderr, because stdout carries a document."""
    global _stdout_is_data
    _stdout_is_data = True


def console_stream() -> TextIO:
    return sys.stderr if _stdout_is_data else sys.stdout


def write(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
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
