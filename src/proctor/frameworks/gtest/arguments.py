"""Reading and writing GoogleTest's flags in a command."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache

from proctor.frameworks.gtest.recognise import is_gtest_binary
from proctor.model.test import Command, GoogleTest, Recipe, Test

FILTER_FLAG = "--gtest_filter="
EVERYTHING = "*:*"
"""Not a plain "*", which a `main` may take for no filter and replace with its own default."""
ONE_CASE = re.compile(r"[^*?:\-.]+\.[^*?:\-]+")
# With these the binary runs no case, or takes a filter that we cannot see.
OPAQUE_FLAGS = ("--gtest_list_tests", "--gtest_help", "--help", "--gtest_flagfile")
FALSE_VALUES = ("0", "f", "F")


def describe(
    command: Command, *, declared: bool = False, strict: bool = False
) -> tuple[Command, GoogleTest | None, str | None]:
    """Take the filter out of a GoogleTest command, and name its case if it has just one."""
    argv = command.argv
    positions = [index for index, word in enumerate(argv) if word.startswith(FILTER_FLAG)]
    binary = _binary(argv[: positions[0] if positions else 1], command.cwd)
    if not argv or (binary is None and not declared):
        return command, None, None
    if any(word.startswith(OPAQUE_FLAGS) for word in argv):
        return command, None, None

    if positions:
        selects: str | None = argv[positions[-1]].removeprefix(FILTER_FLAG)
        rest = tuple(word for word in argv if not word.startswith(FILTER_FLAG))
        command = Command(rest, command.cwd, command.env, command.inherits_stdin)
    else:
        selects = dict(command.env).get("GTEST_FILTER")
    case = selects if selects and not strict and ONE_CASE.fullmatch(selects) else None
    index, path = binary or (0, argv[0])
    gtest = GoogleTest(
        binary=path,
        filter=None if case else selects,
        filter_position=positions[0] if positions else 1,
        recognised=binary is not None,
        launched=index > 0,
        strict=strict,
    )
    return command, gtest, case


def full_argv(test: Test) -> list[str]:
    """The command that runs just this test."""
    gtest = test.recipe.gtest
    selects = test.case or (gtest.filter if gtest else None)
    return with_flags(test.recipe, [] if selects is None else [FILTER_FLAG + selects])


def with_flags(recipe: Recipe, flags: Sequence[str]) -> list[str]:
    position = recipe.gtest.filter_position if recipe.gtest else 1
    argv = recipe.command.argv
    return [*argv[:position], *flags, *argv[position:]]


def setting(command: Command, name: str) -> str | None:
    """The value that the command gives a GoogleTest flag, by argument or by variable."""
    flag = f"--gtest_{name}"
    for word in reversed(command.argv):
        given, equals, value = word.partition("=")
        if given == flag:
            return value if equals else "1"
    return dict(command.env).get(f"GTEST_{name.upper()}")


def overrides_default_filter(recipe: Recipe) -> bool:
    """A `main` may hide cases by a default filter, which any filter that we give replaces."""
    return recipe.gtest is not None and recipe.gtest.filter not in (None, "*")


def is_on(value: str | None) -> bool:
    return value is not None and not value.startswith(FALSE_VALUES)


def forget_binaries() -> None:
    """Look at the files again, since a build or a test may have made them."""
    _recognised.cache_clear()


def _binary(words: Sequence[str], cwd: str | None) -> tuple[int, str] | None:
    for index, word in enumerate(words):
        if path := _recognised(word, cwd):
            return index, path
    return None


@lru_cache(maxsize=4096)
def _recognised(word: str, cwd: str | None) -> str | None:
    path = os.path.join(cwd or "", word)
    return path if is_gtest_binary(path) else None
