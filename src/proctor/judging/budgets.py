"""The time limit of a split entry, as a budget for its cases' total time."""

from collections import defaultdict

from proctor.judging.findings import Finding, Kind
from proctor.judging.verdicts import Verdict
from proctor.model.test import Obstacle, Status, Test
from proctor.model.work import Batch, Purpose

LEAST_SECONDS = 0.001


class Budgets:
    def __init__(self) -> None:
        self._spent: dict[str, float] = defaultdict(float)
        self._exhausted: set[str] = set()
        self._uncharged: set[str] = set()
        """Ids of the cases whose next run counts in place of their first."""

    def left(self, test: Test, purpose: Purpose) -> float:
        """0 if it has no budget. A rerun is not charged, and so has all of it."""
        budget = test.recipe.limit.budget
        if budget and (purpose is Purpose.FIRST_RUN or test.id in self._uncharged):
            return max(budget - self._spent[test.entry], LEAST_SECONDS)
        return budget

    def recall(self, test: Test, seconds: float) -> None:
        """A case of the interrupted run."""
        self._spent[test.entry] += seconds

    def spent(self, batch: Batch) -> dict[str, tuple[Test, Obstacle]]:
        """By id, the tests whose entries have no time left."""
        tests = (test for test in batch.tests if test.entry in self._exhausted)
        return (
            {t.id: (t, Obstacle(Status.NOT_RUN, used_up(t))) for t in tests}
            if self._exhausted
            else {}
        )

    def account(self, batch: Batch, findings: list[Finding], has_run_out: bool) -> None:
        is_first_run, uncharged = batch.purpose is Purpose.FIRST_RUN, self._uncharged
        due = {one.test.id for one in findings if is_first_run or one.test.id in uncharged}
        if batch.is_mixed:
            # What went wrong after the cases of other entries is not yet known to be its own doing.
            findings = [one for one in findings if one.kind not in (Kind.SUSPECT, Kind.VICTIM)]
        charged = [one for one in findings if one.test.id in due]
        uncharged |= due
        uncharged.difference_update(one.test.id for one in charged)
        self._charge([one for one in charged if one.test.recipe.limit.budget])
        if has_run_out and not batch.is_mixed:
            self._exhausted.add(batch.first.entry)
        for finding in findings if has_run_out else ():
            if finding.verdict.status is Status.TIMEOUT:
                self._exhausted.add(finding.test.entry)
                finding.kind = Kind.OVERDRAWN

    def _charge(self, findings: list[Finding]) -> None:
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
