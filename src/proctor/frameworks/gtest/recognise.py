"""Telling a GoogleTest binary by reading it, since starting an unknown program is not safe."""

import mmap
import os

# A linked-in copy holds the name of this variable even when stripped; a shared one is imported.
MARKS = (b"GTEST_SHARD_STATUS_FILE", b"_ZN7testing8internal", b"libgtest")

_known: dict[tuple[str, int, int], bool] = {}


def is_gtest_binary(path: str) -> bool:
    try:
        status = os.stat(path)
        key = (path, status.st_size, status.st_mtime_ns)
        if key not in _known:
            _known[key] = os.path.isfile(path) and _holds_mark(path)
        return _known[key]
    except (OSError, ValueError):
        return False


def _holds_mark(path: str) -> bool:
    with open(path, "rb") as file:
        if file.read(4) != b"\x7fELF":
            return False
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
            return any(image.find(mark) >= 0 for mark in MARKS)
