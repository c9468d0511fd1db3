"""Rule 4: failures that came after other cases, and the proof that those cases are their cause."""

import shlex
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from proctor.judging.findings import Kind
from proctor.model.evidence import CaseRun
from proctor.model.results import Result, amended
from proctor.model.test import Status, Test
from proctor.model.work import Batch, Purpose

TRIALS = (False, True, True, False, False, True, False, True, False)
"""Whether each run is after the earlier cases. A coin gets through all nine once in 512 tries, and
they are not in strict turns, which a case that fails every other time would follow."""
HANG_FACTOR = 10
SHORTEST_HANG = 2.0
CASES_NAMED = 5
CLASH = (
    "It passed alone, and after the same cases, while no other process of its program ran. It is "
    "unreliable, or it clashes with other processes: try -j1, or the override serial or lock."
)
UNRELIABLE = "It failed after other cases in its process, but not each time, so it is unreliable."


class Doubt(Struct):
    """A failure that stands, unless it is explained."""

    test: Test
    kind: Kind
    failure: Result
    ran: Sequence[CaseRun] = ()
    """The cases of its process, of which the first `position` count."""
    position: int = 0
    company: Sequence[Test] = ()
    """Its batch, if that may hold split cases of other entries."""
    may_be_broken: bool = False
    """Our way of watching may explain it."""

    @property
    def earlier(self) -> tuple[str, ...]:
        names = (case.name for case in self.ran[: self.position])
        return tuple(dict.fromkeys(name for name in names if name != self.test.case))

    @property
    def siblings(self) -> tuple[str, ...]:
        """The earlier cases with which it shared a process before we split its entry."""
        if not self.test.is_split:
            return ()
        foreign = {test.case for test in self.company if test.entry != self.test.entry}
        return tuple(name for name in self.earlier if name not in foreign)


class Proof:
    def __init__(self, doubt: Doubt, passed: Result, was_recheck: bool) -> None:
        """`passed` is a later pass of the case, which is the first trial if it was a recheck."""
        self.doubt = doubt
        self.passed = passed
        self._earlier = doubt.earlier
        self._done = int(was_recheck)
        self._is_refuted = not self._earlier
        self._siblings = doubt.siblings
        self._asks_siblings = 0 < len(self._siblings) < len(self._earlier)

    @property
    def is_over(self) -> bool:
        return self._is_refuted or (self.holds and not self._asks_siblings)

    @property
    def acquits(self) -> bool:
        """The cause is in cases that only our batching has put before it."""
        return self.holds and not self._siblings

    @property
    def holds(self) -> bool:
        return self._done == len(TRIALS)

    def next_trial(self) -> Batch:
        trial = Batch([self.doubt.test], Purpose.RECHECK)
        if self.holds or TRIALS[self._done]:
            trial.prelude = self._siblings if self.holds else self._earlier
            trial.patience = 3 * max(case.seconds for case in self.doubt.ran[: self.doubt.position])
            if self.doubt.failure.status is Status.TIMEOUT:
                trial.limit = max(HANG_FACTOR * self.passed.duration, SHORTEST_HANG)
        return trial

    def add(self, trial: Result) -> None:
        status = trial.status
        has_failed = status in (Status.FAILED, Status.CRASHED, Status.TIMEOUT)
        if self.holds:
            self._asks_siblings = False
            if status is Status.PASSED:
                self._siblings = ()
            else:
                self._earlier = self._siblings
        elif has_failed if TRIALS[self._done] else status is Status.PASSED:
            self._done += 1
        else:
            self._is_refuted = True

    def warning(self) -> Result:
        """The pass of a case that had a process of its own before we batched it."""
        message = f"it passes alone, and fails after {self._named()}: {self.doubt.failure.message}"
        passed = replace(self.passed, message=message, details=self.doubt.failure.details)
        return amended(passed, order_dependent=True, passes_alone=True, fails_after=self._earlier)

    def failure(self) -> Result:
        failure = self.doubt.failure
        if self.holds:
            failure = amended(failure, order_dependent=True, fails_after=self._earlier)
            note = (
                f"It passes alone, and fails after {self._named()}. Find the cause with "
                f"`proctor bisect {shlex.quote(failure.name)}`, or give it a process of its own "
                "with --isolate-matching."
            )
        elif not self._earlier:
            return replace(failure, message=failure.message or "it did not pass")
        else:
            note = CLASH if self._done == 1 else UNRELIABLE
        failure = amended(failure, passes_alone=self._done > 0)
        return replace(failure, message=f"{failure.message or 'it did not pass'}\n{note}")

    def _named(self) -> str:
        named, more = self._earlier[-CASES_NAMED:], len(self._earlier) - CASES_NAMED
        return ", ".join(named) + (f" and {more:,} before them" if more > 0 else "")
