"""Lists a program again beside its first batches, and reconciles the run with the new list."""

from collections import defaultdict
from collections.abc import Hashable
from pathlib import Path

from proctor.execution.jobs import Job
from proctor.frameworks.base import Listing
from proctor.judging.verdicts import ending
from proctor.model.errors import ProctorError
from proctor.model.evidence import Outcome
from proctor.model.recipe import Needs, Recipe
from proctor.model.test import Entry, Test
from proctor.model.work import Batch, ListCases
from proctor.planning.expansion import Expander
from proctor.planning.listings import key_of
from proctor.planning.planner import Plan
from proctor.programs.listing import ListingError, checked_listing, listing_command, time_limit
from proctor.time_limits.deadlines import Deadlines


class Relisting:
    def __init__(
        self, plan: Plan, expander: Expander, folder: Path, *, in_order: bool, has_one_slot: bool
    ) -> None:
        self._expander = expander
        self._folder = folder
        self._plan = plan
        self._has_one_slot = has_one_slot
        # With one slot, no program runs beside its own listing.
        slots = 1 if has_one_slot else 0
        self.listings = [
            ListCases(entries, _needs_of_listing(entries[0].recipe.needs, slots))
            for entries in _groups(plan, expander, in_order)
        ]
        self._planned: dict[str, set[str]] = defaultdict(set)
        if self.listings:
            for test in plan.tests:
                self._planned[test.entry].add(test.id)

    def warnings_of_overlap(self, batch: Batch, outcome: Outcome) -> list[str]:
        """Returns a warning if the batch failed as it started, perhaps because of a listing."""
        failed_at_once = outcome.code and not (outcome.stop or outcome.startup or outcome.cases_run)
        if not failed_at_once or self._has_one_slot or batch.first.entry not in self._plan.stale:
            return []
        return [
            f"{batch.program} failed as it started, perhaps while proctor was listing its cases. "
            "If it cannot run twice at once, give -j1"
        ]

    def job(self, number: int, work: ListCases) -> Job:
        recipe = self._expander.case_recipe(work.first)
        on_ranks = self._expander.listings.needs_ranks(recipe)
        command = listing_command(recipe, self._file(number), on_ranks)
        label = f"listing {work.first.name}"
        return Job(number, label, Recipe(command), command.argv, Deadlines(time_limit()))

    def reconcile(self, work: ListCases, outcome: Outcome) -> tuple[list[Test], list[str]]:
        """Returns the tests to add, and the ids of those that are gone."""
        expander = self._expander
        recipe = expander.case_recipe(work.first)
        if self._plan.shard:
            self._check_covered(work, recipe, self._read(recipe, outcome))
            return [], []
        try:
            listing = self._read(recipe, outcome)
        except ProctorError as error:
            fresh = [expander.unlisted(entry, error) for entry in work.entries]
        else:
            expander.listings.store(recipe, listing)
            fresh = [test for one in work.entries for test in expander.cases(one, listing.names)]
        known = set().union(*(self._planned.pop(entry.id, ()) for entry in work.entries))
        added = [t for t in fresh if t.id not in known and t.id not in self._plan.left_out]
        return added, sorted(known.difference(test.id for test in fresh))

    def _check_covered(self, work: ListCases, recipe: Recipe, listing: Listing) -> None:
        """Raises if the listing selects other cases than those that were dealt to the shards."""
        expander = self._expander
        if listing.names == expander.listings.latest(recipe):
            return
        divided = expander.listings.fresh(recipe)
        for entry in work.entries:
            now = {test.id for test in expander.cases(entry, listing.names)}
            if now != {test.id for test in expander.cases(entry, divided.names)}:
                raise ProctorError(
                    f"the cases of {entry.name} changed when its fixtures or dependencies ran, so "
                    "the shards do not cover them; run it without --shard"
                )

    def _read(self, recipe: Recipe, outcome: Outcome) -> Listing:
        file, log = self._file(outcome.number), self._folder / (outcome.log or "")
        output = log.read_bytes() if outcome.log else b""
        if outcome.refusal or outcome.stop:
            raise ListingError(recipe, outcome.refusal or ending(outcome).message, output)
        listing = checked_listing(recipe, file, outcome.code, output)
        file.unlink()
        if outcome.log:
            log.unlink()
        return listing

    def _file(self, number: int) -> Path:
        return self._folder / "logs" / f"{number:05}-listing.txt"


def _needs_of_listing(of_cases: Needs, slots: int) -> Needs:
    return Needs(slots, gpus=of_cases.gpus, accepts_fewer_gpus=of_cases.accepts_fewer_gpus)


def _groups(plan: Plan, expander: Expander, in_order: bool) -> list[list[Entry]]:
    """Returns the entries to list again, in groups that one listing serves.

    In declared order any earlier test may generate cases, so only neighbours share a listing.
    """
    entries = {entry.id: entry for entry in plan.split_entries}
    order = [test.entry for test in plan.tests] if in_order else []
    groups: dict[Hashable, list[Entry]] = defaultdict(list)
    stretch, previous = 0, None
    for entry_id in dict.fromkeys([*order, *entries]):
        if (entry := entries.get(entry_id)) is None:
            stretch += 1
            continue
        listing = key_of(expander.case_recipe(entry))
        if in_order and previous not in (None, listing):
            stretch += 1
        previous = listing
        if entry_id in plan.stale or (stretch and not entry.is_bare_program):
            key = listing, entry.links, entry.recipe.needs.gpus, stretch
            groups[entry_id if expander.is_depended_on(entry) else key].append(entry)
    return list(groups.values())
