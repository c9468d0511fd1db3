"""Asking a GoogleTest binary for its cases."""

import os
import tempfile
from pathlib import Path

from proctor.frameworks.gtest.arguments import EVERYTHING, FILTER_FLAG, overrides_default_filter
from proctor.frameworks.gtest.report import Listing, read_listing
from proctor.frameworks.gtest.variables import child_environment
from proctor.model.errors import ProctorError
from proctor.model.test import Command, Recipe
from proctor.support import tools

TIME_LIMIT = 600.0
REPLACED_FLAGS = ("--gtest_output", "--gtest_stream_result_to")


def list_cases(recipe: Recipe) -> list[str]:
    """In the order in which they run. The recipe's filter is for the caller to apply."""
    return take_listing(recipe).names


def take_listing(recipe: Recipe) -> Listing:
    """Stdout may hold banners, so it is not read."""
    with tempfile.TemporaryDirectory(prefix="proctor-") as folder:
        file = Path(folder, "listing.json")
        command = listing_command(recipe, file)
        env = child_environment(command.env)
        finished = tools.run(command.argv, cwd=command.cwd, env=env, timeout=time_limit())
        return checked_listing(recipe, file, finished.code, finished.stdout + finished.stderr)


def time_limit() -> float:
    given = os.environ.get("PROCTOR_LIST_TIMEOUT") or str(TIME_LIMIT)
    if not given.replace(".", "", 1).isdecimal() or not float(given):
        raise ProctorError(f"PROCTOR_LIST_TIMEOUT is {given!r}; set it to a number of seconds")
    return float(given)


def listing_command(recipe: Recipe, file: Path) -> Command:
    command = recipe.command
    kept = [word for word in command.argv if not word.startswith(REPLACED_FLAGS)]
    position = recipe.gtest.filter_position if recipe.gtest else 1
    flags = ["--gtest_list_tests", f"--gtest_output=json:{file}"]
    if overrides_default_filter(recipe):
        flags.append(FILTER_FLAG + EVERYTHING)
    kept[position:position] = flags
    leak_options = child_environment(command.env).get("LSAN_OPTIONS", "")
    env = (
        *command.env,
        ("GTEST_FILTER", None),
        # A listing is no test: it adds no coverage, and its leaks are for the batches to report.
        ("LLVM_PROFILE_FILE", os.devnull),
        ("LSAN_OPTIONS", f"{leak_options}:detect_leaks=0"),
    )
    return Command(tuple(kept), command.cwd, env)


def checked_listing(recipe: Recipe, file: Path, code: int, output: bytes) -> Listing:
    listing = read_listing(file)
    if code == 0 and listing is not None:
        return listing
    if code:
        cause = f"it {tools.describe_exit(code)}"
    else:
        cause = "it wrote no list, so its main() may not pass its arguments to InitGoogleTest"
    raise listing_error(recipe, cause, output)


def listing_error(recipe: Recipe, cause: str, output: bytes) -> ProctorError:
    said = f"Its output:\n{tools.excerpt(output)}" if output.strip() else "It printed nothing."
    return ProctorError(f"cannot list the cases of {recipe.command.argv[0]}: {cause}. {said}")
