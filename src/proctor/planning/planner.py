"""Makes the plan of a run from its targets: select, list, expand, divide."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from proctor.model.errors import ProctorError
from proctor.model.results import Shard
from proctor.model.test import Entry, Test
from proctor.planning import named_cases, shared_filters
from proctor.planning.candidates import Candidates, Preparer, unprepared
from proctor.planning.digest import plan_digest
from proctor.planning.expansion import Expander
from proctor.planning.listings import Listings
from proctor.planning.missing import Missing
from proctor.planning.order import find_cycle
from proctor.planning.policies import Policies
from proctor.planning.selection import Selector
from proctor.settings.parts import Selection
from proctor.sources.target import Target


class Plan(Struct):
    tests: list[Test]
    digest: str
    shard: Shard | None
    split_entries: list[Entry]
    stale: set[str]
    """Ids of the entries whose lists are the last run's, or were made before their fixtures ran."""
    entries: list[Entry]
    """The prepared entries of all shards."""
    left_out: set[str] = set()
    """Ids of the tests that `--changed` does not select."""


class Planner:
    def __init__(
        self,
        targets: list[Target],
        asked: Selection,
        policies: Policies,
        listings: Listings,
        failed: Mapping[str, str | None] | None = None,
    ) -> None:
        """`failed` is for --last-failed: ids, each with its suite if it stands for all of that."""
        self._targets = targets
        self._asked = asked
        self._policies = policies
        self._listings = listings
        self._selector = Selector(asked, failed, targets)
        self._missing = Missing({} if asked.only else failed or {}, targets)
        self.expander = Expander(targets, self._selector, policies, listings, self._missing)
        self._candidates = Candidates(targets, self._selector, self.expander)

    def plan(
        self,
        prepare: Preparer = unprepared,
        arguments: Sequence[str] = (),
        *,
        relists: bool = False,
    ) -> Plan:
        """Returns the plan. If the run `relists`, the last run's lists of cases will do.

        `arguments` go to each test program.
        """
        self.expander.uses_last_lists = relists and not (self._asked.shard or self._missing)
        gone = [e.as_test() for e in self._missing.entries() if self._selector.keeps(e, False)]
        entries = self._select(prepare, arguments, may_be_empty=bool(gone))
        entries = self._list(entries)
        tests, awaiting_cases = self._expand(entries, may_be_empty=bool(gone))
        return self._divide(tests + gone, awaiting_cases, entries)

    def _select(
        self, prepare: Preparer, arguments: Sequence[str], may_be_empty: bool
    ) -> list[Entry]:
        """Returns the entries that may be selected and those that they need, built and prepared."""
        if not (self._candidates or may_be_empty):
            raise self._candidates.nothing_selected()
        entries = self._candidates.prepared(
            lambda target, own: list(map(self._policies.before_splitting, prepare(target, own))),
            tuple(arguments),
        )
        declared = (entry for target in self._targets for entry in target.entries)
        self._policies.note_entries([*declared, *entries])
        return entries

    def _list(self, entries: list[Entry]) -> list[Entry]:
        """Lists the programs whose cases decide how an entry runs, and returns the entries anew.

        The one name in an entry may be a suite's. An override may name a case, which splits its
        entry. A shared filter may match in one program, which lets it be empty in the others.
        """
        selected = self._candidates.selected(entries)
        is_any_wanted = self._policies.may_name_cases(self._targets)
        wanted = (one for one in selected if is_any_wanted or self.expander.wants_to_split(one))
        if suites := named_cases.naming_suites(wanted, self._listings):
            entries = [suites.get(entry.id, entry) for entry in entries]
            selected = self._candidates.selected(entries)
        unsplit = (entry for entry in selected if not self.expander.splits(entry))
        self.expander.holding_named_cases = self._policies.holding_named_cases(
            self._targets, unsplit, self._listings
        )
        return shared_filters.excused(entries, selected, self._listings)

    def _expand(self, entries: list[Entry], may_be_empty: bool) -> tuple[list[Test], list[Entry]]:
        """Returns the tests, and the entries that have none yet, though a fixture may make some."""
        expander = self.expander
        tests_of = expander.expand_selected(self._candidates.selected(entries))
        tests = [test for own in tests_of.values() for test in own]
        if not may_be_empty and all(test.is_preflight for test in tests):
            raise self._candidates.nothing_selected()
        self._candidates.warn_of_idle_names(tests)
        awaiting_cases = [e for e in entries if e.id in expander.stale and not tests_of[e.id]]
        if needed := self._selector.prerequisites([*tests, *awaiting_cases], entries):
            tests_of |= expander.expand_prerequisites([e for e in entries if e.id in needed])
            tests = [test for entry in entries for test in tests_of.get(entry.id, ())]
        _check_ids(tests, entries)
        _check_order({entry: own[0] for entry, own in tests_of.items() if own})
        return tests, [entry for entry in awaiting_cases if not tests_of[entry.id]]

    def _divide(self, tests: list[Test], awaiting_cases: list[Entry], entries: list[Entry]) -> Plan:
        """Returns the plan of this shard, or of the whole run.

        An entry that awaits its cases is dealt like a test, so that one shard looks for them.
        """
        asked = self._asked
        if asked.shard:
            from proctor.planning.shards.divide import divide

            dealt = tests + [entry.as_test() for entry in awaiting_cases]
            is_one_program = len(entries) == 1 and entries[0].is_bare_program
            mine, digest, shard = divide(dealt, asked.shard, asked.timings, in_turn=is_one_program)
        else:
            mine, digest, shard = tests, plan_digest(1, [[test.id for test in tests]]), None
        awaiting = {entry.id for entry in awaiting_cases}
        if shard and awaiting:
            awaiting &= set(shard.planned)
            mine = [test for test in mine if test.id not in awaiting]
            shard.planned, shard.total = [test.id for test in mine], len(tests)
        split = {test.entry for test in mine if test.entry != test.id} | awaiting
        return Plan(
            tests=mine,
            digest=digest,
            shard=shard,
            split_entries=[entry for entry in entries if entry.id in split],
            stale=self.expander.stale,
            entries=entries,
        )


def _check_ids(tests: list[Test], entries: list[Entry]) -> None:
    if any("::" in entry.name for entry in entries):
        for test_id, count in Counter(test.id for test in tests).most_common(1):
            if count > 1:
                raise ProctorError(
                    f"an entry and a split case both have the id {test_id}; rename one"
                )


def _check_order(one_of_each_entry: dict[str, Test]) -> None:
    if cycle := find_cycle(one_of_each_entry):
        raise ProctorError(
            f"these tests wait for each other: {' -> '.join(test.name for test in cycle)}; "
            "correct their DEPENDS or fixtures"
        )
