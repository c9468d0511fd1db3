"""Gives each entry its command: at once, or late, if an earlier test builds its executable."""

import os
import shutil
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from proctor.frameworks.gtest.arguments import FILTER_FLAG, ONE_CASE
from proctor.model.errors import ProctorError
from proctor.model.recipe import Recipe
from proctor.model.test import (
    AnyRunnable,
    MessageKind,
    Obstacle,
    Runnable,
    Status,
    WrittenSelection,
)
from proctor.programs.commands import identify, written_selection
from proctor.sources.ctest.listing import FailedSearch, ListedEntry, Lister

LAUNCH_SCRIPT = "/GoogleTest/LaunchTest.cmake"
LAUNCH_SETTINGS = {
    "TEST_EXECUTABLE",
    "TEST_EXECUTOR",
    "TEST_FILTER",
    "TEST_XML_OUTPUT",
    "TEST_EXTRA_ARGS",
}
ANY_CASE = "Any.case"


class Identified(NamedTuple):
    """An entry's recipe, the one case that it runs, if any, and how it selects its cases."""

    recipe: Recipe
    case: str | None
    written_selection: WrittenSelection | None


class RecipeCache:
    """Makes recipes for the programs as they are now. Entries that are alike share one."""

    def __init__(self) -> None:
        self._recipes: dict[Recipe, Recipe] = {}
        self._identified = cache(self._identify)

    def with_command(self, recipe: Recipe, argv: tuple[str, ...]) -> Identified:
        """Returns the recipe that runs `argv`, with the one case that this is, if it is one."""
        # The script turns a crash into an exit code, and these rules can tell the two apart.
        if argv[-1].endswith(LAUNCH_SCRIPT) and not recipe.rules.overrule_cases:
            argv = _without_launch_script(argv)
        # `gtest_discover_tests` writes thousands of commands that differ only in this word.
        has_filter = len(argv) > 1 and argv[1].startswith(FILTER_FLAG)
        if has_filter and (selects := ONE_CASE.fullmatch(argv[1], len(FILTER_FLAG))):
            shared, case, _ = self._identified(recipe, (argv[0], FILTER_FLAG + ANY_CASE, *argv[2:]))
            if case == ANY_CASE and FILTER_FLAG + ANY_CASE not in argv and not shared.is_opaque:
                written = None if shared.command.launchers else ((1, argv[1]),)
                return Identified(shared, selects[0], written)
        return self._identified(recipe, argv)

    def _identify(self, recipe: Recipe, argv: tuple[str, ...]) -> Identified:
        command = replace(recipe.command, argv=argv, launchers=())
        found, case = identify(replace(recipe, command=command))
        written = written_selection(argv, found.command) if found.cases else None
        return Identified(self._recipes.setdefault(found, found), case, written)


def _without_launch_script(argv: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the command that `cmake -D ... -P LaunchTest.cmake` would start."""
    given = dict(word.partition("=")[::2] for word in argv[2:-2:2])
    if set(argv[1:-2:2]) != {"-D"} or argv[-2] != "-P":
        return argv
    if not {"TEST_EXECUTABLE", "TEST_FILTER"} <= given.keys() <= LAUNCH_SETTINGS:
        return argv
    lists = [given.get("TEST_EXECUTOR", ""), given.get("TEST_EXTRA_ARGS", "")]
    if any(mark in text for text in lists for mark in "[]\\"):
        # These change how CMake splits a list, so leave that to CMake.
        return argv
    launcher, extra_arguments = (text.split(";") if text else [] for text in lists)
    xml = given.get("TEST_XML_OUTPUT")
    return (
        *launcher,
        given["TEST_EXECUTABLE"],
        FILTER_FLAG + given["TEST_FILTER"],
        "--gtest_also_run_disabled_tests",
        *([f"--gtest_output=xml:{xml}"] if xml else []),
        *extra_arguments,
    )


class LateCommands:
    """Finds the commands of entries whose executable did not exist when they were listed.

    It lists the tree again only when that can find something, since thousands may be missing.
    """

    def __init__(
        self, lister: Lister, ids: list[str], entries: list[ListedEntry], path: str | None
    ) -> None:
        self._lister = lister
        self._path = path
        self._keys = dict(zip(ids, _occurrences(entries), strict=True))
        self._commands: dict[tuple[str, int], tuple[str, ...]] = {}

    def resolve(self, test: AnyRunnable) -> AnyRunnable:
        key = self._keys[test.id]
        try:
            search = self._searches.get(test.name)
            if key not in self._commands and (search is None or self._may_exist(search, test)):
                entries = self._lister.entries().entries
                listed = zip(_occurrences(entries), entries, strict=True)
                self._commands = {key: entry.command for key, entry in listed if entry.command}
        except ProctorError as error:
            return replace(test, obstacle=Obstacle(Status.NOT_RUN, str(error)))
        if key not in self._commands:
            message = f"{_describe_missing(search)}; build it first"
            obstacle = Obstacle(Status.NOT_RUN, message, kind=MessageKind.NOT_BUILT)
            return replace(test, obstacle=obstacle)
        recipe, case, written = RecipeCache().with_command(test.recipe, self._commands[key])
        return replace(test, recipe=recipe, case=case, written_selection=written)

    @cached_property
    def _searches(self) -> dict[str, FailedSearch]:
        return self._lister.searches()

    def _may_exist(self, search: FailedSearch, test: Runnable) -> bool:
        cwd = test.recipe.command.cwd or ""
        if any(os.path.isfile(os.path.join(cwd, place)) for place in search.places):
            return True
        return shutil.which(search.program, path=self._path) is not None


def _describe_missing(search: FailedSearch | None) -> str:
    if search is None:
        return "cannot find the executable"
    # This is what `gtest_discover_tests` writes in place of an unbuilt target's cases.
    target, is_placeholder, _ = search.program.partition("_NOT_BUILT")
    if is_placeholder:
        return f"the target {target} is not built"
    return f"cannot find the executable {search.program}"


def _occurrences(entries: list[ListedEntry]) -> list[tuple[str, int]]:
    """Returns each entry's name and occurrence, which stay the same when a build adds entries."""
    counts: dict[str, int] = {}
    keys = []
    for entry in entries:
        counts[entry.name] = counts.get(entry.name, 0) + 1
        keys.append((entry.name, counts[entry.name]))
    return keys
