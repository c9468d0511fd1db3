"""Tells versions of a file apart: cheaply by its stamp, or exactly by its digest."""

import hashlib
import os
from typing import NamedTuple

BLOCK_BYTES = 1 << 16
"""A larger block would get memory of its own from the kernel each time."""


class Stamp(NamedTuple):
    """What changes whenever a file does. It may also change while the contents stay."""

    size: int
    modified_ns: int
    changed_ns: int
    """Unlike the time of modification, `cp -p` and `tar` cannot set it."""
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)

    def __str__(self) -> str:
        return " ".join(map(str, self))

    def was_written_since(self, earlier: "Stamp") -> bool:
        """Returns whether more has happened to the file than a `chmod` or a new link."""
        return (self.size, self.modified_ns) != (earlier.size, earlier.modified_ns)


def stamp(path: str) -> Stamp | None:
    """Returns the stamp of a file, or None if it is missing."""
    try:
        return Stamp.of(os.stat(path))
    except (OSError, ValueError):
        return None


def digest(path: str | bytes) -> str | None:
    """Returns a digest of a file's contents, or None if it cannot be read.

    GPU libraries have gigabytes, and this hash is several times faster than SHA-256.
    """
    from xxhash import xxh3_128

    contents = xxh3_128()
    try:
        with open(path, "rb", buffering=0) as file:
            while data := file.read(BLOCK_BYTES):
                contents.update(data)
    except OSError:
        return None
    return contents.hexdigest()


def digest_of_value(value: object) -> str:
    """Returns a short digest of a value whose `repr` is the same in every run."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
