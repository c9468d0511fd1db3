"""The proof that a case dies only under the reporter that we add to watch it."""

from msgspec.structs import replace

from proctor.judging.order import TRIALS, Doubt
from proctor.model.evidence import ONLY_SUMMARY
from proctor.model.results import NO_DETAILS, Result, amended
from proctor.model.test import Status, Watch
from proctor.model.work import Batch, Purpose

PROVED = f"it dies under our reporter and passes without, so {ONLY_SUMMARY}"


class Interference:
    """The trials are those of rule 4, with the reporter in place of the earlier cases."""

    def __init__(self, doubt: Doubt) -> None:
        self.doubt = doubt
        self.passed: Result | None = None
        """Once it is proved."""
        self.is_over = False
        self._done = 0

    def next_trial(self) -> Batch:
        test, recipe = self.doubt.test, self.doubt.test.recipe
        if recipe.cases and not TRIALS[self._done]:
            recipe = replace(recipe, cases=replace(recipe.cases, watch=Watch.REPORTS))
        return Batch([replace(test, recipe=recipe)], Purpose.RERUN)

    def add(self, trial: Result) -> None:
        if TRIALS[self._done]:
            fits = trial.status in (Status.FAILED, Status.CRASHED)
        else:
            # An exit code of 0 would not tell a pass from an `exit(0)` in the case.
            details = trial.details or NO_DETAILS
            fits = trial.status is Status.PASSED and details.unwatched == ONLY_SUMMARY
        self._done += 1
        self.is_over = not fits or self._done == len(TRIALS)
        if fits and self.is_over:
            self.passed = amended(trial, unwatched=PROVED)
