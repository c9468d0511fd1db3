"""From targets and options to the tests of one run: select, prepare, split, shard."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from proctor.frameworks.gtest.filters import is_disabled
from proctor.model.errors import NothingSelected, ProctorError
from proctor.model.results import Shard
from proctor.model.test import Recipe, Test
from proctor.options import Options
from proctor.planning import splitting
from proctor.planning.listings import Listings
from proctor.planning.order import find_cycle
from proctor.planning.selection import Selector, supporting
from proctor.planning.shards.divide import divide
from proctor.planning.sharing import can_split
from proctor.sources.target import Target
from proctor.support import messages

Preparer = Callable[[Target, list[Test]], list[Test]]


@dataclass
class Plan:
    tests: list[Test]
    digest: str
    shard: Shard | None
    split_entries: list[Test]
    stale: set[str]
    """Those whose lists are the last run's, or were made before their fixtures had run."""


class Planner:
    def __init__(
        self,
        targets: list[Target],
        options: Options,
        listings: Listings,
        failed: Mapping[str, str | None] | None = None,
    ) -> None:
        """`failed` is for --last-failed: ids, each with its suite if it stands for all of that."""
        self.listings = listings
        self.target_of = {test.id: target for target in targets for test in target.tests}
        self._targets = targets
        self._options = options
        wanted = set(options.only) if options.only else None if failed is None else set(failed)
        suites = {suite for suite in (failed or {}).values() if suite}
        self._selector = Selector(options, wanted, suites)
        self._brings_dependencies = wanted is not None
        self._depended_on = {entry for t in targets for e in t.tests for entry in e.links.depends}
        self._recipes: dict[str, Recipe] = {}
        self._support: set[str] = set()
        self._stale: set[str] = set()

    def plan(self, prepare: Preparer = lambda _, tests: tests) -> Plan:
        chosen, entries = self._prepared(prepare)
        self._warn_of_whole_entries(entries)
        direct = self._expand([e for e in entries if e.id in chosen and self._keeps(e)])
        tests = [test for cases in direct.values() for test in cases]
        if all(test.extras.preflight for test in tests):
            raise self._nothing_selected()
        # Their fixtures may yet generate cases that are selected.
        unborn = (
            []
            if self._options.shard
            else [e for e in entries if e.id in self._stale and not direct[e.id]]
        )
        self._support = supporting(
            tests + unborn, entries, self._options, self._brings_dependencies
        )
        if self._support:
            direct |= self._expand([entry for entry in entries if entry.id in self._support])
            tests = [test for entry in entries for test in direct.get(entry.id, ())]
        if any("::" in entry.name for entry in entries):
            _check_ids(tests)
        if cycle := find_cycle([cases[0] for cases in direct.values() if cases]):
            raise ProctorError(
                f"these tests wait for each other: {' -> '.join(test.name for test in cycle)}; "
                "correct their DEPENDS or fixtures"
            )
        mine, digest, shard = divide(tests, self._options.shard, self._options.timings)
        split = {test.entry for test in mine if test.entry != test.id}.union(e.id for e in unborn)
        return Plan(mine, digest, shard, [e for e in entries if e.id in split], self._stale)

    def cases(self, entry: Test, listed: list[str]) -> list[Test]:
        """The selected tests of a split entry."""
        cases = splitting.split(entry, self.case_recipe(entry), listed)
        if not cases:
            return [splitting.without_cases(entry)] if self._must_have_cases(entry) else []
        return cases if entry.id in self._support else self._selector.cases(entry, cases)

    def case_recipe(self, entry: Test) -> Recipe:
        if entry.id not in self._recipes:
            self._recipes[entry.id] = splitting.case_recipe(entry, self._options)
        return self._recipes[entry.id]

    def _prepared(self, prepare: Preparer) -> tuple[set[str], list[Test]]:
        """The ids that may be selected, and those entries with all that they may need."""
        declared = [test for target in self._targets for test in target.tests]
        # A build may be what shows that an entry can be split, so any GoogleTest entry may be.
        hopeful = [e for e in declared if self._in_tier(e) and self._keeps(e, hopeful=True)]
        chosen = {entry.id for entry in hopeful}
        if not chosen:
            raise self._nothing_selected()
        needed = chosen | supporting(hopeful, declared, self._options, self._brings_dependencies)
        entries: list[Test] = []
        for target in self._targets:
            if selected := [test for test in target.tests if test.id in needed]:
                entries += prepare(target, selected)
        return chosen, self._finished(entries)

    def _finished(self, entries: list[Test]) -> list[Test]:
        extra = tuple(self._options.gtest_args)

        @cache
        def with_extra(recipe: Recipe) -> Recipe:
            command = replace(recipe.command, argv=recipe.command.argv + extra)
            return replace(recipe, command=command)

        if extra and not any(entry.recipe.gtest for entry in entries):
            messages.warn("the arguments after -- are unused: no test is a GoogleTest binary")
        finished = []
        for entry in entries:
            if extra and entry.recipe.gtest:
                entry = replace(entry, recipe=with_extra(entry.recipe))
            if entry.case and is_disabled(entry.case) and splitting.skips_disabled(entry.recipe):
                entry = replace(entry, obstacle=entry.obstacle or splitting.DISABLED)
            finished.append(entry)
        return finished

    def _warn_of_whole_entries(self, entries: list[Test]) -> None:
        if self._options.case_filter is None:
            return
        whole = (e for e in entries if e.recipe.gtest and not (e.case or e.obstacle))
        if names := [entry.name for entry in whole if not self._splits(entry)]:
            messages.warn(
                f"the GoogleTest filter cannot choose among the cases of {', '.join(names[:5])}"
                f"{' and more' if names[5:] else ''}, which cannot be split; see `proctor list`"
            )

    def _in_tier(self, entry: Test) -> bool:
        tier = self.target_of[entry.id].default_selection
        return tier is None or entry.id in tier or bool(self._options.only)

    def _keeps(self, entry: Test, hopeful: bool = False) -> bool:
        if hopeful and entry.recipe.gtest and not entry.case:
            return self._selector.keeps(entry, self._wants_split(entry))
        return self._selector.keeps(entry, self._splits(entry))

    def _splits(self, entry: Test) -> bool:
        return entry.extras.only_cases or (self._wants_split(entry) and can_split(entry))

    def _wants_split(self, entry: Test) -> bool:
        options = self._options
        # What others depend on goes to their shard anyway, and may write one file for them.
        for_shards = options.shard is not None and entry.id not in self._depended_on
        return options.split or for_shards or self._selector.wants_cases(entry)

    def _expand(self, entries: list[Test]) -> dict[str, list[Test]]:
        expanded = {entry.id: [entry] for entry in entries}
        to_list = []
        for entry in filter(self._splits, entries):
            if cases := self._from_cache(entry):
                expanded[entry.id] = cases
                self._stale.add(entry.id)
            else:
                to_list.append(entry)
        self.listings.fetch(map(self.case_recipe, to_list))
        for entry in to_list:
            expanded[entry.id] = self._from_listing(entry)
        return expanded

    def _from_cache(self, entry: Test) -> list[Test]:
        options = self._options
        if options.shard or options.resume or not options.runs_tests:
            return []
        listed = self.listings.cached(self.case_recipe(entry))
        return [test for test in self.cases(entry, listed) if test.case] if listed else []

    def _from_listing(self, entry: Test) -> list[Test]:
        recipe = self.case_recipe(entry)
        waits = bool(entry.links.requires or entry.links.depends)
        try:
            listing = self.listings.fresh(recipe)
        except ProctorError:
            if waits:
                return [entry]
            raise
        if waits and not splitting.split(entry, recipe, listing.names):
            return [entry]
        if waits:
            self._stale.add(entry.id)
        else:
            self.listings.store(recipe, listing)
        return self.cases(entry, listing.names)

    def _must_have_cases(self, entry: Test) -> bool:
        return not entry.extras.only_cases or len(self.target_of) > 1

    def _nothing_selected(self) -> NothingSelected:
        options = self._options
        if options.only:
            cause = (
                f"no test has the id {' or '.join(options.only)}; `proctor list --json -` has ids"
            )
        elif self._brings_dependencies:
            cause = "none of these tests failed when it last ran"
        elif not self.target_of:
            cause = "the target has no tests"
        elif any(target.default_selection is not None for target in self._targets):
            cause = "only the tests of the tier count; check the selection, or give another --tier"
        elif options.inherited_filter:
            cause = (
                f"check the selection, and the inherited GTEST_FILTER={options.inherited_filter}"
            )
        else:
            cause = "check the selection against `proctor list`"
        return NothingSelected(f"no test is selected: {cause}")


def _check_ids(tests: list[Test]) -> None:
    for test_id, count in Counter(test.id for test in tests).most_common(1):
        if count > 1:
            raise ProctorError(f"an entry and a split case both have the id {test_id}; rename one")
