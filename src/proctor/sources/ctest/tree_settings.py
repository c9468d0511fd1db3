"""The settings of a tree that are not in its listing."""

import os
import re
from pathlib import Path

from proctor.model.errors import ProctorError


def project_name(tree: Path) -> str | None:
    """From the build's cache, which for a subfolder lies further up."""
    for folder in (tree, *tree.parents):
        if not (folder / "CTestTestfile.cmake").exists():
            break
        if name := _value(folder / "CMakeCache.txt", rb"CMAKE_PROJECT_NAME:\w+=(.*)"):
            return name
    return None


def default_timeout(tree: Path) -> float:
    return float(_value(_configuration(tree), rb"TimeOut:[ \t]*(\d+)") or 0)


def setting(tree: Path, name: str) -> str:
    """Empty if it is not set, or names a program that CMake did not find."""
    value = _value(_configuration(tree), name.encode() + rb":(.*)") or ""
    return "" if value.endswith("-NOTFOUND") else value


def parallel_level(variable: str) -> int | None:
    """None is all usable cores."""
    given = variable.strip() or "1"
    if not given.isdecimal():
        raise ProctorError(f"CTEST_PARALLEL_LEVEL is {given!r}; set it to a number of jobs")
    return int(given) or None


def _configuration(tree: Path) -> Path:
    preferred = tree / "CTestConfiguration.ini"
    return preferred if preferred.exists() else tree / "DartConfiguration.tcl"


def _value(file: Path, line: bytes) -> str | None:
    try:
        values = re.findall(rb"\n" + line, b"\n" + file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    return os.fsdecode(values[-1].strip()) if values else None
