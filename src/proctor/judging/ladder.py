"""Stepping down to a weaker way of watching, where ours is what made a process fail."""

from collections import Counter

from proctor.frameworks.registry import framework
from proctor.model.evidence import Outcome
from proctor.model.test import Recipe, Watch

REFUSALS_FOR_PROOF = 9
"""A program that fails to start half of the time gets through these once in 512 tries."""
PROMPTLY = 2.0
"""Seconds. One that fails later has done more than read its arguments."""


class Ladder:
    def __init__(self) -> None:
        self._lowered: dict[Recipe, Watch] = {}
        self._refusals: Counter[Recipe] = Counter()
        self._accepting: set[Recipe] = set()

    def watch_for(self, recipe: Recipe) -> Watch:
        if recipe.cases is None:
            return Watch.EXIT_CODE
        return self._lowered.get(recipe, recipe.cases.watch)

    def step_down(self, recipe: Recipe, failed: Watch) -> None:
        assert recipe.cases
        has_lower = failed > framework(recipe.cases.framework).weakest_watch
        lower = Watch(failed - 1) if has_lower else Watch.EXIT_CODE
        self._lowered[recipe] = min(lower, self.watch_for(recipe))

    def may_have_refused(self, recipe: Recipe, outcome: Outcome) -> bool:
        """Whether to try again. Once it has refused our arguments often enough, it gets none."""
        if not (
            recipe.cases and outcome.trace and framework(recipe.cases.framework).adds_arguments
        ):
            return False
        if outcome.trace.started:
            self._accepting.add(recipe)
        is_error = outcome.code > 0 and outcome.code != recipe.rules.skip_code
        if recipe in self._accepting or outcome.stop or not is_error or outcome.seconds > PROMPTLY:
            return False
        self._refusals[recipe] += 1
        if self._refusals[recipe] >= REFUSALS_FOR_PROOF:
            self._lowered[recipe] = Watch.EXIT_CODE
        return True
