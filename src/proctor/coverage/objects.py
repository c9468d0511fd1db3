"""Finds the instrumented programs and libraries that tests run, without running them."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum
from functools import cache
from typing import NamedTuple

from proctor.builds.programs import libraries
from proctor.model.command import Command
from proctor.model.test import Runnable, Test
from proctor.sources.target import CoverageScope, Target
from proctor.support import elf


class Instrumentation(Enum):
    LLVM = "clang's -fprofile-instr-generate -fcoverage-mapping"
    GCC = "GCC's --coverage"
    GCC_BY_CLANG = "clang's --coverage"


class CoveredBuild(NamedTuple):
    """What a report covers."""

    instrumentation: Instrumentation
    objects: list[str]
    """The programs and libraries with that instrumentation."""
    left_out: list[str]
    """The programs and libraries with another one."""
    locations: list[str]
    scopes: list[CoverageScope]


def find_build(targets: Sequence[Target], tests: Sequence[Test]) -> CoveredBuild | None:
    """Returns what these tests run, or all tests if there are none. None if nothing counts."""
    inspect = cache(_instrumentation)
    paths: list[str] = []
    for target in targets:
        paths += target.coverage.objects if target.coverage else ()
        entries = {entry.id for entry in target.entries}
        own: Sequence[Runnable] = target.entries
        if tests:
            own = [test for test in tests if test.entry in entries]
        commands = dict.fromkeys(test.recipe.command for test in own)
        loaded = [list(filter(inspect, _loaded_by(command))) for command in commands]
        paths += (path for objects in loaded for path in objects)
        if not all(loaded):  # A script does not show what it starts.
            paths += files_under(target.location)
    found = {os.path.realpath(path): inspect(path) for path in filter(inspect, paths)}
    chosen = next((kind for kind in Instrumentation if kind in found.values()), None)
    if chosen is None:
        return None
    return CoveredBuild(
        chosen,
        objects=[path for path, kind in found.items() if kind is chosen],
        left_out=[path for path, kind in found.items() if kind is not chosen],
        locations=[target.location for target in targets],
        scopes=scopes_of(targets),
    )


def scopes_of(targets: Iterable[Target]) -> list[CoverageScope]:
    return [target.coverage for target in targets if target.coverage] or [CoverageScope()]


def files_under(folder: str) -> Iterator[str]:
    """Yields the files of a build, without those of CMake's probes of the compiler."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("CompilerId"))
        yield from (os.path.join(parent, name) for name in sorted(names))


def _instrumentation(path: str) -> Instrumentation | None:
    if not elf.is_loadable(path):
        return None
    with suppress(OSError), elf.mapped(path) as image:
        if any(section.name == b"__llvm_covmap" for section in elf.sections(image)):
            return Instrumentation.LLVM
        ranges = elf.string_ranges(image)

        def holds(string: bytes) -> bool:
            return any(image.find(string, start, end) >= 0 for start, end in ranges)

        if holds(b".gcda\0"):
            # Both compilers' runtimes read the first variable, and only GCC's the second.
            is_clang = holds(b"GCOV_PREFIX\0") and not holds(b"GCOV_ERROR_FILE\0")
            return Instrumentation.GCC_BY_CLANG if is_clang else Instrumentation.GCC
    return None


def _loaded_by(command: Command) -> Iterator[str]:
    for position, word in enumerate(command.argv):
        searched = shutil.which(word) if position == 0 and os.sep not in word else None
        path = os.path.abspath(searched or os.path.join(command.cwd or "", word))
        if elf.is_loadable(path):
            yield path
            yield from libraries(path, command)
