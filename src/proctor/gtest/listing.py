"""Asking a GoogleTest binary for its cases."""

import os
import tempfile
from pathlib import Path

from proctor import tools
from proctor.errors import ProctorError
from proctor.gtest.report import read_names
from proctor.gtest.variables import child_environment
from proctor.model import Command, Recipe

TIME_LIMIT = 600.0
REPLACED_FLAGS = ("--gtest_output", "--gtest_stream_result_to")


def list_cases(recipe: Recipe) -> list[str]:
    """Every case, in the order in which they run. Stdout may hold banners, so it is not read."""
    with tempfile.TemporaryDirectory(prefix="proctor-") as folder:
        file = Path(folder, "listing.json")
        command = listing_command(recipe, file)
        env = child_environment(command.env)
        finished = tools.run(command.argv, cwd=command.cwd, env=env, timeout=time_limit())
        return read_listing(recipe, file, finished.code, finished.stdout + finished.stderr)


def time_limit() -> float:
    given = os.environ.get("PROCTOR_LIST_TIMEOUT") or str(TIME_LIMIT)
    if not given.replace(".", "", 1).isdecimal() or not float(given):
        raise ProctorError(f"PROCTOR_LIST_TIMEOUT is {given!r}; set it to a number of seconds")
    return float(given)


def listing_command(recipe: Recipe, file: Path) -> Command:
    command = recipe.command
    kept = [word for word in command.argv if not word.startswith(REPLACED_FLAGS)]
    position = recipe.gtest.filter_position if recipe.gtest else 1
    kept[position:position] = ["--gtest_list_tests", f"--gtest_output=json:{file}"]
    # Listing must not count as coverage, and the recipe's filter is applied by us.
    env = (*command.env, ("GTEST_FILTER", None), ("LLVM_PROFILE_FILE", os.devnull))
    return Command(tuple(kept), command.cwd, env)


def read_listing(recipe: Recipe, file: Path, code: int, output: bytes) -> list[str]:
    names = read_names(file)
    if code == 0 and names is not None:
        return list(dict.fromkeys(names))
    if code:
        cause = f"it {tools.describe_exit(code)}"
    else:
        cause = "it wrote no list, so its main() may not pass its arguments to InitGoogleTest"
    raise listing_error(recipe, cause, output)


def listing_error(recipe: Recipe, cause: str, output: bytes) -> ProctorError:
    said = f"Its output:\n{tools.excerpt(output)}" if output.strip() else "It printed nothing."
    return ProctorError(f"cannot list the cases of {recipe.command.argv[0]}: {cause}. {said}")
