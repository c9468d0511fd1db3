"""The lists of cases that a plan rests on: fresh, or the last run's until a fresh one is in."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor.errors import ProctorError
from proctor.model import Command, Environment, Needs, Recipe

if TYPE_CHECKING:
    from proctor.state.history import History

MOST_CASES_TO_CACHE = 20_000
"""A longer list is needed fresh, since only then can filters be shortened with globs."""


class Listings:
    def __init__(
        self,
        history: History | None = None,
        devices: Callable[[Needs], Environment] = lambda _: (),
    ) -> None:
        """`devices` shows a listing the GPUs that the cases will see, as cases may depend on it."""
        self._history = history
        self._devices = devices
        self._fresh: dict[Command, list[str] | ProctorError] = {}
        self._sorted: dict[Command, list[str]] = {}

    def cached(self, recipe: Recipe) -> list[str] | None:
        return self._history.listing(_key(recipe)) if self._history else None

    def fetch(self, recipes: Iterable[Recipe]) -> None:
        """List these side by side."""
        missing = {r.command: r for r in recipes if r.command not in self._fresh}
        if len(missing) == 1:
            lists: Iterable[list[str] | ProctorError] = map(self._ask, missing.values())
        elif missing:
            from concurrent.futures import ThreadPoolExecutor

            pool = ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0))))
            lists = pool.map(self._ask, missing.values())
            pool.shutdown(wait=False)
        else:
            return
        self._fresh.update(zip(missing, lists, strict=True))

    def fresh(self, recipe: Recipe) -> list[str]:
        self.fetch([recipe])
        listed = self._fresh[recipe.command]
        if isinstance(listed, ProctorError):
            raise listed
        return listed

    def store(self, recipe: Recipe, listed: list[str]) -> None:
        self._fresh[recipe.command] = listed
        self._sorted.pop(recipe.command, None)
        if self._history and len(listed) <= MOST_CASES_TO_CACHE and listed != self.cached(recipe):
            self._history.store_listing(_key(recipe), listed)

    def in_name_order(self, recipe: Recipe) -> list[str]:
        """Empty unless the list is known to be fresh."""
        listed = self._fresh.get(recipe.command)
        if not isinstance(listed, list):
            return []
        if recipe.command not in self._sorted:
            self._sorted[recipe.command] = sorted(listed)
        return self._sorted[recipe.command]

    def _ask(self, recipe: Recipe) -> list[str] | ProctorError:
        from proctor.gtest.listing import list_cases

        env = recipe.command.env + self._devices(recipe.needs)
        try:
            return list_cases(replace(recipe, command=replace(recipe.command, env=env)))
        except ProctorError as error:
            return error


def _key(recipe: Recipe) -> str:
    return hashlib.sha256(ascii(recipe.command).encode()).hexdigest()
