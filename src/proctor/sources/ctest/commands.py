"""Giving an entry its command."""

from msgspec.structs import replace

from proctor.frameworks.gtest.arguments import FILTER_FLAG
from proctor.launchers.commands import identify
from proctor.model.test import Command, Recipe

LAUNCH_SCRIPT = "/GoogleTest/LaunchTest.cmake"
LAUNCH_SETTINGS = {
    "TEST_EXECUTABLE",
    "TEST_EXECUTOR",
    "TEST_FILTER",
    "TEST_XML_OUTPUT",
    "TEST_EXTRA_ARGS",
}


def with_command(recipe: Recipe, argv: tuple[str, ...]) -> tuple[Recipe, str | None]:
    """The recipe that runs `argv`, and the one case that this is, if it is one."""
    rules, base = recipe.rules, recipe.command
    # The script turns a crash into an exit code, and these rules can tell the two apart.
    if argv[-1].endswith(LAUNCH_SCRIPT) and not rules.overrule_cases:
        argv = _without_launch_script(argv)
    return identify(replace(recipe, command=Command(argv, base.cwd, base.env, base.inherits_stdin)))


def _without_launch_script(argv: tuple[str, ...]) -> tuple[str, ...]:
    """What `cmake -D TEST_EXECUTABLE=... -P LaunchTest.cmake` would start."""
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
