"""Stepping down to a weaker way of watching, where ours is what made a process fail."""

import signal
from collections import Counter

from msgspec.structs import replace

from proctor.frameworks.registry import framework
from proctor.model.evidence import Ending, Outcome, Trace
from proctor.model.test import Mpi, Passage, Recipe, Test, Watch, Wrapper
from proctor.model.work import Batch

REFUSALS_FOR_PROOF = 9
"""A program that fails to start half of the time gets through these once in 512 tries."""
PROMPTLY = 2.0
"""Seconds. One that fails later has done more than read its arguments."""
LONGEST_TO_QUESTION = 30.0
"""Seconds. A real crash costs one more run, and the proof that it is none costs nine."""


class Ladder:
    def __init__(self) -> None:
        self._lowered: dict[Recipe, Watch] = {}
        self._unwatchable: set[str] = set()
        self._refusals: Counter[Recipe] = Counter()
        self._accepting: set[Recipe] = set()

    def watch_for(self, test: Test) -> Watch:
        recipe = test.recipe
        if recipe.cases is None or test.id in self._unwatchable:
            return Watch.EXIT_CODE
        return self._lowered.get(recipe, recipe.cases.watch)

    def step_down(self, batch: Batch, outcome: Outcome) -> Batch:
        """Returns what to run in its place."""
        recipe, failed = batch.first.recipe, outcome.watch
        if any(rank.host is None and rank.trace.disturbance for rank in outcome.ranks):
            plain = _without_supervisors(recipe)
            return replace(batch, tests=[replace(test, recipe=plain) for test in batch.tests])
        if recipe.cases and failed > framework(recipe.cases.framework).weakest_watch:
            self._lowered[recipe] = min(Watch(failed - 1), self._lowered.get(recipe, failed))
        else:
            # The last step gives up all evidence, so only the tests of that process take it.
            self._unwatchable.update(test.id for test in batch.tests)
        return batch

    def may_have_refused(self, test: Test, outcome: Outcome) -> bool:
        """Whether to try again. Once it has refused our arguments often enough, it gets none."""
        recipe = test.recipe
        has_events = outcome.watch is Watch.EVENTS
        if not (recipe.cases and has_events and framework(recipe.cases.framework).adds_arguments):
            return False
        traces = [outcome.trace] if outcome.trace else [rank.trace for rank in outcome.ranks]
        is_error = outcome.code > 0 and outcome.code != recipe.rules.skip_code
        # An application may run its cases first, and only then read its arguments.
        is_late = is_error and test.case is None and all(trace.passed for trace in traces)
        if any(trace.started for trace in traces) and not is_late:
            self._accepting.add(recipe)
        if recipe in self._accepting or outcome.stop or not is_error or outcome.seconds > PROMPTLY:
            return False
        self._refusals[recipe] += 1
        if self._refusals[recipe] >= REFUSALS_FOR_PROOF:
            self._lowered[recipe] = Watch.EXIT_CODE
        return True


def is_disturbed(outcome: Outcome, traces: list[Trace]) -> bool:
    """A program that limits the size of its files gets SIGXFSZ for writing ours."""
    has_no_room = bool(outcome.watch) and outcome.code == -signal.SIGXFSZ
    return has_no_room or any(trace.disturbance for trace in traces)


def may_be_broken(test: Test, seconds: float, outcome: Outcome) -> bool:
    """Its process died in it, nothing had failed, and our flags had changed how it runs."""
    cases, trace = test.recipe.cases, outcome.trace
    if not (cases and trace and trace.running) or outcome.stop or outcome.ranks:
        return False
    if outcome.watch is not Watch.EVENTS or not framework(cases.framework).adds_arguments:
        return False
    has_failed = trace.running_has_failed or any(one.ending >= Ending.FAILED for one in trace.cases)
    return test.case in (None, trace.running) and not has_failed and seconds <= LONGEST_TO_QUESTION


def _without_supervisors(recipe: Recipe) -> Recipe:
    """Its launcher starts the program itself, as under CTest."""
    launchers = tuple(
        Wrapper((one.launcher, *one.placement, *one.options), Passage.SINGLE)
        if isinstance(one, Mpi)
        else one
        for one in recipe.command.launchers
    )
    cases = recipe.cases and replace(recipe.cases, watch=Watch.EXIT_CODE)
    return replace(recipe, command=replace(recipe.command, launchers=launchers), cases=cases)
