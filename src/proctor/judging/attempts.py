"""What becomes of a test after each attempt: retries, repeats, and the rerun alone of rule 4."""

import shlex
from enum import Enum, auto

from msgspec import Struct

from proctor.model.results import Result, details_for
from proctor.model.test import Status, Test


class Policy(Struct, frozen=True):
    retries: int | None = None
    """None leaves it to each test's recipe."""
    only_after_timeout: bool = False
    passes_wanted: int = 1

    def retries_for(self, test: Test, status: Status) -> int:
        if status is Status.NOT_RUN or (self.only_after_timeout and status is not Status.TIMEOUT):
            return 0
        asked = test.recipe.retries if self.retries is None else self.retries
        return max(asked, 1 if test.recipe.rerun_env else 0)

    def may_forgive(self, test: Test) -> bool:
        return self.retries_for(test, Status.TIMEOUT) > 0


class Next(Enum):
    DONE = auto()
    ALONE = auto()
    """Run it again in a process of its own."""
    AGAIN = auto()


class _Record(Struct):
    failure: Result | None = None
    failures: int = 0
    passes: int = 0
    in_company: bool = False
    """The last failure came after other cases."""
    diagnosing: bool = False
    """The next run only tells whether it passes alone, and cannot clear it."""


class Attempts:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._records: dict[str, _Record] = {}

    @property
    def all_are_first(self) -> bool:
        """A pass is simply a pass."""
        return not self._records and self._policy.passes_wanted == 1

    def has_failed(self, test: Test) -> bool:
        return test.id in self._records and self._records[test.id].failure is not None

    def open_failures(self) -> list[Result]:
        return [record.failure for record in self._records.values() if record.failure]

    def withdraw(self, test: Test) -> Result | None:
        """It will not run again. Returns its failure, if it has one."""
        return self._records.pop(test.id, _Record()).failure

    def fail(self, test: Test, result: Result, in_company: bool = False) -> tuple[Next, Result]:
        record = self._records.setdefault(test.id, _Record())
        if result.status is Status.NOT_RUN and record.failure:
            return self._close(test, record.failure)
        record.failures += not record.diagnosing
        result.attempts = record.passes + record.failures if result.process is not None else 0
        may_retry = record.failures <= self._policy.retries_for(test, result.status)
        if record.diagnosing or not (may_retry or in_company):
            return self._close(test, result)
        record.failure, record.in_company, record.diagnosing = result, in_company, not may_retry
        if in_company:
            details_for(result).failed_in = result.process
        return Next.ALONE, result

    def succeed(self, test: Test, result: Result) -> tuple[Next, Result]:
        """It passed or skipped."""
        record = self._records.setdefault(test.id, _Record())
        failure = record.failure
        if failure and record.in_company and result.status is Status.PASSED:
            _say_it_passes_alone(failure)
            record.in_company = False
        if failure and (record.diagnosing or result.status is Status.SKIPPED):
            return self._close(test, failure)
        record.passes += 1
        if result.status is Status.PASSED and record.passes < self._policy.passes_wanted:
            return (Next.ALONE if failure else Next.AGAIN), result
        result.attempts = record.passes + record.failures
        if failure:
            result.status, result.log, result.details = Status.FLAKY, failure.log, failure.details
            result.message = f"passed on attempt {result.attempts}, after: {failure.message}"
        return self._close(test, result)

    def _close(self, test: Test, result: Result) -> tuple[Next, Result]:
        del self._records[test.id]
        return Next.DONE, result


def _say_it_passes_alone(failure: Result) -> None:
    details_for(failure).passes_alone = True
    failure.message += (
        "\nIt failed after other cases in its process, and passes alone. Find the cause with "
        f"`proctor bisect {shlex.quote(failure.name)}`, give it a process of its own with "
        "--isolate-matching, or allow --retries."
    )
