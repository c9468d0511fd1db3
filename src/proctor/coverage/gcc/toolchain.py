"""Finds gcovr, and the gcov of the compiler's version."""

import os
import re
import shlex
import shutil
from functools import cache

from proctor.model.errors import ProctorError
from proctor.support import tools

OLDEST_GCOVR = (7, 0)
"""The first that writes lcov's format."""
INSTALL = "Install it with: pip install 'gcovr>=7'"
VERSION_TIME_LIMIT = 60.0


@cache
def find_gcovr() -> str:
    """Returns the gcovr on PATH, if it is new enough."""
    path = shutil.which("gcovr")
    if path is None:
        raise ProctorError(f"the coverage of a --coverage build needs gcovr on PATH. {INSTALL}")
    version = _version_in(_banner([path]))
    if version < OLDEST_GCOVR:
        raise ProctorError(f"{path} is gcovr {_dotted(version)}, which is too old. {INSTALL}")
    return path


def named_gcov() -> list[str]:
    """Returns the command in GCOV, which gcovr reads too."""
    try:
        return shlex.split(os.environ.get("GCOV", ""))
    except ValueError as error:
        raise ProctorError(f"GCOV is not a command: {error}. Correct it.") from None


def find_gcov(wanted: tuple[int, int], compiler: str | None) -> list[str]:
    """Returns the gcov of this version of GCC. Another one misreads the notes, or crashes."""
    names = [f"gcov-{wanted[0]}", "gcov"]
    if compiler:
        folder, name = os.path.split(compiler)
        # x86_64-conda-linux-gnu-g++ has x86_64-conda-linux-gnu-gcov beside it.
        names.append(os.path.join(folder, name[: name.rfind("-") + 1] + "gcov"))
    commands = [[path] for path in dict.fromkeys(map(shutil.which, names)) if path]
    others = []
    for command in [named_gcov()] if named_gcov() else commands:
        version = _version_in(_banner(command))
        if version == wanted:
            return command
        others.append(f"{shlex.join(command)} is version {_dotted(version)}")
    raise ProctorError(
        f"the build is from GCC {_dotted(wanted)} and needs its gcov, but "
        f"{' and '.join(others) or 'none is on PATH'}. Set GCOV to that gcov's path."
    )


def _banner(command: list[str]) -> bytes:
    finished = tools.run([*command, "--version"], timeout=VERSION_TIME_LIMIT)
    if finished.code:
        raise ProctorError(
            f"{shlex.join(command)} --version {tools.describe_exit(finished.code)}. "
            f"Check its set-up.\n{tools.excerpt(finished.stderr)}".rstrip()
        )
    return finished.stdout


def _version_in(banner: bytes) -> tuple[int, int]:
    """Returns 12.2 for "gcov (Debian 12.2.0-14) 12.2.0", whose brackets may hold any number."""
    found = re.search(rb"(\d+)\.(\d+)", re.sub(rb"\(.*\)", b"", banner))
    return (int(found[1]), int(found[2])) if found else (0, 0)


def _dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))
