"""One run, from its loaded targets to its reports."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from proctor import __version__
from proctor.execution import guard
from proctor.model.errors import ExitCode, Interrupted, NothingSelected, ProctorError
from proctor.model.results import Report, Result, RunInfo, is_red, make_report
from proctor.model.test import ALL_GPUS, Environment, Needs, Test
from proctor.options import Options
from proctor.planning.listings import Listings
from proctor.planning.planner import Plan, Planner
from proctor.reports.files import write_reports
from proctor.reports.summary import print_summary
from proctor.running import resuming
from proctor.running.assembly import Assembly
from proctor.running.memory import Recollection
from proctor.running.recorder import Recorder
from proctor.sources.target import Target
from proctor.state import journal
from proctor.state.journal import Begun, Ended, Journal, Recorded
from proctor.support import messages

if TYPE_CHECKING:
    from proctor.support.gpus import Gpus


class Session:
    def __init__(
        self, targets: list[Target], options: Options, log: Journal, past: Recorded | None
    ) -> None:
        """`past` is the run to resume."""
        self._targets = targets
        self._options = options
        self._journal = log
        self._folder = log.folder
        self._past = past
        self._recollection = Recollection(targets, options)
        self._prepared: list[Target] = []
        self._epoch = time.monotonic() - (past.run.duration if past else 0.0)
        self._forced_code = 0
        """The exit code of an error or a signal, which beats that of the tests."""
        self._info = RunInfo(
            complete=False,
            exit_code=ExitCode.TESTS_FAILED,
            plan="",
            started=past.run.started if past else time.time(),
            targets=[target.location for target in targets],
            command=["proctor", *options.argv],
            cwd=os.getcwd(),
            host=os.uname().nodename,
            folder=str(log.folder),
            version=__version__,
            pinned=max((target.repeat_arguments for target in targets), key=len),
        )

    def run(self, begun: Callable[[], None]) -> int:
        """`begun` is called once the journal holds the plan."""
        try:
            assembly, plan = self._plan()
        except ProctorError:
            self._tear_down()
            raise
        except Interrupted as interruption:
            self._info.exit_code = interruption.exit_code
            write_reports(make_report(self._info, [], []), self._options)
            raise
        recorder = self._begin(plan)
        begun()
        self._attempt(lambda: self._execute(assembly, plan, recorder))
        self._attempt(lambda: recorder.add(self._tear_down(), []))
        report = self._report(plan, recorder)
        print_summary(report, self._options)
        self._attempt(lambda: self._add_own_reports(report, plan))
        self._info.exit_code = self._forced_code or self._info.exit_code
        self._journal.add(Ended(self._info))
        self._recollection.record(recorder, assembly.planner.target_of, self._info.started)
        write_reports(report, self._options)
        return self._info.exit_code

    def _plan(self) -> tuple[Assembly, Plan]:
        targets, options, recollection = self._targets, self._options, self._recollection
        gpus = _find_gpus(options)
        listings = Listings(recollection.history, partial(_listing_devices, gpus))
        planner = Planner(targets, options, listings, recollection.last_failed(self._past))
        plan = planner.plan(self._prepare)
        if self._past:
            resuming.check_unchanged(self._past, plan.tests)
        return Assembly(targets, options, self._folder, gpus, recollection.memory, planner), plan

    def _prepare(self, target: Target, selected: list[Test]) -> list[Test]:
        self._prepared.append(target)
        return target.prepare(selected, self._folder)

    def _tear_down(self) -> list[Result]:
        return [result for target in self._targets for result in target.tear_down(self._folder)]

    def _begin(self, plan: Plan) -> Recorder:
        info, memory = self._info, self._recollection.memory
        info.plan, info.shard = plan.digest, plan.shard
        marks = resuming.fingerprint(plan.tests)
        self._journal.add(Begun(journal.VERSION, info, marks, journal.planned(plan.tests)))
        recorder = Recorder(plan.tests, self._options, self._journal, memory, info.pinned)
        recorder.epoch = self._epoch
        info.isolated = sorted(memory.isolated & recorder.tests.keys())
        return recorder

    def _execute(self, assembly: Assembly, plan: Plan, recorder: Recorder) -> None:
        with messages.never_waiting(), assembly.engine(plan, recorder, self._past) as engine:
            self._info.jobs = engine.scheduler.capacity.slots
            guard.on_stop(engine.interrupt)
            engine.run()
        if engine.signal:
            raise Interrupted(engine.signal)
        if engine.error:
            raise engine.error
        self._info.complete = engine.scheduler.capacity.slots > 0

    def _report(self, plan: Plan, recorder: Recorder) -> Report:
        info, results = self._info, recorder.in_plan_order()
        if not (results or plan.shard or self._forced_code):
            raise NothingSelected("no test is selected: the binary no longer has these cases")
        info.complete &= len(recorder.results) == len(results)
        red = not info.complete or is_red(results, self._options.fail_on_flaky)
        info.exit_code = self._forced_code or (ExitCode.TESTS_FAILED if red else ExitCode.OK)
        info.duration = time.monotonic() - self._epoch
        return make_report(info, results, recorder.processes)

    def _add_own_reports(self, report: Report, plan: Plan) -> None:
        for target in self._prepared:
            target.conclude(report)
        if self._options.coverage_report and report.processes:
            from proctor.coverage import collect

            collect.finish(self._targets, plan.tests, self._folder, self._options, report.tests)

    def _attempt(self, step: Callable[[], None]) -> None:
        """A step may fail or be interrupted, and the reports are still written."""
        if self._forced_code > 128:
            return
        try:
            guard.on_stop(guard.interrupt)
            try:
                step()
            finally:
                guard.on_stop(lambda _: None)
        except ProctorError as error:
            messages.error(str(error))
            self._info.errors.append(str(error))
            self._forced_code = error.exit_code
        except Interrupted as interruption:
            self._forced_code = interruption.exit_code


def _find_gpus(options: Options) -> Gpus | None:
    if options.gpus is None or options.slurm:
        return None
    from proctor.support import gpus

    return gpus.find(options.gpus)


def _listing_devices(gpus: Gpus | None, needs: Needs) -> Environment:
    if gpus is None:
        return ()
    return gpus.environment(gpus.ids if needs.gpus == ALL_GPUS else gpus.ids[: needs.gpus])
