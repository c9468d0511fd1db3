"""Finds the programs that a command names, and their libraries, without running anything."""

import os
from functools import cache

from proctor.builds.files import Stamp, stamp
from proctor.frameworks.environment import child_environment
from proctor.launchers.base import wrapped
from proctor.model.command import Command, Environment
from proctor.model.recipe import Recipe
from proctor.support import elf, loader

SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".pl", ".cmake")
LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")
SYSTEM_FOLDERS = ("/lib", "/usr/lib", "/bin/", "/usr/bin/")

_of_programs_alike: dict[object, dict[str, Stamp | None]] = {}
"""The libraries of programs with one way of linking, folder and environment, and their stamps."""


def programs(recipe: Recipe) -> list[str]:
    """Returns the programs and scripts of a command, also behind a launcher or an interpreter."""
    command = recipe.command
    words = wrapped([one for one in command.launchers if one is not command.mpi], command.argv)
    paths = [os.path.join(command.cwd or "", word) for word in words]
    files = filter(os.path.isfile, dict.fromkeys([*paths, recipe.program]))
    return [path for path in files if path.endswith(SCRIPT_SUFFIXES) or os.access(path, os.X_OK)]


def libraries(program: str, command: Command) -> list[str]:
    """Returns the shared libraries that a program of this command loads as it starts."""
    variables = tuple(change for change in command.env if change[0] in LOADER_VARIABLES)
    return _libraries(program, command.cwd, variables)


def is_of_system(path: str) -> bool:
    return path.startswith(SYSTEM_FOLDERS)


@cache
def _libraries(program: str, cwd: str | None, variables: Environment) -> list[str]:
    if not elf.is_loadable(program):
        return []
    # A project's programs are mostly linked alike, and asking the loader takes a process.
    linking = elf.linking(program)
    key = (linking, os.path.dirname(os.path.realpath(program)), cwd, variables)
    known = _of_programs_alike.get(key)
    if known and all(stamp(path) == then for path, then in known.items()):
        return list(known)
    linked = loader.libraries(program, cwd, child_environment(variables))
    paths = list(filter(os.path.isfile, linked.paths))
    if linking and linked.is_complete:
        _of_programs_alike[key] = {path: stamp(path) for path in paths}
    return paths
