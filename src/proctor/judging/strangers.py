"""Failures that are no test's own, such as those of cases that ran without being selected."""

import os

from msgspec.structs import replace

from proctor.frameworks.registry import framework
from proctor.judging.findings import Findings
from proctor.judging.verdicts import Verdict, result_of
from proctor.model.evidence import Outcome
from proctor.model.results import Details, Result
from proctor.model.test import GREEN, Recipe, Test
from proctor.model.work import Batch, Purpose

NAMES_SHOWN = 5


class Strangers:
    def __init__(self) -> None:
        self._failures: dict[frozenset[tuple[str, str]], tuple[Test, Result]] = {}
        """By the programs and cases whose own failure would explain each."""
        self._owned: set[tuple[str, str]] = set()
        self._unselective: dict[Recipe, tuple[Outcome, set[str], bool]] = {}

    def whole_run(self, batch: Batch) -> Outcome | None:
        """For a program that ignores our selection: the one process that stands for all others."""
        if not (self._unselective and (seen := self._unselective.get(batch.first.recipe))):
            return None
        policy = batch.first.policy
        if batch.purpose is Purpose.RERUN and (policy.retries or policy.passes_wanted > 1):
            return None
        outcome, ran, heeds_selection = seen
        return None if heeds_selection and any(t.case not in ran for t in batch.tests) else outcome

    def note(self, batch: Batch, findings: Findings, outcome: Outcome) -> str | None:
        """Returns a warning, the first time that a program is seen to ignore our selection."""
        test = batch.first
        for case, verdict in findings.strangers.items():
            if verdict.status not in GREEN:
                message = f"{case}, which was not selected, ran and failed: {verdict.message}"
                failure = result_of(test, Verdict(verdict.status, message), 0.0, outcome)
                self._failures.setdefault(frozenset([(test.recipe.program, case)]), (test, failure))
        if test.recipe in self._unselective or not (unasked := _unasked(batch, findings)):
            return None
        if outcome.code == test.recipe.rules.skip_code or outcome.matched:
            return None  # That may be the doing of any one case.
        ran = {case.name for case in outcome.cases_run}
        self._unselective[test.recipe] = outcome, ran, all(t.case in ran for t in batch.tests)
        more = f" and {len(unasked) - NAMES_SHOWN:,} more" if unasked[NAMES_SHOWN:] else ""
        return (
            f"{test.recipe.program} ran cases that were not selected: "
            f"{', '.join(unasked[:NAMES_SHOWN])}{more}. Its main() may replace the selection, so "
            "their tests take their verdicts from that one process"
        )

    def owe(self, tests: list[Test], failure: Result) -> None:
        """A failure that stands unless one of these turns out to have failed."""
        self._failures[frozenset((t.recipe.program, t.case or "") for t in tests)] = (
            tests[0],
            failure,
        )

    def account_for(self, test: Test) -> None:
        """The test's own verdict tells of a failure."""
        self._owned.add((test.recipe.program, test.case or ""))

    def unaccounted(self) -> list[tuple[Test, Result]]:
        return [found for key, found in self._failures.items() if not key & self._owned]


def of_the_binary(test: Test, failure: Result) -> Result:
    """A failure that is no test's."""
    name = os.path.basename(test.recipe.program) or test.suite
    details = Details(synthetic=True)
    return replace(failure, id=f"{test.suite}::({name})", name=name, labels=(), details=details)


def _unasked(batch: Batch, findings: Findings) -> list[str]:
    assert batch.first.recipe.cases
    comes_along = framework(batch.first.recipe.cases.framework).comes_along
    prelude = set(batch.prelude)
    asked = [*batch.prelude, *(test.case or "" for test in batch.tests)]
    others = [case for case in findings.strangers if case not in prelude]
    first = next((c for c in others if not any(comes_along(one, c) for one in asked)), None)
    return others[others.index(first) :] if first else []
