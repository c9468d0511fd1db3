"""Temporary folders that another of our processes can remove, should their maker be killed.

The folders of one command start with the same name, which is chosen before it forks.
"""

import os
import shutil
import tempfile
from contextlib import suppress

_prefix = "proctor-"
_parent: str | None = None


def choose_name() -> None:
    """Sets the place and name for this process and those that it forks."""
    global _prefix, _parent
    _prefix = f"proctor-{os.urandom(4).hex()}"
    with suppress(OSError):  # Only a command that needs a folder is to fail for lack of one.
        _parent = tempfile.gettempdir()


def folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix=_prefix, dir=_parent)


def lasting_folder() -> str:
    """Makes a folder that the caller removes."""
    return tempfile.mkdtemp(prefix=_prefix, dir=_parent)


def remove_all() -> None:
    if _parent is None:
        return
    with suppress(OSError):
        for name in os.listdir(_parent):
            if name.startswith(_prefix):
                shutil.rmtree(os.path.join(_parent, name), ignore_errors=True)
