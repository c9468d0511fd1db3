"""Digests of how tests are run and judged, by which a later run knows that they are the same."""

import os
from collections import defaultdict
from functools import cache

from msgspec.structs import replace

from proctor.builds.files import digest_of_value
from proctor.builds.programs import LOADER_VARIABLES
from proctor.model.command import Mpi
from proctor.model.recipe import Recipe
from proctor.model.test import DISABLED, Test


def definitions(tests: list[Test]) -> dict[str, str]:
    """Returns a digest for each entry that has a command, or that an override excuses."""
    # Overrides may give the cases of one entry several recipes.
    parts: dict[str, set[str]] = defaultdict(set)
    for entry, recipe, case in {(t.entry, t.recipe, not t.is_split and t.case) for t in tests}:
        if recipe.command.argv:
            parts[entry].add(f"{definition(recipe)} {case}" if case else definition(recipe))
    # A verdict that an override has made green must not outlast the override.
    for test in tests:
        if test.policy.reason or (test.is_disabled and test.obstacle != DISABLED):
            parts[test.entry].add(digest_of_value((test.id, test.policy.expect, test.is_disabled)))
        elif test.policy.allow_empty and not test.is_split:
            parts[test.entry].add("may be empty")
    return {entry: " ".join(sorted(found)) for entry, found in parts.items()}


@cache
def definition(recipe: Recipe) -> str:
    """Returns a digest of a recipe, without what may differ each time.

    Slurm assigns the hosts anew, and the history may come to ask for a whole GPU.
    """
    command = recipe.command
    launchers = tuple(
        replace(one, placement=(), hosts=()) if isinstance(one, Mpi) else one
        for one in command.launchers
    )
    needs = replace(recipe.needs, whole_gpu=False)
    unplaced = replace(recipe, command=replace(command, launchers=launchers), needs=needs)
    searched = [dict(command.env).get(name, os.environ.get(name)) for name in LOADER_VARIABLES]
    return digest_of_value((unplaced, searched))
