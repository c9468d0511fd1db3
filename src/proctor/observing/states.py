"""Describes what is at a path, in a way that is equal on any machine with the same files."""

import os
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

from proctor.builds import files

MOST_BYTES_AT_ONCE = 1 << 20
"""A test waits while a file is read, so a larger one is read after the run."""
MOST_BYTES = 4 << 30
"""A larger file is known by its stamp."""
SETTLED_NS = 2_000_000_000
"""A younger file could change again and keep its stamp, where the clock is coarse."""
CACHES = (b"__pycache__", b".pytest_cache")
"""Folders that running a test makes, and that change no verdict."""


class Aspect(IntEnum):
    """What a process has learnt of a path."""

    KIND = 0
    CONTENTS = 1
    NAMES = 2
    """The names in a folder."""
    EMPTINESS = 3
    """Whether a folder holds anything."""
    PLACE = 4
    """Where the links on the way lead."""
    OBSTACLE = 5
    """Whether a folder or a read-only file is in the way of writing a file."""


OF_FOLDERS = (Aspect.NAMES, Aspect.EMPTINESS)


class PathState(NamedTuple):
    kind: str
    """The type and the owner's permissions as `ls` shows them, and where a link leads."""
    version: str = ""
    """A digest of the contents, names or real path, or else a stamp."""


MISSING = PathState("")

Stamps = tuple[tuple[int, ...], ...]
_STAMP = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_dev")


def stamps_of(path: bytes) -> Stamps:
    """Returns the stamp of what is at a path, if anything, and that of a link's target."""
    stamps: Stamps = ()
    try:
        status = os.lstat(path)
        stamps = (_STAMP(status),)
        return (*stamps, _STAMP(os.stat(path))) if stat.S_ISLNK(status.st_mode) else stamps
    except OSError:
        return stamps


def are_settled(stamps: Stamps) -> bool:
    return all(time.time_ns() - stamp[0] > SETTLED_NS for stamp in stamps)


class States:
    def __init__(self, digests: Mapping[str, str]) -> None:
        """`digests` are those of an earlier run, by the stamps of their files."""
        self.digests: dict[str, str] = {}
        """Those that this run has used."""
        self._earlier = digests

    def now(self, path: bytes, aspect: Aspect, most_bytes: int = MOST_BYTES) -> PathState:
        """Returns the state of a path. Of a file above `most_bytes`, it may only have the stamp."""
        if aspect is Aspect.OBSTACLE:
            is_free = not os.path.isdir(path) and os.access(path, os.W_OK)
            return MISSING if is_free else self.now(path, Aspect.KIND)
        link = ""
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                link = f" behind {os.readlink(path)!r}"
                status = os.stat(path)
        except OSError:
            return PathState(link)
        kind = stat.filemode(status.st_mode)[:4] + link
        if aspect is Aspect.CONTENTS and stat.S_ISREG(status.st_mode):
            return PathState(kind, self._version(path, status, most_bytes))
        if aspect in OF_FOLDERS:
            return PathState(kind, _names(path, aspect))
        if aspect is Aspect.PLACE:
            return PathState(kind, files.digest_of_value(os.path.realpath(path)))
        return PathState(kind)

    def completed(self, path: bytes, state: PathState) -> PathState:
        """Returns a state with the digest in place of the stamp, if the file still has that."""
        with suppress(OSError):
            if state.version and state.version == _stamp(os.stat(path)):
                return PathState(state.kind, self.now(path, Aspect.CONTENTS).version)
        return state

    def _version(self, path: bytes, status: os.stat_result, most_bytes: int) -> str:
        stamp = _stamp(status)
        digest = self.digests.get(stamp) or self._earlier.get(stamp)
        if digest is None:
            if status.st_size > most_bytes:
                return stamp
            is_settled = are_settled((_STAMP(status),))
            digest = files.digest(path) or "unreadable"
            if not is_settled:
                return digest
        self.digests[stamp] = digest
        return digest


def _stamp(status: os.stat_result) -> str:
    return f"{files.Stamp.of(status)} {status.st_dev}"


def _names(folder: bytes, aspect: Aspect) -> str:
    try:
        names = os.listdir(folder)
    except OSError:
        return "unreadable"
    if aspect is Aspect.EMPTINESS:
        return "filled" if names else "empty"
    return files.digest_of_value(sorted(set(names).difference(CACHES)))
