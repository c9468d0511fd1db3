"""Finding the instrumented programs and libraries that tests run, without running them."""

import os
import re
import shutil
import struct
from collections.abc import Iterable, Iterator
from functools import cache

from proctor.model.test import Command, Test
from proctor.support import tools

ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
LOADABLE_TYPES = (2, 3)
FILE_HEADER = struct.Struct("<6s10xH22xQ10xH2xH")
SECTION_HEADER = struct.Struct("<24xQQ")
MAX_NAME_TABLE = 1 << 20
LOADED_LIBRARY = re.compile(rb"^\t(?:.* => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)
LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")
LDD_SECONDS = 60


def is_instrumented(path: str) -> bool:
    return b"__llvm_covmap" in _section_names(path)


def discover(tests: Iterable[Test], location: str) -> list[str]:
    """What the tests' commands name and load.

    A script does not show what it starts, so then all of a build folder counts.
    """
    found: list[str] = []
    opaque = False
    for command in dict.fromkeys(test.recipe.command for test in tests):
        objects = [path for path in _loaded_by(command) if is_instrumented(path)]
        opaque = opaque or not objects
        found += objects
    if opaque:
        for parent, _, names in os.walk(location):
            paths = (os.path.join(parent, name) for name in sorted(names))
            found += filter(is_instrumented, paths)
    return found


def _loaded_by(command: Command) -> Iterator[str]:
    loader = tuple(change for change in command.env if change[0] in LOADER_VARIABLES)
    for position, word in enumerate(command.argv):
        searched = shutil.which(word) if position == 0 and os.sep not in word else None
        path = os.path.abspath(searched or os.path.join(command.cwd or "", word))
        if _section_names(path):
            yield path
            yield from _libraries(path, command.cwd, loader)


@cache
def _libraries(
    program: str, cwd: str | None, loader: tuple[tuple[str, str | None], ...]
) -> list[str]:
    changed = {**os.environ, **dict(loader), "LLVM_PROFILE_FILE": os.devnull}
    env = {name: value for name, value in changed.items() if value is not None}
    cwd = cwd if cwd and os.path.isdir(cwd) else None
    listed = tools.run(["ldd", program], cwd=cwd, env=env, timeout=LDD_SECONDS).stdout
    return [os.fsdecode(path) for path in LOADED_LIBRARY.findall(listed)]


@cache
def _section_names(path: str) -> list[bytes]:
    """Empty unless it is a program or a shared library."""
    if not os.path.isfile(path):
        return []
    try:
        with open(path, "rb") as file:
            magic, kind, table, entry_size, names = FILE_HEADER.unpack(file.read(FILE_HEADER.size))
            if magic != ELF64_LITTLE_ENDIAN or kind not in LOADABLE_TYPES:
                return []
            file.seek(table + names * entry_size)
            offset, size = SECTION_HEADER.unpack(file.read(SECTION_HEADER.size))
            file.seek(offset)
            return file.read(min(size, MAX_NAME_TABLE)).split(b"\0")
    except (OSError, ValueError, struct.error):
        return []
