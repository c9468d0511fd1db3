"""Finds and calls llvm-profdata and llvm-cov."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from proctor.model.errors import ProctorError
from proctor.sources.target import CoverageScope
from proctor.support import tools


def find_profdata(scopes: Sequence[CoverageScope]) -> str:
    named = next((scope.profdata for scope in scopes if scope.profdata), None)
    return _find("llvm-profdata", named, scopes)


def find_cov(scopes: Sequence[CoverageScope]) -> str:
    return _find("llvm-cov", next((scope.cov for scope in scopes if scope.cov), None), scopes)


def call(argv: Sequence[str]) -> tools.Finished:
    finished = tools.run(argv)
    if finished.code != 0:
        raise ProctorError(
            f"the coverage report failed: {shlex.join(argv[:2])} exited with {finished.code}\n"
            f"{tools.excerpt(finished.stderr)}\n"
            "Check that the tools are from the same LLVM as the compiler."
        )
    return finished


def _find(name: str, named: str | None, scopes: Sequence[CoverageScope]) -> str:
    if named:
        if found := shutil.which(named):
            return found
        raise ProctorError(f"paths.{name} is not a program: {named}. Correct it, or leave it out.")
    folders = [folder for scope in scopes for folder in scope.tool_folders]
    path = [*folders, *os.get_exec_path()]
    if found := shutil.which(name, path=os.pathsep.join(path)) or _newest_numbered(name, path):
        return found
    raise ProctorError(
        f"--coverage-report needs {name}, which is not in {' or '.join([*folders, 'PATH'])}. "
        "Install your compiler's LLVM tools (Debian: llvm), or add their folder to PATH."
    )


def _newest_numbered(name: str, folders: list[str]) -> str | None:
    """Returns the newest tool with a name like llvm-cov-18, as Debian installs them."""
    versions = {
        int(match[1]): str(path)
        for folder in reversed(folders)
        for path in Path(folder).glob(f"{name}-*")
        if (match := re.fullmatch(rf"{name}-(\d+)", path.name))
    }
    return versions[max(versions)] if versions else None
