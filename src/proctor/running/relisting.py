"""Listing a program again beside its first batches, and reconciling the run with what it says."""

from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from proctor.execution.jobs import Job
from proctor.frameworks.base import Listing
from proctor.judging.verdicts import ending
from proctor.launchers.listing import checked_listing, listing_command, listing_error, time_limit
from proctor.model.errors import ProctorError
from proctor.model.evidence import Outcome
from proctor.model.test import Limit, Needs, Recipe, Role, Test
from proctor.planning.planner import Plan, Planner


class Relisting:
    def __init__(self, plan: Plan, planner: Planner, folder: Path, in_order: bool) -> None:
        self._planner = planner
        self._folder = folder
        self._plan = plan
        # In declared order, any earlier test may generate an entry's cases, so it waits its turn.
        self._slots = int(in_order)
        self._entries = {
            entry.id: entry
            for entry in plan.split_entries
            if entry.id in plan.stale or (in_order and entry.id != plan.tests[0].entry)
        }
        self._planned: dict[str, set[str]] = defaultdict(set)
        for test in plan.tests if self._entries else ():
            self._planned[test.entry].add(test.id)

    def tasks(self) -> list[Test]:
        """Scheduled like the entry's cases, so that they get a device and follow its fixtures."""
        return [
            replace(entry, recipe=replace(entry.recipe, needs=needs), role=Role.PROGRAM)
            for entry in self._entries.values()
            for needs in [Needs(self._slots, gpus=entry.recipe.needs.gpus)]
        ]

    def job(self, number: int, task: Test) -> Job:
        recipe = self._planner.case_recipe(self._entries[task.entry])
        command = listing_command(recipe, self._file(number))
        return Job(number, f"listing {task.name}", Recipe(command), Limit(own=time_limit()))

    def reconcile(self, task: Test, outcome: Outcome) -> tuple[list[Test], list[str]]:
        """The tests to add, and the ids of those that are gone."""
        planner, entry = self._planner, self._entries[task.entry]
        recipe = planner.case_recipe(entry)
        try:
            listing = self._read(recipe, outcome)
        except ProctorError as error:
            if self._plan.shard:
                raise
            fresh = [planner.unlisted(entry, error)]
        else:
            fresh = planner.cases(entry, listing.names)
            if self._plan.shard:
                self._check_covered(entry, fresh, planner.listings.fresh(recipe))
                return [], []
            planner.listings.store(recipe, listing)
        known = self._planned.pop(entry.id, set())
        added = [test for test in fresh if test.id not in known]
        return added, sorted(known.difference(test.id for test in fresh))

    def _check_covered(self, entry: Test, fresh: list[Test], divided: Listing) -> None:
        if {t.id for t in fresh} != {t.id for t in self._planner.cases(entry, divided.names)}:
            raise ProctorError(
                f"the cases of {entry.name} changed when its fixtures or dependencies ran, so the "
                "shards do not cover them; run it without --shard"
            )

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

    def _file(self, number: int) -> Path:
        return self._folder / "logs" / f"{number:05}-listing.txt"
