"""What a process left behind that changes no verdict, put to the case that it belongs to."""

from proctor.judging.findings import Finding, Findings, Kind
from proctor.model.evidence import Outcome
from proctor.model.results import amended_details
from proctor.model.test import FAILURES, Test


def add_remarks(findings: Findings, outcome: Outcome, warnings: list[str], test: Test) -> None:
    cases = findings.cases
    if outcome.leaked:
        blamed = [one for one in cases if outcome.stop and one.verdict.status in FAILURES]
        if blamed or len(cases) == 1:
            _add((blamed or cases)[0], leaked=outcome.leaked)
        else:
            warnings.append(
                f"A case of {test.suite} leaked a child, now removed (--isolate tells which): "
                + "; ".join(outcome.leaked)
            )
    if outcome.ranks and outcome.trace and outcome.trace.gap:
        for finding in cases:
            if finding.kind is Kind.GREEN:
                _add(finding, unwatched=outcome.trace.gap)
    if outcome.sanitizer:
        # Where the output does not show whose it is, it may be any case's.
        placed = outcome.case_sanitizers
        for finding in cases:
            if line := placed.get(finding.test.case or "") if placed else outcome.sanitizer:
                _add(finding, sanitizer=line)


def _add(finding: Finding, **details: object) -> None:
    verdict = finding.verdict
    finding.verdict = verdict._replace(details=amended_details(verdict.details, **details))
