"""The lists of cases that a plan rests on: fresh, or the last run's until a fresh one is in."""

import hashlib
import os
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from proctor.frameworks.base import Listing
from proctor.launchers.listing import listing_command, take_listing
from proctor.model.errors import ProctorError
from proctor.model.test import Command, Environment, Needs, Recipe

MOST_CASES_TO_CACHE = 20_000
"""A longer list is needed fresh, since only then can filters be shortened with globs."""


class Store(Protocol):
    def listing(self, key: str) -> list[str] | None: ...

    def store_listing(self, key: str, cases: list[str]) -> None: ...


class Listings:
    def __init__(
        self,
        history: Store | None = None,
        devices: Callable[[Needs], Environment] = lambda _: (),
    ) -> None:
        """`devices` shows a listing the GPUs that the cases will see, as cases may depend on it."""
        self._history = history
        self._devices = devices
        self._fresh: dict[Command, Listing | ProctorError] = {}
        self._sorted: dict[Command, list[str]] = {}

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
        env = recipe.command.env + self._devices(recipe.needs)
        try:
            return take_listing(replace(recipe, command=replace(recipe.command, env=env)))
        except ProctorError as error:
            return error


@lru_cache(maxsize=4096)
def _key(recipe: Recipe) -> Command:
    return listing_command(recipe, Path("listing"))


def _stored_key(recipe: Recipe) -> str:
    return hashlib.sha256(ascii(_key(recipe)).encode()).hexdigest()
