"""What becomes of a test after each attempt: retries, repeats and expectations."""

from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from proctor.model.results import Result, amended
from proctor.model.test import Expect, Status, Test


class Next(Enum):
    DONE = auto()
    ALONE = auto()
    """Run it again in a process of its own."""
    AGAIN = auto()


class _Record(Struct):
    failure: Result | None = None
    failures: int = 0
    passes: int = 0


def retries_for(test: Test, status: Status) -> int:
    policy = test.policy
    if status is Status.NOT_RUN or (policy.only_after_timeout and status is not Status.TIMEOUT):
        return 0
    return policy.retries


class Attempts:
    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}
        self.open_failures: dict[str, Test] = {}

    def is_first(self, test: Test) -> bool:
        """A pass is simply a pass."""
        policy = test.policy
        return (
            policy.passes_wanted == 1
            and policy.expect is Expect.PASS
            and test.id not in self._records
        )

    def may_retry(self, test: Test, status: Status) -> bool:
        return self._records.get(test.id, _Record()).failures < retries_for(test, status)

    def withdraw(self, test: Test) -> Result | None:
        """It will not run again. Returns its failure, if it has one."""
        self.open_failures.pop(test.id, None)
        return self._records.pop(test.id, _Record()).failure

    def fail(self, test: Test, result: Result) -> tuple[Next, Result]:
        record = self._records.setdefault(test.id, _Record())
        if result.status is Status.NOT_RUN and record.failure:
            return self._close(test, record.failure)
        may_retry = self.may_retry(test, result.status)
        record.failures += 1
        attempts = record.passes + record.failures if result.process is not None else 0
        record.failure = replace(result, attempts=attempts)
        if not may_retry:
            return self._close(test, record.failure)
        self.open_failures[test.id] = test
        return Next.ALONE, record.failure

    def succeed(self, test: Test, result: Result) -> tuple[Next, Result]:
        """It passed or skipped."""
        record, policy = self._records.setdefault(test.id, _Record()), test.policy
        failure = record.failure
        if failure and result.status is Status.SKIPPED:
            return self._close(test, failure)
        if result.status is Status.PASSED and policy.expect is Expect.FAIL:
            message = f"it passed, but is expected to fail ({policy.reason}); remove its override"
            return self._close(
                test, replace(result, status=Status.FAILED, message=message, provisional=False)
            )
        record.passes += 1
        if result.status is Status.PASSED and record.passes < policy.passes_wanted:
            return (Next.ALONE if failure else Next.AGAIN), result
        result = replace(result, attempts=record.passes + record.failures)
        if failure:
            message = f"passed on attempt {result.attempts}, after: {failure.message}"
            result = replace(
                result,
                status=Status.FLAKY,
                message=message,
                log=failure.log,
                details=failure.details,
            )
            if policy.expect is Expect.FLAKY:
                result = amended(result, expected=policy.reason)
        return self._close(test, result)

    def _close(self, test: Test, result: Result) -> tuple[Next, Result]:
        self.withdraw(test)
        return Next.DONE, result
