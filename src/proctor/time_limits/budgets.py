"""The time limit of each split entry, as a budget for its cases' total time."""

from collections import defaultdict

from proctor.model.evidence import Outcome
from proctor.model.test import Test
from proctor.model.work import Purpose

LEAST_SECONDS = 0.001
ROUNDING = 0.001
"""GoogleTest rounds the time of each case down by up to this."""


class Budgets:
    def __init__(self) -> None:
        self.exhausted: set[str] = set()
        """The entries that have no time left."""
        self._spent: dict[str, float] = defaultdict(float)
        self._overheads: dict[str, float] = defaultdict(float)
        """The longest time that a process of the entry spent in set-ups and tear-downs."""
        self._deferred: set[str] = set()
        """Ids of the cases whose next run counts in place of their first."""

    def counts(self, test: Test, purpose: Purpose) -> bool:
        """Whether this run of a case is charged to its entry. A rerun is not."""
        return purpose is Purpose.FIRST_RUN or test.id in self._deferred

    def left(self, test: Test, purpose: Purpose) -> float:
        """Returns the seconds that its entry has left. A run that does not count has them all."""
        budget = test.recipe.limit.budget
        if self.counts(test, purpose):
            return max(budget - self._spent[test.entry], LEAST_SECONDS)
        return budget

    def recall(self, test: Test, seconds: float) -> None:
        """Charges a case of the interrupted run."""
        self._spent[test.entry] += seconds

    def defer(self, test: Test) -> None:
        """Lets the next run of a case count, in place of the one that has ended."""
        self._deferred.add(test.id)

    def note_overhead(self, entry: str, outcome: Outcome) -> None:
        """Keeps the time of a process's set-ups and tear-downs, if it is the entry's longest."""
        seconds = outside_cases(outcome) - outcome.startup
        self._overheads[entry] = max(self._overheads[entry], seconds)

    def charge(self, test: Test, seconds: float) -> bool:
        """Charges a case to its entry, and returns whether it is the one that overdraws it."""
        entry, budget = test.entry, test.recipe.limit.budget
        self._deferred.discard(test.id)
        if not budget:
            return False
        self._spent[entry] += seconds
        if entry in self.exhausted or self._spent[entry] + self._overheads[entry] < budget:
            return False
        self.exhausted.add(entry)
        return True


def outside_cases(outcome: Outcome) -> float:
    """Returns the seconds that a process spent outside its cases."""
    cases = outcome.cases_run
    return outcome.seconds - sum([case.seconds for case in cases]) - ROUNDING * len(cases)
