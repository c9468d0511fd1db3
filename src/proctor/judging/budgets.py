"""The time limit of a split entry, as a budget for its cases' total time."""

from collections import defaultdict

from proctor.judging.findings import Finding, Kind
from proctor.judging.verdicts import Verdict
from proctor.model.test import Status, Test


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

    def run_out(self, test: Test, findings: list[Finding]) -> None:
        """A process was stopped because of the budget."""
        self._exhausted.add(test.entry)
        for finding in findings:
            if finding.verdict.status is Status.TIMEOUT:
                finding.kind = Kind.OVERDRAWN

    def charge(self, findings: list[Finding]) -> None:
        """The case that overdraws the budget times out, unless it has failed anyway."""
        for finding in findings:
            test, budget = finding.test, finding.test.recipe.limit.budget
            self._spent[test.entry] += finding.seconds
            if self._spent[test.entry] >= budget and test.entry not in self._exhausted:
                self._exhausted.add(test.entry)
                if finding.kind not in (Kind.BLAMED, Kind.SUSPECT):
                    finding.verdict = Verdict(Status.TIMEOUT, used_up(test))
                finding.kind = Kind.OVERDRAWN


def used_up(test: Test) -> str:
    return f"the cases of {test.suite} used up its time limit of {test.recipe.limit.budget:g} s"
