"""Time limits in a shared process, where its clock alone does not tell whose was reached."""

from proctor.judging.findings import Findings, Kind
from proctor.judging.verdicts import Verdict
from proctor.model.evidence import Outcome, Stop
from proctor.model.test import Status, Test
from proctor.model.work import Batch


def spared(batch: Batch, outcome: Outcome) -> list[Test]:
    """Where the start-up reached the shortest limit of the batch, the tests that have more time."""
    trace = outcome.trace
    if outcome.stop not in (Stop.TIME_LIMIT, Stop.BUDGET) or batch.first.policy.circle is None:
        return []
    if trace and (trace.suites or trace.cases or trace.running or trace.gap):
        return []
    shortest = min(test.recipe.limit.shortest for test in batch.tests)
    return [test for test in batch.tests if test.recipe.limit.shortest > shortest]


def blame_overrun(findings: Findings, outcome: Outcome) -> None:
    """The clock follows the slowest rank, so a case can take too long unseen on another."""
    ran = [case.name for case in outcome.trace.cases] if outcome.trace else []
    for finding in findings.cases if ran else ():
        limit = finding.test.recipe.limit.own
        if finding.kind is Kind.GREEN and limit and finding.seconds > limit:
            finding.verdict = Verdict(Status.TIMEOUT, f"it passed the time limit of {limit:g} s")
            finding.position = ran.index(finding.test.case or "")
            finding.kind = Kind.SUSPECT if finding.position else Kind.BLAMED
