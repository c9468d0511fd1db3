"""Decides which tests must run, by holding their last runs against what is there now."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

from msgspec.structs import replace

from proctor.changes import conditions
from proctor.changes.declarations import Declarations, shares_as_declared
from proctor.changes.last_runs import Basis, Conditions, EarlierWriters, LastRun, LastRuns
from proctor.changes.reasons import Reason, ReasonKind
from proctor.changes.writers import Writers
from proctor.model.test import Test, entry_named_by
from proctor.observing.states import MISSING, States
from proctor.planning.order import predecessors
from proctor.planning.planner import Plan
from proctor.planning.selection import supporting
from proctor.settings.parts import Selection
from proctor.state.history import TargetHistory


class Comparison:
    """One look at the files, which says why a test's last run does not hold."""

    def __init__(
        self,
        plan: Plan,
        records: Mapping[str, LastRuns],
        declarations: Declarations,
        now: Conditions,
        states: States,
        writers: Writers,
    ) -> None:
        """`records` has the record of each entry's target."""
        self._writers = writers
        self._plan = plan
        self._records = records
        self._declarations = declarations
        self._state = cache(states.now)
        self._changed_file = cache(self._find_changed_file)
        self._conditions = now
        self._changed_conditions: dict[int, str | None] = {}
        self._entries = {entry.id: entry for entry in plan.entries}
        self._tests_of: dict[str, list[Test]] = defaultdict(list)
        for test in plan.tests:
            self._tests_of[test.entry].append(test)
        makers = {e.id: e for e in plan.entries if not (e.is_disabled or e.is_preflight)}
        self._declared_before = predecessors(makers)
        self._writers_for: dict[str, set[str]] = defaultdict(set)
        for entry, basis in {(t.entry, last.basis) for t in plan.tests if (last := self._last(t))}:
            tied = basis.writers.union(writers.of_inputs(entry, basis))
            self._writers_for[entry] |= tied - {entry}

    def changed(self, tests: Iterable[Test], memory: TargetHistory) -> dict[str, Reason]:
        """Returns a reason for each of these tests that has changed, and for all that follow it."""
        with_failures = {entry_named_by(test_id, self._entries) for test_id in memory.failed}
        red_suites = set(memory.synthetic.values())
        reasons, changed = {}, []
        for test in tests:
            has_failed = test.entry in memory.failed or test.suite in red_suites
            has_failed |= test.id in (memory.failed if test.is_split else with_failures)
            if reason := Reason(ReasonKind.FAILED) if has_failed else self._reason(test):
                reasons[test.id] = reason
                changed.append(test)
        # A preflight test runs with any other, and is no reason to run by itself.
        changed = [test for test in changed if not test.is_preflight]
        if not changed:
            return {}
        self._add_companions(changed, reasons)
        self._add_followers({test.entry for test in changed if not test.is_disabled}, reasons)
        return reasons

    def needed(self, reasons: Mapping[str, Reason], asked: Selection) -> dict[str, Reason]:
        """Returns a reason for each further test that the selected ones need."""
        entries: set[str] = set()
        fresh = [test for test in self._plan.tests if test.id in reasons]
        while fresh:
            chosen = map(_needing_its_set_up, fresh)
            found = supporting(chosen, self._plan.entries, asked, with_dependencies=True)
            found.update(*(self._writers_for[entry] for entry in {test.entry for test in fresh}))
            fresh = [test for entry in found - entries for test in self._tests_of.get(entry, ())]
            entries |= found
        tests = (test for entry in entries for test in self._tests_of.get(entry, ()))
        return {test.id: Reason(ReasonKind.NEEDED) for test in tests if test.id not in reasons}

    def _last(self, test: Test) -> LastRun | None:
        return self._records[test.entry].tests.get(test.id)

    def _reason(self, test: Test) -> Reason | None:
        last = self._last(test)
        if last is None:
            return Reason(ReasonKind.NEW)
        if test.is_unresolved:
            return Reason(ReasonKind.UNBUILT)
        if glob := self._declarations.idle_glob(test):
            return Reason(ReasonKind.IDLE_GLOB, glob)
        if last.at not in self._changed_conditions:
            difference = conditions.first_difference(last.conditions, self._conditions)
            self._changed_conditions[last.at] = difference
        if condition := self._changed_conditions[last.at]:
            return Reason(ReasonKind.CONDITION, condition)
        if last.definition != self._declarations.definition(test):
            return Reason(ReasonKind.DEFINITION)
        return (
            self._changed_file(test.entry, last.basis)
            or self._changed_predecessor(test.entry, last.at)
            or self._other_writers(test.entry, last)
            or last.objection
        )

    def _find_changed_file(self, entry: str, basis: Basis) -> Reason | None:
        for path, aspect, state, writers in basis.files:
            if writers and self._are_before(writers, entry):
                continue  # They would write it anew, and the same unless they have changed.
            if (now := self._state(path, aspect)) != state:
                if state == MISSING:
                    return Reason(ReasonKind.FILE_APPEARED, os.fsdecode(path))
                cause = ReasonKind.FILE_GONE if now == MISSING else ReasonKind.FILE_CHANGED
                return Reason(cause, os.fsdecode(path))
        return None

    def _are_before(self, writers: tuple[str, ...], entry: str) -> bool:
        """Whether a run without `--changed` would run these entries before that one."""
        are_planned = self._tests_of.keys() >= set(writers)
        return are_planned and self._writers.are_before(writers, entry)

    def _other_writers(self, entry: str, last: LastRun) -> Reason | None:
        """Returns a reason if a writer has come, gone or moved, or was absent from its last run."""
        now = EarlierWriters.of(self._writers.of_inputs(entry, last.basis), self._tests_of)
        is_same = now.digest == last.writers.digest and set(now.absent) >= set(last.writers.absent)
        return None if is_same else Reason(ReasonKind.WRITERS)

    def _before(self, entry: str) -> Iterable[str]:
        return (*self._declared_before.get(entry, ()), *sorted(self._writers_for.get(entry, ())))

    def _changed_predecessor(self, entry: str, since: int) -> Reason | None:
        """Returns a reason if a test before the entry has run changed, in a run without it."""
        for other in self._before(entry):
            if other in self._entries and self._records[other].changed_at.get(other, 0) > since:
                return Reason(ReasonKind.FOLLOWS, self._entries[other].name)
        return None

    def _add_companions(self, changed: list[Test], reasons: dict[str, Reason]) -> None:
        """Adds the cases that are declared to share a process with a changed one."""
        causes = {
            test.entry: Reason(ReasonKind.SHARES_PROCESS, test.name)
            for test in changed
            if shares_as_declared(test) and reasons[test.id].cause is not ReasonKind.SKIPPED
        }
        for entry, reason in causes.items():
            for test in self._tests_of[entry]:
                reasons.setdefault(test.id, reason)

    def _add_followers(self, entries: set[str], reasons: dict[str, Reason]) -> None:
        later = defaultdict(list)
        for entry in self._tests_of:
            for other in self._before(entry):
                later[other].append(entry)
        pending = sorted(entries)
        while pending:
            first = pending.pop()
            for entry in later.pop(first, ()):
                pending.append(entry)
                for test in self._tests_of[entry]:
                    reasons.setdefault(
                        test.id, Reason(ReasonKind.FOLLOWS, self._entries[first].name)
                    )


def _needing_its_set_up(test: Test) -> Test:
    """Returns a clean-up as a user of its fixture, since it may fail with nothing to clean up."""
    links = test.links
    if not links.cleans_up:
        return test
    return replace(test, links=replace(links, requires=links.requires + links.cleans_up))
