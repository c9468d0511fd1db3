"""The time limit of a split entry, as a budget for its cases' total time."""

from collections import defaultdict

from proctor.judging.findings import Finding, Kind
from proctor.judging.verdicts import Verdict
from proctor.model.test import Obstacle, Status, Test
from proctor.model.work import Batch, Purpose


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

    def spent(self, batch: Batch) -> dict[str, tuple[Test, Obstacle]]:
        """By id, the tests whose entries have no time left."""
        tests = (test for test in batch.tests if test.entry in self._exhausted)
        return (
            {t.id: (t, Obstacle(Status.NOT_RUN, used_up(t))) for t in tests}
            if self._exhausted
            else {}
        )

    def account(self, batch: Batch, findings: list[Finding], has_run_out: bool) -> None:
        if batch.is_mixed:
            # What went wrong after the cases of other entries is not yet known to be its own doing.
            findings = [one for one in findings if one.kind not in (Kind.SUSPECT, Kind.VICTIM)]
        if batch.purpose is Purpose.FIRST_RUN:
            self._charge([one for one in findings if one.test.recipe.limit.budget])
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
