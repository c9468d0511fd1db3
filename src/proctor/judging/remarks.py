"""Adding to each case what its process left behind that changes no verdict."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from proctor.judging.findings import Finding, Findings, Kind
from proctor.model.evidence import Ending, Outcome
from proctor.model.results import amended_details
from proctor.model.test import FAILURES, Status, Test

COUNTED_AS = {Status.PASSED: Ending.PASSED, Status.SKIPPED: Ending.SKIPPED}


def add_remarks(findings: Findings, outcome: Outcome, first: Test) -> list[str]:
    """Adds the remarks to the findings' details. Returns warnings for those that fit no case."""
    cases, recipe = findings.cases, first.recipe
    if outcome.ranks:
        _add_from_ranks(cases, outcome)
    if outcome.sanitizer:
        # Where the output does not show whose it is, it may be any case's.
        placed = outcome.case_sanitizers
        for finding in cases:
            if line := placed.get(finding.test.case or "") if placed else outcome.sanitizer:
                _add(finding, sanitizer=line)
    if recipe.cases and recipe.cases.must_run_cases and outcome.trace and outcome.trace.started:
        _add_case_counts(cases, outcome)
    return _add_leaks(cases, outcome, first) if outcome.leaked else []


def _add_leaks(cases: list[Finding], outcome: Outcome, first: Test) -> list[str]:
    blamed = [one for one in cases if outcome.stop and one.verdict.status in FAILURES]
    if blamed or len(cases) == 1:
        _add((blamed or cases)[0], leaked=outcome.leaked)
        return []
    children = "; ".join(outcome.leaked)
    return [f"A case of {first.suite} leaked a child (--isolate tells which): {children}"]


def _add_from_ranks(cases: list[Finding], outcome: Outcome) -> None:
    """Adds what only some ranks showed: no evidence, or a skip."""
    gap = outcome.trace.incomplete_because if outcome.trace else None
    reasons: dict[str | None, dict[str, None]] = defaultdict(dict)
    for rank in outcome.ranks:
        for case in rank.trace.cases:
            if case.ending is Ending.SKIPPED:
                reasons[case.name][case.message] = reasons[None][case.message] = None
    for finding in cases:
        if finding.kind is Kind.GREEN and gap:
            _add(finding, unwatched=gap)
        said = reasons.get(finding.test.case if len(cases) > 1 else None)
        if finding.kind is Kind.GREEN and said:
            _add(finding, skip_reasons=tuple(said))


def _add_case_counts(cases: list[Finding], outcome: Outcome) -> None:
    """Adds the counts that the summary of a suite config shows."""
    for finding in cases:
        if finding.test.case is None:
            endings = Counter(min(case.ending, Ending.FAILED) for case in outcome.cases_run)
        else:
            endings = Counter([COUNTED_AS.get(finding.verdict.status, Ending.FAILED)])
        order = Ending.PASSED, Ending.FAILED, Ending.SKIPPED
        _add(finding, measurements={f"cases {e.name.lower()}": str(endings[e]) for e in order})


def _add(finding: Finding, **details: object) -> None:
    verdict = finding.verdict
    finding.verdict = replace(verdict, details=amended_details(verdict.details, **details))
