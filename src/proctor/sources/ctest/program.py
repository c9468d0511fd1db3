"""Finds CMake's own `ctest`, also where proctor is linked or wrapped under that name."""

import os
import shutil
from functools import cache
from pathlib import Path

from proctor.model.errors import ProctorError
from proctor.support import tools

CHOSEN = "PROCTOR_CTEST"
PROBING = "PROCTOR_SEEKS_CTEST"
"""Set for a program that is asked whether it is ctest. If it leads to proctor, that gives up."""
PROBE_TIME_LIMIT = 60.0
LARGEST_WRAPPER = 1 << 20
"""CMake's ctest has over 10 MB, so it need not be asked."""


@cache
def real_ctest(test_path: str | None = None) -> str:
    """Returns the path of PROCTOR_CTEST, else of the first ctest on `test_path` or on PATH."""
    if PROBING in os.environ:
        raise ProctorError("this is proctor, and not CMake's ctest")
    if chosen := os.getenv(CHOSEN):
        if found := _verified(shutil.which(chosen)):
            return found
        raise ProctorError(f"{CHOSEN} is {chosen}, which is not CMake's ctest; set it to that")
    folders = [*(test_path.split(os.pathsep) if test_path else ()), *os.get_exec_path()]
    for folder in dict.fromkeys(folders):
        if found := _verified(shutil.which("ctest", path=folder or os.curdir)):
            return found
    raise ProctorError(
        "CMake's ctest is not on PATH, and it is needed to read a CTest tree; install CMake "
        f"(apt install cmake, or pip install cmake), or set {CHOSEN} to its path"
    )


def _verified(candidate: str | None) -> str | None:
    """Returns the program to start if a candidate is CMake's ctest, or a wrapper of that."""
    if candidate is None:
        return None
    program = _past_launcher(Path(candidate))
    if program.resolve().name.startswith("ctest") and program.stat().st_size > LARGEST_WRAPPER:
        return os.path.abspath(program)
    env = tools.without_sanitizers(os.environ) | {PROBING: "1"}
    answer = tools.run([os.path.abspath(program), "--version"], env=env, timeout=PROBE_TIME_LIMIT)
    return os.path.abspath(program) if b"CMake" in answer.stdout and not answer.code else None


def _past_launcher(program: Path) -> Path:
    """Returns the real program behind PyPI's `ctest`, or else the program itself.

    That script takes as long to start as the real one does to list.
    """
    with open(program, "rb") as file:
        is_launcher = b"from cmake import ctest" in file.read(1000)
    installed = program.resolve().parent.parent.glob("lib/python3*/*-packages/cmake/data/bin/ctest")
    real = list(installed) if is_launcher else []
    return real[0] if len(real) == 1 else program
