"""Running a case after a choice of the cases that came before it."""

from pathlib import Path

from proctor.backends.base import run_one
from proctor.backends.local import LocalBackend
from proctor.bisecting.search import Cases
from proctor.execution.executor import Executor
from proctor.execution.jobs import Job
from proctor.frameworks.environment import NO_COVERAGE
from proctor.frameworks.registry import framework_of
from proctor.judging.findings import read
from proctor.judging.ranks import combined
from proctor.model.errors import ProctorError
from proctor.model.evidence import Outcome
from proctor.model.recipe import FrameworkUse, Limit, Recipe, Watch
from proctor.model.test import FAILURES, Status, Test
from proctor.model.work import Batch
from proctor.programs.commands import argv_of, shell_line
from proctor.programs.listing import take_listing
from proctor.scheduling.capacity import Capacity
from proctor.state.records import Suspicion
from proctor.time_limits.deadlines import for_each_case


class Trials:
    def __init__(self, suspicion: Suspicion, timeout: float | None, scratch: Path) -> None:
        command = suspicion.command
        program = suspicion.program or command.argv[0]
        self.runs: list[tuple[Cases, Status]] = []
        self._case = suspicion.case
        self._recipe = Recipe(command, cases=FrameworkUse(suspicion.framework, program))
        self.limit = Limit(suspicion.limit if timeout is None else timeout, includes_startup=False)
        widened = FrameworkUse(suspicion.framework, program, framework_of(self._recipe).widened())
        listing = take_listing(Recipe(command, cases=widened))
        self._listed = sorted(listing.names) if listing.is_complete else []
        if listing.is_complete and self._case not in self._listed:
            raise ProctorError(
                f"{program} no longer has the case {self._case}; run the tests again"
            )
        (scratch / "logs").mkdir()
        self._scratch = scratch
        self._backend = LocalBackend(Executor(scratch), jobs=1, jobs_per_gpu=1, gpus=None)
        self._capacity = Capacity(self._backend.nodes)

    def status_after(self, cases: Cases) -> Status:
        """Runs the suspect after these cases, and returns its status.

        It is `not_run` if the process ended before the suspect.
        """
        tests = self._tests(cases)
        argv, taken = argv_of(tests, self._listed)
        batch, deadlines = Batch(tests[:taken]), for_each_case(self.limit)
        job = Job(
            number=len(self.runs) + 1,
            label=self._case,
            recipe=self._recipe,
            argv=argv,
            deadlines=deadlines,
            size=taken,
            watch=Watch.EVENTS,
        )
        job.env = NO_COVERAGE
        job.cases = tuple(test.case or "" for test in batch.tests)
        findings = read(batch, combined(self._run(job), batch))
        own = (found.verdict.status for found in findings.cases if found.test.case == self._case)
        status = next(own, Status.NOT_RUN)
        self.runs.append((cases, status))
        return status

    def is_symptom(self, status: Status) -> bool:
        """Whether the status counts as a failure. A skip does, in a case that passes alone."""
        if status is Status.SKIPPED:
            return ((), Status.PASSED) in self.runs
        return status in FAILURES and status is not Status.NOT_RUN

    def shell_command(self, cases: Cases) -> str:
        return shell_line(self._tests(cases), self._listed)

    def _tests(self, cases: Cases) -> list[Test]:
        """Returns a trial's tests, the suspect first, since a selection may not hold all."""
        names = (self._case, *reversed(cases))
        return [Test(case, case, "", self._recipe, case, entry="") for case in names]

    def _run(self, job: Job) -> Outcome:
        outcome = run_one(job, self._backend, self._capacity)
        if problem := outcome.refusal or outcome.fault:
            raise ProctorError(f"cannot run {self._case}: {problem}")
        if outcome.log:
            (self._scratch / outcome.log).unlink()
        return outcome
