"""Finds the files that the kernel opens, with no system call, when it starts a program."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

from proctor.observing.states import Stamps, are_settled, stamps_of

HEADER = re.compile(rb"#![ \t]*(\S+)|\x7fELF.*?(/[!-~]*/ld[!-~]*\.so[.\d]*)\0", re.DOTALL)


class Header(NamedTuple):
    interpreter: bytes | None = None
    """That of a script."""
    loader: bytes | None = None


def header_of(path: bytes) -> Header | None:
    """Returns what a program's first bytes name, or None if it is no readable file."""
    stamps = stamps_of(path)
    return _remembered(path, stamps) if are_settled(stamps) else _read(path)


@lru_cache(maxsize=1024)
def _remembered(path: bytes, _stamps: Stamps) -> Header | None:
    """Returns a header, which is read again for other stamps."""
    return _read(path)


def _read(path: bytes) -> Header | None:
    if not (os.access(path, os.R_OK) and os.path.isfile(path)):
        return None
    with open(path, "rb", buffering=0) as program:
        found = HEADER.match(program.read(4096))
    return Header(*found.groups()) if found else Header()
