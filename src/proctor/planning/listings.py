"""The lists of cases that a plan rests on: fresh, or the last run's until a fresh one is in."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor.frameworks.gtest.arguments import overrides_default_filter
from proctor.model.errors import ProctorError
from proctor.model.test import Command, Environment, Needs, Recipe

if TYPE_CHECKING:
    from proctor.frameworks.gtest.report import Listing
    from proctor.state.history import History

_Key = tuple[Command, bool]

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
        self._fresh: dict[_Key, Listing | ProctorError] = {}
        self._sorted: dict[_Key, list[str]] = {}

    def cached(self, recipe: Recipe) -> list[str] | None:
        return self._history.listing(_stored_key(recipe)) if self._history else None

    def fetch(self, recipes: Iterable[Recipe]) -> None:
        """List these side by side."""
        missing = {_key(recipe): recipe for recipe in recipes if _key(recipe) not in self._fresh}
        if len(missing) < 2:
            listings: Iterable[Listing | ProctorError] = map(self._ask, missing.values())
        else:
            from concurrent.futures import ThreadPoolExecutor

            pool = ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0))))
            listings = pool.map(self._ask, missing.values())
            pool.shutdown(wait=False)
        self._fresh.update(zip(missing, listings, strict=True))

    def fresh(self, recipe: Recipe) -> Listing:
        self.fetch([recipe])
        listing = self._fresh[_key(recipe)]
        if isinstance(listing, ProctorError):
            raise listing
        return listing

    def store(self, recipe: Recipe, listing: Listing) -> None:
        self._fresh[_key(recipe)] = listing
        self._sorted.pop(_key(recipe), None)
        names = listing.names
        if self._history and len(names) <= MOST_CASES_TO_CACHE and names != self.cached(recipe):
            self._history.store_listing(_stored_key(recipe), names)

    def in_name_order(self, recipe: Recipe) -> list[str]:
        """Every case of the binary, or nothing if that is not known for certain."""
        key = _key(recipe)
        listing = self._fresh.get(key)
        if listing is None or isinstance(listing, ProctorError) or not listing.is_complete:
            return []
        if key not in self._sorted:
            self._sorted[key] = sorted(listing.names)
        return self._sorted[key]

    def _ask(self, recipe: Recipe) -> Listing | ProctorError:
        from proctor.frameworks.gtest.listing import take_listing

        env = recipe.command.env + self._devices(recipe.needs)
        try:
            return take_listing(replace(recipe, command=replace(recipe.command, env=env)))
        except ProctorError as error:
            return error


def _key(recipe: Recipe) -> _Key:
    return recipe.command, overrides_default_filter(recipe)


def _stored_key(recipe: Recipe) -> str:
    return hashlib.sha256(ascii(_key(recipe)).encode()).hexdigest()
