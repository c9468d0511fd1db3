"""Takes each verdict to the journal and the console, and keeps it for the reports."""

import time
from collections.abc import Sequence

from proctor.execution.jobs import Job, Outcome
from proctor.frameworks.gtest.trace import CaseRun
from proctor.judging.findings import cases_decide
from proctor.judging.judge import Decision
from proctor.model.results import Process, Result, details_for
from proctor.model.test import FAILURES, GREEN, Status, Test
from proctor.options import Options
from proctor.reports.console import Console
from proctor.running import evidence
from proctor.state.history import Memory, mark_known
from proctor.state.journal import Amended, Journal, Judged, Suspicion, in_plan_order, planned

MOST_DOUBTS_TO_EXPLAIN = 5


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
        doubts = decision.doubts[:MOST_DOUBTS_TO_EXPLAIN]
        for result in (*doubts, *decision.setbacks, *decision.results):
            if result.process == job.number:
                result.node = node or None
                if result.status not in GREEN or not job.limit_each_case:
                    self._explain(result, job, outcome, any(result is one for one in doubts))
        if decision.doubts:
            self.journal.add(Judged(doubts=decision.doubts))
        if outcome.leaked:
            self._report_leak(decision, job, outcome)
        if outcome.startup and job.recipe.gtest:
            self.startups[job.recipe.gtest.binary] = outcome.startup

    def add(
        self, results: list[Result], setbacks: list[Result], processes: Sequence[Process] = ()
    ) -> None:
        if self._earlier_failures:
            results = [result for result in results if not self._would_improve(result)]
        for result in results:
            self.results[result.id] = result
            if result.status not in GREEN:
                details_for(result).repeat = self._repeater.command(result)
                mark_known([result], self._memory)
        self.processes += processes
        self.journal.add(Judged(results, setbacks, processes=list(processes)))
        for setback in setbacks:
            self.console.retrying(setback)
        self.console.results(results)

    def _would_improve(self, result: Result) -> bool:
        """A fixture runs again for a resumed run, but that is no retry."""
        if result.id not in self._earlier_failures:
            return False
        return self.results[result.id].status in FAILURES or result.status not in FAILURES

    def attach(self, test: Test, result: Result) -> None:
        evidence.attach_files(self._folder, test, result)

    def glimpse(self, batch: list[Test], unsettled: dict[str, CaseRun], number: int) -> None:
        """Their process still runs, but if we are killed now, a resumed run must know."""
        doubts = [
            Result(
                test.id,
                test.name,
                test.suite,
                Status.FAILED,
                case.seconds,
                1,
                case.message,
                process=number,
            )
            for test in batch
            if (case := unsettled.get(test.case or "")) and cases_decide(test)
        ]
        self.journal.add(Judged(doubts=doubts))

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

    def _explain(self, result: Result, job: Job, outcome: Outcome, in_doubt: bool) -> None:
        test, trace, gtest = self.tests.get(result.id), outcome.trace, job.recipe.gtest
        if not (test and gtest):
            return
        if test.case is None and gtest.strict:
            details_for(result).measurements = evidence.case_counts(outcome)
        if not (test.case and trace) or result.status in GREEN:
            return
        ran = [case.name for case in trace.cases] + ([trace.running] if trace.running else [])
        if len(ran) < 2 or test.case not in ran:
            return
        position = ran.index(test.case)
        if not any(suite.fault for suite in trace.suites):
            evidence.cut_own_log(self._folder, result, ran, position)
        hung = trace.running == test.case and outcome.stop
        if position and (in_doubt or hung or details_for(result).failed_in == job.number):
            how = job.recipe.command, gtest.filter_position, job.limit.own or 0.0
            self.journal.add(Suspicion(test.id, test.name, test.case, ran[:position], *how))

    def _report_leak(self, decision: Decision, job: Job, outcome: Outcome) -> None:
        own = [result for result in decision.results if result.process == job.number]
        blamed = [result for result in own if result.status in FAILURES]
        if len(own) == 1 or (outcome.stop and blamed):
            details_for((blamed or own)[0]).leaked = outcome.leaked
        else:
            self.console.note(
                f"A case of {job.label} leaked a child, now removed (--isolate tells which): "
                + "; ".join(outcome.leaked)
            )
