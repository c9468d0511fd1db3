"""The last step of every verdict: whether it is issued now, later or never."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple

from proctor.judging.findings import Finding
from proctor.model.results import Result
from proctor.model.test import FAILURES, GREEN, Status, Test
from proctor.model.work import Batch


class Decision(Struct):
    results: list[Result] = []
    """Final verdicts."""
    ended: list[Test] = []
    """The tests that will not run again, with a verdict or without."""
    failed: list[Test] = []
    """Those of `ended` that did not succeed this time."""
    setbacks: list[Result] = []
    """Failures of tests that will run again."""
    doubts: list[Result] = []
    """Failures, unless the case skips when it runs again."""
    victims: list[Result] = []
    """Failures in a poisoned process."""
    suspicions: list[tuple[Test, tuple[str, ...]]] = []
    """Cases that failed after others, with those others."""
    batches: list[Batch] = []
    seen: list[Finding] = []
    """How each test did in the process that was judged, whatever comes of that."""
    warnings: list[str] = []

    def extend(self, later: "Decision") -> None:
        for ours, theirs in zip(astuple(self), astuple(later), strict=True):
            ours += theirs


class Ledger:
    def __init__(self) -> None:
        self.decision = Decision()
        self.is_red = False
        """The run will be red, whatever else happens."""
        self.gone: set[str] = set()
        """Ids that only a stale list of cases had."""
        self._earlier: dict[str, Status] = {}
        self._awaiting_cases: dict[str, list[tuple[Test, Result]]] = {}
        self._blamed_binaries: set[str] = set()

    @property
    def is_plain(self) -> bool:
        """Passes need not go through `issue`."""
        return not self._earlier

    def take(self) -> Decision:
        decision, self.decision = self.decision, Decision()
        return decision

    def recall(self, results: Iterable[Result]) -> None:
        """The verdicts of the interrupted run."""
        self._earlier = {
            result.id: result.status for result in results if result.status not in GREEN
        }
        self.is_red = not FAILURES.isdisjoint(self._earlier.values())

    def await_listing(self, entry: str) -> None:
        self._awaiting_cases[entry] = []

    def listed(self, entry: str, gone: Iterable[str]) -> None:
        self.gone.update(gone)
        for test, result in self._awaiting_cases.pop(entry):
            self.issue(test, result)

    def issue(self, test: Test, result: Result) -> None:
        if result.status is Status.NOT_RUN and test.entry in self._awaiting_cases:
            # A case that its process did not know may be gone, and then is no failure.
            self._awaiting_cases[test.entry].append((test, result))
            return
        self.decision.ended.append(test)
        if result.status in FAILURES:
            self.decision.failed.append(test)
        # A fixture runs again for a resumed run, but that is no retry.
        earlier = self._earlier.get(test.id)
        would_improve = earlier and (earlier in FAILURES or result.status not in FAILURES)
        if not (would_improve or (test.id in self.gone and not result.attempts)):
            self.decision.results.append(result)
            self.is_red |= result.status in FAILURES

    def issue_for_binary(self, failure: Result) -> None:
        if failure.id not in self._blamed_binaries:
            self._blamed_binaries.add(failure.id)
            self.decision.results.append(failure)
            self.is_red = True
