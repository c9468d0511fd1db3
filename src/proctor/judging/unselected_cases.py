"""Cases that ran without being selected, as when a `main` replaces the filter."""

from msgspec import Struct

from proctor.frameworks.registry import framework
from proctor.judging.decision import Decision
from proctor.judging.findings import Findings
from proctor.judging.outbox import Outbox
from proctor.judging.verdicts import Verdict, result_of
from proctor.model.evidence import Outcome
from proctor.model.recipe import Recipe
from proctor.model.test import GREEN
from proctor.model.work import Batch, Purpose
from proctor.support.names import some


class _WholeRun(Struct, frozen=True):
    outcome: Outcome
    cases: set[str]
    held_selection: bool
    """The selected cases were among those that ran."""


class UnselectedCases:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._whole_runs: dict[Recipe, _WholeRun] = {}

    def whole_run(self, batch: Batch) -> Outcome | None:
        """Returns the process that stands for all others, if the program ignores our selection."""
        seen = self._whole_runs.get(batch.first.recipe) if self._whole_runs else None
        policy = batch.first.policy
        is_another_attempt = policy.retries or policy.passes_wanted > 1
        if seen is None or (batch.purpose is not Purpose.FIRST_RUN and is_another_attempt):
            return None
        if seen.held_selection and any(test.case not in seen.cases for test in batch.tests):
            return None
        return seen.outcome

    def note(self, batch: Batch, findings: Findings, outcome: Outcome) -> Decision:
        """Notes their failures, and warns the first time that a program ignores our selection."""
        test, replayed = batch.first, set(batch.replay.cases)
        for case, verdict in findings.unselected.items():
            if verdict.status not in GREEN and case not in replayed:
                message = f"{case}, which was not selected, ran and failed: {verdict.message}"
                blamed = Verdict(verdict.status, message, kind=verdict.kind.in_longer_line())
                failure = result_of(test, blamed, 0.0, outcome)
                self._outbox.blame_unless_explained(test, [case], failure)
        if test.recipe in self._whole_runs or not (unasked := _unasked(batch, findings)):
            return Decision()
        if outcome.code == test.recipe.rules.skip_code or outcome.matched:
            return Decision()  # That may be the doing of any one case.
        ran = {case.name for case in outcome.cases_run}
        held_selection = all(one.case in ran for one in batch.tests)
        self._whole_runs[test.recipe] = _WholeRun(outcome, ran, held_selection)
        warning = (
            f"{test.recipe.program} ran cases that were not selected: {some(unasked)}. Its main() "
            "may replace the selection, so their tests take their verdicts from that one process"
        )
        return Decision(warnings=[warning])


def _unasked(batch: Batch, findings: Findings) -> list[str]:
    """Returns the unselected cases, from the first that no selected name brings along."""
    assert batch.first.recipe.cases
    used = framework(batch.first.recipe.cases.framework)
    if used.runs_dependencies:
        return []
    comes_along = used.comes_along
    replayed = set(batch.replay.cases)
    asked = [*replayed, *(test.case or "" for test in batch.tests)]
    others = [case for case in findings.unselected if case not in replayed]
    first = next((c for c in others if not any(comes_along(one, c) for one in asked)), None)
    return others[others.index(first) :] if first else []
