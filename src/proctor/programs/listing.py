"""Asking a test program for its cases."""

import os
from pathlib import Path

from msgspec.structs import replace

from proctor.frameworks.base import Listing
from proctor.frameworks.environment import NO_COVERAGE, child_environment
from proctor.frameworks.registry import framework_of
from proctor.launchers.base import wrapped
from proctor.launchers.known import syntax_of
from proctor.model.command import Command, Launcher, Wrapper
from proctor.model.errors import ProctorError
from proctor.model.recipe import Recipe
from proctor.support import scratch, tools
from proctor.support.limits import SizeLimit, TooLarge

TIME_LIMIT = 600.0


class ListingError(ProctorError):
    """A program did not list its cases. The message is `summary`, then what it printed."""

    def __init__(self, recipe: Recipe, cause: str, output: bytes) -> None:
        self.summary = f"cannot list the cases of {recipe.command.argv[0]}: {cause}"
        said = f"Its output:\n{tools.excerpt(output)}" if output.strip() else "It printed nothing."
        super().__init__(f"{self.summary}. {said}")


class NoListing(ListingError):
    """A program printed its cases, and is too old to write the list that we read."""


def take_listing(recipe: Recipe) -> Listing:
    """Runs the program to list its cases. They may exceed its selection: see `chosen`."""
    return measured_listing(recipe)[0]


def measured_listing(recipe: Recipe) -> tuple[Listing, tools.Cost]:
    """Returns the listing, and the time and memory that it took."""
    try:
        return _listed(recipe, on_ranks=False)
    except ProctorError:
        if not recipe.command.mpi:
            raise
    # Its `main` may insist on its ranks. They all write the same bytes, so one file will do.
    listing, cost = _listed(recipe, on_ranks=True)
    return replace(listing, needs_ranks=True), cost


def _listed(recipe: Recipe, on_ranks: bool) -> tuple[Listing, tools.Cost]:
    with scratch.folder() as folder:
        file = Path(folder, "listing")
        command = listing_command(recipe, file, on_ranks)
        env = child_environment(command.env)
        finished = tools.run(command.argv, cwd=command.cwd, env=env, timeout=time_limit())
        output = finished.stdout + finished.stderr
        return checked_listing(recipe, file, finished.code, output), finished.cost


def chosen(recipe: Recipe, listed: list[str]) -> list[str]:
    """Returns the listed cases that the recipe's selection selects."""
    return framework_of(recipe).chosen(recipe.cases.selection if recipe.cases else (), listed)


def time_limit() -> float:
    given = os.environ.get("PROCTOR_LIST_TIMEOUT") or str(TIME_LIMIT)
    if not given.replace(".", "", 1).isdecimal() or not float(given):
        raise ProctorError(f"PROCTOR_LIST_TIMEOUT is {given!r}; set it to a number of seconds")
    return float(given)


def listing_command(recipe: Recipe, file: Path, on_ranks: bool = False) -> Command:
    """Returns the command that lists the cases into `file`.

    Unless `on_ranks`, it has no MPI launcher, which a machine that only lists may lack.
    """
    assert recipe.cases

    def is_kept(launcher: Launcher) -> bool:
        if not isinstance(launcher, Wrapper):
            return on_ranks
        syntax = syntax_of(launcher.argv)
        return not (launcher.is_added or (syntax and syntax.fails_listings))

    launchers = tuple(filter(is_kept, recipe.command.launchers))
    command = replace(recipe.command, launchers=launchers)
    command = framework_of(recipe).listing(command, recipe.cases.selection, file)
    leak_options = dict(command.env).get("LSAN_OPTIONS", os.environ.get("LSAN_OPTIONS")) or ""
    env = (
        *command.env,
        *NO_COVERAGE,
        # A listing is no test: its leaks are for the batches to report.
        ("LSAN_OPTIONS", f"{leak_options}:detect_leaks=0"),
    )
    return Command(
        tuple(wrapped(command.launchers, command.argv, env if on_ranks else ())), command.cwd, env
    )


def checked_listing(recipe: Recipe, file: Path, code: int, output: bytes) -> Listing:
    """Returns the listing in `file`, or raises an error that says why there is none."""
    used = framework_of(recipe)
    try:
        SizeLimit.LISTING.check_file(file)
    except TooLarge as error:
        raise ListingError(recipe, str(error), output) from None
    assert recipe.cases
    if (listing := used.read_listing(file, code, recipe.cases.selection)) is not None:
        return listing
    if code:
        raise ListingError(recipe, f"it {tools.describe_exit(code)}", output)
    kind = NoListing if used.is_printed_listing(output) else ListingError
    raise kind(recipe, f"it wrote no list, so {used.listing_hint}", output)
