"""Listing a binary again beside its first batches, and reconciling the run with what it says."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from proctor.execution.jobs import Job, Outcome
from proctor.frameworks.gtest.listing import (
    checked_listing,
    listing_command,
    listing_error,
    time_limit,
)
from proctor.frameworks.gtest.report import Listing
from proctor.judging.entries import ending
from proctor.model.errors import ProctorError
from proctor.model.results import Result
from proctor.model.test import Extras, Limit, Needs, Recipe, Status, Test
from proctor.planning.planner import Plan, Planner


class Changes(NamedTuple):
    added: list[Test]
    removed: list[str]
    results: list[Result]
    """Those that were held back."""


class Relisting:
    def __init__(self, plan: Plan, planner: Planner, folder: Path, in_order: bool) -> None:
        self._planner = planner
        self._folder = folder
        self._sharded = plan.shard is not None
        # In declared order, any earlier test may generate an entry's cases, so it waits its turn.
        self._slots = int(in_order)
        self._entries = {
            entry.id: entry
            for entry in plan.split_entries
            if entry.id in plan.stale or (in_order and entry.id != plan.tests[0].entry)
        }
        self._held: dict[str, list[Result]] = {entry: [] for entry in self._entries}

    @property
    def is_pending(self) -> bool:
        return bool(self._held)

    def tasks(self) -> list[Test]:
        """Scheduled like the entry's cases, so that they get a device and follow its fixtures."""
        return [
            replace(
                entry,
                recipe=replace(
                    entry.recipe, needs=Needs(self._slots, gpus=entry.recipe.needs.gpus)
                ),
                extras=Extras(entry.extras.cost, only_cases=True),
            )
            for entry in self._entries.values()
        ]

    def job(self, number: int, task: Test) -> Job:
        command = listing_command(self._recipe(task), self._file(number))
        return Job(number, f"listing {task.name}", Recipe(command), Limit(own=time_limit()))

    def holds(self, test: Test, result: Result) -> bool:
        """A case that its process did not know may be gone, and then is no failure."""
        if result.status is not Status.NOT_RUN or test.entry not in self._held:
            return False
        self._held[test.entry].append(result)
        return True

    def give_up(self, task: Test) -> list[Result]:
        return self._held.pop(task.entry, [])

    def reconcile(self, task: Test, outcome: Outcome, planned: list[Test]) -> Changes:
        """`planned` are the run's tests of this entry."""
        recipe = self._recipe(task)
        listing = self._read(recipe, outcome)
        if self._sharded and set(listing.names) != set(self._planner.listings.fresh(recipe).names):
            raise ProctorError(
                f"the cases of {task.name} changed when its fixtures or dependencies ran, so the "
                "shards do not cover them; run it without --shard"
            )
        self._planner.listings.store(recipe, listing)
        if self._sharded:
            return Changes([], [], self.give_up(task))
        fresh = self._planner.cases(self._entries[task.entry], listing.names)
        known, current = {test.id for test in planned}, {test.id for test in fresh}
        added = [test for test in fresh if test.id not in known]
        return Changes(added, sorted(known - current), self.give_up(task))

    def _read(self, recipe: Recipe, outcome: Outcome) -> Listing:
        file, log = self._file(outcome.number), self._folder / (outcome.log or "")
        output = log.read_bytes() if outcome.log else b""
        if outcome.refusal or outcome.stop:
            raise listing_error(recipe, outcome.refusal or ending(outcome).message, output)
        listing = checked_listing(recipe, file, outcome.code, output)
        file.unlink()
        if outcome.log:
            log.unlink()
        return listing

    def _recipe(self, task: Test) -> Recipe:
        return self._planner.case_recipe(self._entries[task.entry])

    def _file(self, number: int) -> Path:
        return self._folder / "logs" / f"{number:05}-listing.json"
