"""Running a case after a choice of the cases that came before it."""

import shlex
from pathlib import Path

from proctor.bisecting.search import Cases
from proctor.execution.executor import Executor
from proctor.execution.jobs import Job, Outcome, Watch
from proctor.frameworks.gtest.arguments import FILTER_FLAG, with_flags
from proctor.frameworks.gtest.filters import filter_for
from proctor.frameworks.gtest.listing import list_cases
from proctor.judging.findings import read_batch
from proctor.model.errors import ProctorError
from proctor.model.test import FAILURES, GoogleTest, Limit, Recipe, Status, Test
from proctor.state.journal import Suspicion


class Trials:
    def __init__(self, suspicion: Suspicion, timeout: float | None, scratch: Path) -> None:
        command = suspicion.command
        gtest = GoogleTest(command.argv[0], filter_position=suspicion.filter_position)
        self.runs: list[tuple[Cases, Status]] = []
        self._case = suspicion.case
        self._recipe = Recipe(command, gtest=gtest)
        self.limit = Limit(suspicion.limit if timeout is None else timeout, includes_startup=False)
        self._listed = sorted(list_cases(self._recipe))
        if self._case not in self._listed:
            raise ProctorError(
                f"{gtest.binary} no longer has the case {self._case}; run the tests again"
            )
        (scratch / "logs").mkdir()
        self._scratch = scratch
        self._executor = Executor(scratch)

    def status_after(self, cases: Cases) -> Status:
        """`not_run` if the process ended before the case, which it may with only some others."""
        job = Job(
            len(self.runs) + 1, self._case, self._recipe, self.limit, self._filter(cases),
            Watch.EVENTS, limit_each_case=True,
        )  # fmt: skip
        tests = [Test(case, case, "", case, self._recipe, case) for case in (*cases, self._case)]
        findings = read_batch(tests, self._run(job))
        own = (found.verdict.status for found in findings.cases if found.test.case == self._case)
        status = next(own, Status.NOT_RUN)
        self.runs.append((cases, status))
        return status

    def is_symptom(self, status: Status) -> bool:
        """A skip is one too, in a case that passes alone."""
        if status is Status.SKIPPED:
            return ((), Status.PASSED) in self.runs
        return status in FAILURES and status is not Status.NOT_RUN

    def shell_command(self, cases: Cases) -> str:
        command = self._recipe.command
        changes = dict(command.env)
        words = [word for name, value in changes.items() if value is None for word in ("-u", name)]
        words += [f"{name}={value}" for name, value in changes.items() if value is not None]
        argv = with_flags(self._recipe, [FILTER_FLAG + self._filter(cases)])
        line = shlex.join(["env", *words, *argv] if words else argv)
        return f"(cd {shlex.quote(command.cwd or '.')} && {line})"

    def _filter(self, cases: Cases) -> str:
        return filter_for([*cases, self._case], self._listed)

    def _run(self, job: Job) -> Outcome:
        self._executor.start(job)
        while not (outcomes := self._executor.wait(1.0)):
            pass
        outcome = outcomes[0]
        if outcome.refusal:
            raise ProctorError(f"cannot run {self._case}: {outcome.refusal}")
        if outcome.log:
            (self._scratch / outcome.log).unlink()
        return outcome
