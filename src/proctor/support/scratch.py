"""Temporary files and folders that another of our processes can remove, if their maker is killed.

Those of one command start with the same name, which is chosen before it forks. Every run needs
some, and `tempfile` would take longer to import than they take to make.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from io import BufferedRandom

from proctor.support.paths import remove_tree

VARIABLES = ("TMPDIR", "TEMP", "TMP")
USUAL_PLACES = ("/tmp", "/var/tmp", os.curdir)


def _new_prefix() -> str:
    return f"proctor-{os.urandom(4).hex()}"


_prefix = _new_prefix()


def choose_name() -> None:
    """Sets the place and name for this process and those that it forks."""
    global _prefix
    _prefix = _new_prefix()
    place.cache_clear()
    with suppress(OSError):  # Only a command that needs a folder is to fail for lack of one.
        place()


@cache
def place() -> str:
    """Returns the first folder for temporary files that can be written to."""
    candidates = [*filter(None, map(os.environ.get, VARIABLES)), *USUAL_PLACES]
    for candidate in candidates:
        with suppress(OSError), _unnamed_file_in(candidate) as probe:
            os.write(probe.fileno(), b"\0")
            return os.path.abspath(candidate)
    message = f"cannot write a temporary file in any of {', '.join(candidates)}; set TMPDIR"
    raise FileNotFoundError(errno.ENOENT, message)


def unnamed_file() -> BufferedRandom:
    """Returns an empty file that is gone once it is closed."""
    return _unnamed_file_in(place())


@contextmanager
def folder() -> Iterator[str]:
    path = lasting_folder()
    try:
        yield path
    finally:
        remove_tree(path)


def lasting_folder() -> str:
    """Makes a folder that the caller removes."""
    path = _new_path(place())
    os.mkdir(path, 0o700)
    return path


def remove_all() -> None:
    with suppress(OSError):
        for entry in list(os.scandir(place())):
            if entry.name.startswith(_prefix):
                remove = remove_tree if entry.is_dir() else os.unlink
                remove(entry.path)


def _new_path(parent: str) -> str:
    return os.path.join(parent, _prefix + os.urandom(4).hex())


def _unnamed_file_in(parent: str) -> BufferedRandom:
    path = _new_path(parent)
    file = open(path, "xb+", opener=partial(os.open, mode=0o600))  # noqa: SIM115
    os.unlink(path)
    return file
