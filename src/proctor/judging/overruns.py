"""Verdicts for tests that ran out of time though no clock stopped their process for it."""

from proctor.judging.findings import Finding, Findings, Kind
from proctor.judging.verdicts import symptom
from proctor.model.evidence import Outcome, Stop
from proctor.model.policy import Sharing
from proctor.model.test import Obstacle, Status, Test
from proctor.model.work import Batch
from proctor.time_limits.budgets import Budgets, outside_cases


def out_of_time(budgets: Budgets, batch: Batch) -> list[tuple[Test, Obstacle]]:
    """Returns the tests whose entries have no time left, each with its verdict."""
    if not budgets.exhausted:
        return []
    tests = (test for test in batch.tests if test.entry in budgets.exhausted)
    return [(test, Obstacle(Status.NOT_RUN, _used_up(test))) for test in tests]


def charge(budgets: Budgets, batch: Batch, findings: list[Finding], outcome: Outcome) -> None:
    """Charges each case to its entry, and makes a timeout of the one that overdraws it."""
    first, is_mixed = batch.first, batch.is_mixed
    if not (first.recipe.limit.budget or (is_mixed and first.is_split)):
        return
    if outcome.startup and not (is_mixed or outcome.stop):
        budgets.note_overhead(first.entry, outcome)
    for finding in findings:
        if not budgets.counts(finding.test, batch.purpose):
            continue
        if is_mixed and finding.kind in (Kind.FAILED, Kind.AFTER_FAILURE):
            # What went wrong beside the cases of other entries is not known to be its own doing.
            budgets.defer(finding.test)
        elif budgets.charge(finding.test, finding.seconds):
            if finding.kind is not Kind.FAILED:
                finding.verdict = symptom(Status.TIMEOUT, _used_up(finding.test))
            finding.kind = Kind.OVERDRAWN
    if outcome.stop is Stop.BUDGET and not is_mixed:
        budgets.exhausted.add(first.entry)
        for finding in findings:
            if finding.verdict.status is Status.TIMEOUT:
                finding.kind = Kind.OVERDRAWN


def blame_slow_ranks(findings: Findings, outcome: Outcome) -> None:
    """Makes timeouts of cases that took too long on one rank, while the clock followed another."""
    ran = [case.name for case in outcome.cases_run]
    for finding in findings.cases:
        limit, case = finding.test.recipe.limit.own, finding.test.case
        if finding.kind is Kind.GREEN and limit and finding.seconds > limit and case in ran:
            finding.verdict = symptom(Status.TIMEOUT, f"it passed the time limit of {limit:g} s")
            finding.kind, finding.position = Kind.FAILED, ran.index(case)


def separate_near_limit(batch: Batch, findings: Findings, outcome: Outcome) -> None:
    """Gives a process of its own to each entry that might run out of time in one.

    Alone, it would pay for the start-up, the set-ups and the tear-downs that a batch shares.
    """
    if batch.first.sharing is not Sharing.BETWEEN_ENTRIES or not findings.is_clean:
        return
    if not batch.is_mixed:
        return
    overhead, kept = outside_cases(outcome), []
    for finding in findings.cases:
        seconds = finding.seconds + overhead
        if finding.kind is Kind.GREEN and seconds > finding.test.recipe.limit.shortest:
            findings.separate.append(finding.test)
        else:
            kept.append(finding)
    findings.cases = kept


def _used_up(test: Test) -> str:
    return f"the cases of {test.suite} used up its time limit of {test.recipe.limit.budget:g} s"
