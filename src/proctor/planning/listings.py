"""The lists of cases that a plan rests on: fresh, or the last run's until a fresh one is in."""

import hashlib
import os
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from proctor.frameworks.base import Listing
from proctor.model.command import Command, Environment
from proctor.model.errors import ProctorError
from proctor.model.recipe import Needs, Recipe
from proctor.programs.listing import listing_command, measured_listing
from proctor.support.tools import Cost

COST = ":cost"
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
        *,
        one_at_a_time: bool = False,
    ) -> None:
        """`devices` shows a listing the GPUs that the cases will see, as cases may depend on it."""
        self._history = history
        self._devices = devices
        self._one_at_a_time = one_at_a_time
        self._fresh: dict[Command, Listing | ProctorError] = {}
        self._sorted: dict[Command, list[str]] = {}
        self._last: dict[Command, list[str] | None] = {}
        self.costs: dict[str, Cost] = {}
        """Of listing each program, which is about that of starting it."""

    def cached(self, recipe: Recipe) -> list[str] | None:
        key = key_of(recipe)
        if self._history and key not in self._last:
            self._last[key] = self._history.listing(_stored_key(recipe))
            if cost := self._last[key] and self._history.listing(_stored_key(recipe) + COST):
                self.costs.setdefault(recipe.program, Cost(float(cost[0]), int(cost[1])))
        return self._last.get(key)

    def fetch(self, recipes: Iterable[Recipe]) -> None:
        """Lists the programs of these recipes side by side, unless that has been done."""
        missing = {
            key_of(recipe): recipe for recipe in recipes if key_of(recipe) not in self._fresh
        }
        if len(missing) < 2 or self._one_at_a_time:
            listings: Iterable[Listing | ProctorError] = map(self._ask, missing.values())
        else:
            from concurrent.futures import ThreadPoolExecutor

            pool = ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0))))
            listings = pool.map(self._ask, missing.values())
            pool.shutdown(wait=False)
        self._fresh.update(zip(missing, listings, strict=True))

    def fresh(self, recipe: Recipe) -> Listing:
        self.fetch([recipe])
        listing = self._fresh[key_of(recipe)]
        if isinstance(listing, ProctorError):
            raise listing
        return listing

    def latest(self, recipe: Recipe) -> list[str]:
        """Returns the newest list that is at hand, without listing anew."""
        listing = self._fresh.get(key_of(recipe))
        if listing is None:
            return self.cached(recipe) or []
        return [] if isinstance(listing, ProctorError) else listing.names

    def needs_ranks(self, recipe: Recipe) -> bool:
        listing = self._fresh.get(key_of(recipe))
        return isinstance(listing, Listing) and listing.needs_ranks

    def store(self, recipe: Recipe, listing: Listing) -> None:
        if self._fresh.get(key_of(recipe)) is not listing:
            self._sorted.pop(key_of(recipe), None)
        self._fresh[key_of(recipe)] = (
            replace(listing, needs_ranks=True) if self.needs_ranks(recipe) else listing
        )
        names = listing.names
        is_kept = len(names) <= MOST_CASES_TO_CACHE and not self.needs_ranks(recipe)
        if self._history and is_kept and names != self.cached(recipe):
            self._history.store_listing(_stored_key(recipe), names)
            self._last[key_of(recipe)] = names
            if cost := self.costs.get(recipe.program):
                stored = [str(cost.seconds), str(cost.memory)]
                self._history.store_listing(_stored_key(recipe) + COST, stored)

    def in_name_order(self, recipe: Recipe) -> list[str]:
        """Returns every case of the program, sorted, or nothing if they are not all known."""
        key = key_of(recipe)
        listing = self._fresh.get(key)
        if listing is None or isinstance(listing, ProctorError) or not listing.is_complete:
            return []
        if key not in self._sorted:
            self._sorted[key] = sorted(listing.names)
        return self._sorted[key]

    def _ask(self, recipe: Recipe) -> Listing | ProctorError:
        command, devices = recipe.command, self._devices(recipe.needs)
        if devices:
            from proctor.launchers.variables import with_variables_enforced

            command = with_variables_enforced(command, devices)
        try:
            listing, self.costs[recipe.program] = measured_listing(
                replace(recipe, command=replace(command, env=command.env + devices))
            )
        except ProctorError as error:
            return error
        return listing


@lru_cache(maxsize=4096)
def key_of(recipe: Recipe) -> Command:
    return listing_command(recipe, Path("listing"))


def _stored_key(recipe: Recipe) -> str:
    return hashlib.sha256(ascii(key_of(recipe)).encode()).hexdigest()
