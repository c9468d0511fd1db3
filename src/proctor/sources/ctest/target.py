"""The steps around the tests of a CTest tree."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from proctor.errors import ProctorError
from proctor.model import Environment, Status, Test
from proctor.results import Details, Result
from proctor.sources.ctest.custom import Custom, run_commands
from proctor.sources.ctest.generated_spec import broken_rule
from proctor.sources.ctest.late import LateCommands
from proctor.sources.target import Target

PRE_TEST = "CTEST_CUSTOM_PRE_TEST"
POST_TEST = "CTEST_CUSTOM_POST_TEST"


@dataclass(kw_only=True)
class CTestTarget(Target):
    suite: str
    custom: Custom
    env: Environment
    """For the custom commands."""
    spec_file: Path | None
    late: LateCommands
    is_current: Callable[[], bool]
    """Whether a new listing would give the same tests."""

    def read_resources(self) -> None:
        if self.spec_file:
            from proctor.resource_spec import read_spec

            self.resources = read_spec(self.spec_file)

    def prepare(self, selected: list[Test], folder: Path) -> list[Test]:
        if rule := broken_rule(selected, self.spec_file):
            raise ProctorError(f"{self.location}: {rule}")
        if self.custom.pre_test:
            self._run_pre_test(folder)
            self.read_resources()
        return selected

    def resolve(self, test: Test) -> Test:
        return self.late.resolve(test)

    def tear_down(self, folder: Path) -> list[Result]:
        start = time.monotonic()
        log = folder / "post-test.log"
        failure = run_commands(self.custom.post_test, Path(self.location), self.env, log)
        if failure is None:
            return []
        result = Result(
            id=f"{self.suite}::{POST_TEST}",
            name=POST_TEST,
            suite=self.suite,
            status=Status.FAILED,
            duration=time.monotonic() - start,
            attempts=1,
            message=f"the post-test command {failure}",
            log=log.name if log.exists() else None,
            details=Details(synthetic=True),
        )
        return [result]

    def _run_pre_test(self, folder: Path) -> None:
        log = folder / "pre-test.log"
        if failure := run_commands(self.custom.pre_test, Path(self.location), self.env, log):
            raise ProctorError(f"{self.location}: no test was run, since {PRE_TEST} {failure}")
        if not self.is_current():
            raise ProctorError(
                f"{self.location}: {PRE_TEST} changed the tests after they were listed; run again"
            )
