"""The time limits of one process: how they follow from its tests, and the clock that keeps them."""

from collections import defaultdict
from collections.abc import Callable
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from proctor.frameworks.registry import framework_of
from proctor.model.evidence import Stop
from proctor.model.policy import Sharing
from proctor.model.recipe import Limit
from proctor.model.test import Test
from proctor.model.work import Batch

REPLAY_SLACK = 3
"""A replayed case may take so many times as long as it did."""


class Allowance(Struct, frozen=True):
    """The time for one step: a case, or what lies between two. 0 is no limit."""

    seconds: float = 0.0
    budget: str = ""
    """The key in `Deadlines.budgets` that the step is charged to, if any."""


class Deadlines(Struct, frozen=True, omit_defaults=True):
    """Every time limit of one process, in seconds."""

    from_start: float = 0.0
    """For the whole process or, if its steps have limits, for its start-up. 0 is none."""
    each_step: Allowance | None = None
    """For a step that `cases` and `suites` lack. None if steps have no limits of their own."""
    cases: dict[str, Allowance] = {}
    suites: dict[str, Allowance] = {}
    """For the set-up and tear-down of each suite."""
    budgets: dict[str, float] = {}
    """What is left of the limit of each split entry, for all its steps together."""
    declared: Limit = Limit()
    """Says whether start-up counts, which output restarts the clock, and how the process ends."""


def for_process(limit: Limit) -> Deadlines:
    """Returns the deadlines of a process that is timed as a whole."""
    return Deadlines(limit.own or 0.0, declared=limit)


def for_each_case(limit: Limit) -> Deadlines:
    """Returns deadlines under which the start-up and each step have this limit."""
    return Deadlines(limit.own or 0.0, Allowance(limit.own or 0.0), declared=limit)


def for_batch(batch: Batch, budget_left: Callable[[Test], float]) -> Deadlines:
    """Returns deadlines under which each test has the time that it would have alone."""
    first, limit = batch.first, batch.first.recipe.limit
    is_entry_alone = batch.is_alone and limit.includes_startup and not batch.replay.hang_limit
    if first.case is None or is_entry_alone:
        return for_process(limit)
    is_uniform = first.sharing is not Sharing.BETWEEN_ENTRIES and all(
        test.recipe is first.recipe for test in batch.tests
    )
    tests = [first] if is_uniform else batch.tests
    outside = _longest(tests)
    allowances = {test.case or "": _allowance(test) for test in tests}
    deadlines = Deadlines(
        from_start=outside,
        each_step=_allowance(first) if len(tests) == 1 else Allowance(outside),
        cases=allowances if len(tests) > 1 else {},
        suites=_for_suites(tests) if len(tests) > 1 else {},
        budgets={test.entry: budget_left(test) for test in tests if test.recipe.limit.budget},
        declared=limit,
    )
    return _with_replay(deadlines, batch) if len(batch.tests) == 1 else deadlines


def _longest(tests: list[Test]) -> float:
    """Returns the limit for a step that serves all these tests."""
    longest = max(test.recipe.limit.shortest for test in tests)
    return 0.0 if longest == inf else longest


def _for_suites(tests: list[Test]) -> dict[str, Allowance]:
    suite_of = framework_of(tests[0].recipe).suite_of
    members: dict[str, list[Test]] = defaultdict(list)
    for test in tests:
        members[suite_of(test.case or "") or ""].append(test)
    return {suite: Allowance(_longest(own)) for suite, own in members.items() if suite}


def _allowance(test: Test) -> Allowance:
    limit = test.recipe.limit
    return Allowance(limit.own or 0.0, test.entry if limit.budget else "")


def _with_replay(deadlines: Deadlines, batch: Batch) -> Deadlines:
    replay, own = batch.replay, _allowance(batch.first)
    seconds = deadlines.from_start and max(deadlines.from_start, REPLAY_SLACK * replay.longest)
    cases = dict.fromkeys(replay.cases, Allowance(seconds))
    if 0 < replay.hang_limit < (own.seconds or inf):
        cases[batch.first.case or ""] = replace(own, seconds=replay.hang_limit)
        deadlines = replace(deadlines, declared=replace(deadlines.declared, includes_startup=False))
    return replace(deadlines, cases=cases)


class Clock:
    """Tells when a running process reaches its next deadline."""

    def __init__(self, deadlines: Deadlines, now: float) -> None:
        self.started = self.last_step = now
        self.startup = 0.0
        self._deadlines = deadlines
        self._budgets = dict(deadlines.budgets)
        self._allowance = Allowance(deadlines.from_start)
        self._limit_ends = now + (deadlines.from_start or inf)
        self._budget_ends = inf
        self._has_restarted = False

    @property
    def deadline(self) -> float:
        return min(self._limit_ends, self._budget_ends)

    def reason(self) -> tuple[Stop, float]:
        """Returns which kind of limit ends at the deadline, and its seconds."""
        if self._budget_ends < self._limit_ends:
            return Stop.BUDGET, self._deadlines.budgets[self._allowance.budget]
        return Stop.TIME_LIMIT, self._allowance.seconds

    def step(self, now: float, case: str | None, suite: str | None) -> None:
        """Notes that a step has ended, and that this case runs now, or this suite is open."""
        self.startup = self.startup or now - self.started
        deadlines, elapsed = self._deadlines, now - self.last_step
        self.last_step = now
        if deadlines.each_step is None:
            return
        if self._allowance.budget:
            self._budgets[self._allowance.budget] -= elapsed
        own = deadlines.cases.get(case) if case else deadlines.suites.get(suite or "")
        self._allowance = own or deadlines.each_step
        # In a process of its own, the case would have paid for the start-up too.
        startup = self.startup if deadlines.declared.includes_startup else 0.0
        self._limit_ends = now + (self._allowance.seconds or inf) - startup
        self._budget_ends = now + self._budgets.get(self._allowance.budget, inf)

    def postpone(self, seconds: float) -> None:
        """Leaves these seconds out of the process's time."""
        self.started += seconds
        self.last_step += seconds
        self._limit_ends += seconds
        self._budget_ends += seconds

    def restart(self, now: float) -> None:
        """Starts the limit of TIMEOUT_AFTER_MATCH, the first time that it is called."""
        if not self._has_restarted:
            self._has_restarted = True
            self._allowance = Allowance(self._deadlines.declared.after_match)
            self._limit_ends = now + (self._allowance.seconds or inf)
