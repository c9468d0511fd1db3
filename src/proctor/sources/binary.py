"""A bare GoogleTest binary as a target."""

import os
from pathlib import Path

from proctor.model.errors import ProctorError
from proctor.model.test import Command, Extras, GoogleTest, Ids, Limit, Recipe, Test
from proctor.options import Options
from proctor.sources.target import Target


def load(path: Path, options: Options, ids: Ids, *, suite: str | None = None) -> Target:
    """The arguments after `--` are added later, as for every GoogleTest command."""
    binary = os.path.abspath(path)
    if not os.access(binary, os.X_OK):
        raise ProctorError(f"{path} is not executable; run: chmod +x {path}")
    suite = suite or path.name
    entry = ids.make(suite)
    recipe = Recipe(
        Command((binary,)), limit=Limit(includes_startup=False), gtest=GoogleTest(binary)
    )
    test = Test(entry, suite, suite, entry, recipe, extras=Extras(only_cases=True))
    return Target(binary, [test], default_jobs=None, ordered=False)
