"""Takes each verdict to the journal and the console, and keeps it for the reports."""

import time
from collections.abc import Sequence

from proctor.execution.jobs import Job, Outcome
from proctor.gtest.trace import CaseRun
from proctor.judging.judge import Decision
from proctor.model import FAILURES, Status, Test
from proctor.options import Options
from proctor.reports.console import Console
from proctor.results import Details, Process, Result, details_for
from proctor.running import evidence
from proctor.state.history import Memory, mark_known
from proctor.state.journal import Amended, Journal, Judged, Suspicion, in_plan_order, planned

GREEN = (Status.PASSED, Status.SKIPPED)


class Recorder:
    def __init__(
        self,
        tests: list[Test],
        options: Options,
        journal: Journal,
        memory: Memory,
        pinned: list[str],
    ) -> None:
        self.tests = {test.id: test for test in tests}
        self.results: dict[str, Result] = {}
        self.processes: list[Process] = []
        self.startups: dict[str, float] = {}
        self.journal = journal
        self.console = Console(options, journal.folder)
        self.epoch = time.monotonic()
        """When the run began; for a resumed run, as if it had not paused."""
        self.gone: set[str] = set()
        """Ids that only a stale list of cases had."""
        self._folder = journal.folder
        self._repeater = evidence.Repeater(options, pinned)
        self._memory = memory
        self._earlier_failures: set[str] = set()

    def resume_from(self, results: list[Result], processes: list[Process]) -> None:
        self.results.update((result.id, result) for result in results)
        self.processes += processes
        self._earlier_failures = {result.id for result in results if result.status not in GREEN}

    def annotate(self, decision: Decision, job: Job, outcome: Outcome, node: str) -> None:
        """Add what only the process's surroundings tell."""
        shared = (
            outcome.trace is not None and len(outcome.trace.cases) + bool(outcome.trace.running) > 1
        )
        for result in (*decision.setbacks, *decision.results):
            if result.process != job.number:
                continue
            result.node = node or None
            if job.recipe.gtest and job.recipe.gtest.strict:
                details_for(result).measurements = evidence.case_counts(outcome)
            if result.status not in GREEN and shared and (test := self.tests.get(result.id)):
                evidence.cut_own_log(self._folder, test, result, outcome)
                hung = outcome.trace and outcome.trace.running == test.case and outcome.stop
                if hung or (result.details and result.details.failed_in == job.number):
                    self._suspect(test, job, outcome)
        if outcome.leaked:
            self._report_leak(decision, job, outcome)
        if outcome.startup and job.recipe.gtest:
            self.startups[job.recipe.gtest.binary] = outcome.startup

    def add(
        self, results: list[Result], setbacks: list[Result], processes: Sequence[Process] = ()
    ) -> None:
        if self._earlier_failures:
            # A fixture runs again for a resumed run, but that is no retry.
            results = [one for one in results if one.id not in self._earlier_failures]
        for result in results:
            self.results[result.id] = result
            if result.status not in GREEN:
                details_for(result).repeat = self._repeater.command(result)
                mark_known([result], self._memory)
        self.processes += processes
        self.journal.add(Judged(results, setbacks, list(processes)))
        for setback in setbacks:
            self.console.retrying(setback)
        self.console.results(results)

    def attach(self, test: Test, result: Result) -> None:
        evidence.attach_files(self._folder, test, result)

    def glimpse(self, test: Test, failure: CaseRun, number: int) -> None:
        """A failure in a process that still runs: if we are killed now, a resumed run must know."""
        result = Result(test.id, test.name, test.suite, Status.FAILED, 0.0, 1, failure.message)
        result.process, result.details = number, Details(failed_in=number)
        self.journal.add(Judged(setbacks=[result]))

    def amend(self, added: list[Test], removed: list[str]) -> None:
        self.tests.update((test.id, test) for test in added)
        self.gone.update(removed)
        removed = [
            key for key in removed if key not in self.results or not self.results[key].attempts
        ]
        for test_id in removed:
            self.results.pop(test_id, None)
        if added or removed:
            self.journal.add(Amended(planned(added), removed))
            self.console.expect(len(added) - len(removed))

    def in_plan_order(self) -> list[Result]:
        tests, gone = self.tests, self.gone
        if gone:
            tests = {
                key: test for key, test in tests.items() if key in self.results or key not in gone
            }
        return in_plan_order(tests, self.results)

    def _suspect(self, test: Test, job: Job, outcome: Outcome) -> None:
        ran = [case.name for case in outcome.trace.cases] if outcome.trace else []
        earlier = ran[: ran.index(test.case)] if test.case in ran else ran
        command, gtest = job.recipe.command, job.recipe.gtest
        position = gtest.filter_position if gtest else 1
        limit = job.limit.own or 0.0
        case = test.case or ""
        self.journal.add(Suspicion(test.id, test.name, case, earlier, command, position, limit))

    def _report_leak(self, decision: Decision, job: Job, outcome: Outcome) -> None:
        own = [result for result in decision.results if result.process == job.number]
        blamed = [result for result in own if result.status in FAILURES]
        if len(own) == 1 or (outcome.stop and blamed):
            details_for((blamed or own)[0]).leaked = outcome.leaked
        else:
            children = "; ".join(outcome.leaked)
            self.console.note(f"A case of {job.label} leaked a child, now removed: {children}")
