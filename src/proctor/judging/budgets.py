"""The time limit of a split entry, as a budget for its cases' total time."""

from collections import defaultdict

from proctor.judging.entries import Verdict
from proctor.judging.findings import Finding, Kind
from proctor.model import Status, Test


class Budgets:
    def __init__(self) -> None:
        self._spent: dict[str, float] = defaultdict(float)
        self._exhausted: set[str] = set()

    def left(self, test: Test) -> float | None:
        """None if it has no budget."""
        budget = test.recipe.limit.budget
        if not budget:
            return None
        return 0.0 if test.entry in self._exhausted else budget - self._spent[test.entry]

    def exhaust(self, test: Test) -> None:
        self._exhausted.add(test.entry)

    def charge(self, findings: list[Finding]) -> None:
        """The case that overdraws the budget times out."""
        for finding in findings:
            test, budget = finding.test, finding.test.recipe.limit.budget
            self._spent[test.entry] += finding.seconds
            if self._spent[test.entry] >= budget and test.entry not in self._exhausted:
                self.exhaust(test)
                if finding.kind is Kind.GREEN:
                    finding.kind = Kind.BLAMED
                    finding.verdict = Verdict(Status.TIMEOUT, used_up(test))


def used_up(test: Test) -> str:
    return f"the cases of {test.suite} used up its time limit of {test.recipe.limit.budget:g} s"
