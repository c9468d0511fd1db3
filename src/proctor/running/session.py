"""One run, from its loaded targets to its report."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from proctor import __version__, messages
from proctor.errors import ExitCode, Interrupted, NothingSelected, ProctorError
from proctor.execution import guard
from proctor.judging.judge import Judge
from proctor.model import ALL_GPUS, Environment, Needs, ResourceSpec, Test
from proctor.options import Options
from proctor.planning.listings import Listings
from proctor.planning.planner import Plan, Planner
from proctor.planning.sharing import cases_to_isolate
from proctor.reports.console import Console
from proctor.reports.files import write_reports
from proctor.reports.summary import print_summary
from proctor.results import Report, Result, RunInfo, is_red, make_report
from proctor.running import advice, resuming
from proctor.running.backend import Backend, LocalBackend
from proctor.running.engine import Engine
from proctor.running.evidence import Repeater
from proctor.running.fixtures import Fixtures
from proctor.running.memory import Recollection
from proctor.running.orders import JobMaker
from proctor.running.recorder import Recorder
from proctor.running.relisting import Relisting
from proctor.scheduling.capacity import Capacity
from proctor.scheduling.scheduler import Advice, Scheduler
from proctor.sources.target import Target
from proctor.state import journal
from proctor.state.journal import Begun, Ended, Journal, Recorded

if TYPE_CHECKING:
    from proctor.gpus import Gpus


class Session:
    def __init__(
        self,
        targets: list[Target],
        options: Options,
        folder: Path,
        log: Journal,
        past: Recorded | None,
    ) -> None:
        """`past` is the run to resume."""
        self._targets = targets
        self._options = options
        self._folder = folder
        self._journal = log
        self._past = past
        self._gpus = _find_gpus(options)
        self._recollection = Recollection(targets, options)
        self._listings = Listings(self._recollection.history, partial(_listing_devices, self._gpus))
        self._planner = Planner(
            targets, options, self._listings, self._recollection.last_failed(past)
        )
        self._prepared: list[Target] = []
        self._epoch = time.monotonic() - (past.run.duration if past else 0.0)
        self._info = RunInfo(
            complete=False,
            exit_code=ExitCode.TESTS_FAILED,
            plan="",
            started=past.run.started if past else time.time(),
            targets=[target.location for target in targets],
            command=["proctor", *options.argv],
            cwd=os.getcwd(),
            host=os.uname().nodename,
            folder=str(folder),
            version=__version__,
            pinned=max((target.repeat_arguments for target in targets), key=len),
        )
        self._code = 0

    def run(self, begun: Callable[[], None]) -> int:
        """`begun` is called once the journal holds the plan."""
        try:
            plan = self._planner.plan(self._prepare)
            if self._past:
                resuming.check_unchanged(self._past, plan.tests)
            recorder = self._begin(plan)
            begun()
            engine = self._execute(plan, recorder)
        except (ProctorError, Interrupted):
            self._tear_down()
            raise
        self._guarded(lambda: recorder.add(self._tear_down(), []))
        return self._conclude(plan, recorder, engine)

    def _prepare(self, target: Target, selected: list[Test]) -> list[Test]:
        prepared = target.prepare(selected, self._folder)
        self._prepared.append(target)
        return prepared

    def _tear_down(self) -> list[Result]:
        return [result for target in self._targets for result in target.tear_down(self._folder)]

    def _begin(self, plan: Plan) -> Recorder:
        info = self._info
        info.plan, info.shard = plan.digest, plan.shard
        marks = resuming.fingerprint(plan.tests)
        self._journal.add(Begun(journal.VERSION, info, marks, journal.planned(plan.tests)))
        console = Console(self._options, self._folder)
        repeater = Repeater(self._options, info.pinned)
        memory = self._recollection.memory
        return Recorder(plan.tests, self._folder, self._journal, console, repeater, memory)

    def _execute(self, plan: Plan, recorder: Recorder) -> Engine:
        options, memory = self._options, self._recollection.memory
        judge = Judge(advice.policy_for(options))
        tests = self._unfinished(plan, recorder, judge) if self._past else plan.tests
        alone = cases_to_isolate(tests, options, memory.isolated)
        if self._past:
            alone.update(test.id for test in tests if judge.has_failed(test))
        self._info.isolated = sorted(memory.isolated & alone)
        env = self._check_and_start_coverage(tests)
        relisting = Relisting(plan, self._planner, self._folder)
        total, tests = len(tests), [*relisting.tasks(), *tests]
        with closing(self._open_backend(recorder.console, tests)) as backend:
            capacity = Capacity(backend.nodes, self._resources(), spans_nodes=bool(options.slurm))
            hints = Advice(alone, memory.durations, memory.failed, memory.startups)
            if capacity.slots == 1 and any(target.ordered for target in self._targets):
                hints.in_order = True
                hints.run_earlier = advice.cases_out_of_order(tests, alone, self._listings)
            engine = Engine(
                options, self._planner, Scheduler(tests, capacity, hints), backend, judge,
                JobMaker(options, judge, self._listings.in_name_order, env), relisting,
                Fixtures(tests), recorder, self._epoch,
            )  # fmt: skip
            self._info.jobs = capacity.slots
            recorder.console.start(total, capacity.slots)
            guard.on_stop(engine.interrupt)
            try:
                engine.run()
            finally:
                recorder.console.stop()
        if engine.signal:
            self._code = 128 + engine.signal
        if engine.error:
            self._fail(engine.error)
        return engine

    def _unfinished(self, plan: Plan, recorder: Recorder, judge: Judge) -> list[Test]:
        assert self._past
        recorder.resume_from(resuming.final_results(self._past), self._past.processes)
        for test_id, setback in self._past.setbacks.items():
            if test_id not in recorder.results and test_id in recorder.tests:
                recorder.add(judge.recall(recorder.tests[test_id], setback).results, [])
        unfinished = [test for test in plan.tests if test.id not in recorder.results]
        done = len(plan.tests) - len(unfinished)
        recorder.console.note(f"Resuming {self._folder}: {done:,} tests have their verdicts")
        return resuming.with_their_fixtures(unfinished, plan.tests)

    def _check_and_start_coverage(self, tests: list[Test]) -> Environment:
        if not self._options.slurm and any(t.recipe.mpi and t.recipe.mpi.hosts for t in tests):
            from proctor.mpi.hosts import check_shared_folder

            check_shared_folder(tests, self._folder)
        if not self._options.coverage_report:
            return ()
        from proctor.coverage import collect

        return collect.start(self._targets, tests, self._folder, self._options)

    def _open_backend(self, console: Console, tests: list[Test]) -> Backend:
        if self._options.slurm and tests:
            from proctor.slurm.backend import SlurmBackend

            return SlurmBackend(self._folder, self._targets, self._options, console.note)
        return LocalBackend(self._folder, self._targets, self._options, self._gpus)

    def _resources(self) -> ResourceSpec | None:
        specs = [target.resources for target in self._targets if target.resources is not None]
        return (
            {kind: devices for spec in specs for kind, devices in spec.items()} if specs else None
        )

    def _conclude(self, plan: Plan, recorder: Recorder, engine: Engine) -> int:
        info, options = self._info, self._options
        results = recorder.in_plan_order(engine.relisting.gone)
        if not results and not plan.shard and not self._code:
            raise NothingSelected("no test is selected: the binary no longer has these cases")
        cut_short = engine.signal or not engine.scheduler.capacity.slots
        info.complete = not cut_short and len(recorder.results) == len(results)
        red = is_red(results, options.fail_on_flaky)
        info.exit_code = self._code or (ExitCode.TESTS_FAILED if red else ExitCode.OK)
        info.duration = time.monotonic() - self._epoch
        report = make_report(info, results, recorder.processes)
        print_summary(report, options)
        self._guarded(lambda: self._add_own_reports(report, plan))
        info.exit_code = self._code or info.exit_code
        self._journal.add(Ended(info))
        self._recollection.record(recorder, self._planner.target_of, info.started)
        write_reports(report, options)
        return info.exit_code

    def _add_own_reports(self, report: Report, plan: Plan) -> None:
        for target in self._prepared:
            target.conclude(report)
        if self._options.coverage_report and plan.tests:
            from proctor.coverage import collect

            collect.finish(self._targets, plan.tests, self._folder, self._options)

    def _guarded(self, step: Callable[[], None]) -> None:
        """A step after the tests may fail or be interrupted, and the reports are still written."""
        if self._code > 128:
            return
        try:
            guard.on_stop(guard.interrupt)
            step()
            guard.on_stop(lambda _: None)
        except ProctorError as error:
            guard.on_stop(lambda _: None)
            self._fail(error)
        except Interrupted as interruption:
            self._code = interruption.exit_code

    def _fail(self, error: ProctorError) -> None:
        messages.error(str(error))
        self._info.errors.append(str(error))
        self._code = self._code or error.exit_code


def _find_gpus(options: Options) -> Gpus | None:
    if not options.gpus or options.slurm:
        return None
    from proctor import gpus

    return gpus.find(options.gpus)


def _listing_devices(gpus: Gpus | None, needs: Needs) -> Environment:
    if gpus is None:
        return ()
    return gpus.environment(gpus.ids if needs.gpus == ALL_GPUS else gpus.ids[: needs.gpus])
