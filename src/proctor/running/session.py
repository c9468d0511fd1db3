"""One run, from its loaded targets to its reports."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from itertools import count

from proctor import __version__
from proctor.backends.base import Backend
from proctor.backends.local import LocalBackend
from proctor.backends.machine import usable_cores, within_file_limit, within_memory
from proctor.builds.record import Build
from proctor.execution import guard
from proctor.execution.executor import Executor
from proctor.judging.decision import Decision
from proctor.judging.judge import Judge
from proctor.judging.verdicts import result_of_step
from proctor.model.command import Environment
from proctor.model.errors import ExitCode, Interrupted, NothingSelected, ProctorError
from proctor.model.evidence import Outcome
from proctor.model.results import Asked, Place, Report, Result, RunInfo, is_red, make_report
from proctor.model.test import Entry, Status, Test
from proctor.model.work import Batch
from proctor.planning.order import cases_out_of_order
from proctor.planning.planner import Plan
from proctor.planning.selection import numbered
from proctor.reports import gates
from proctor.reports.console import Console
from proctor.reports.files import write_reports
from proctor.reports.repeat import Repeater
from proctor.running import resuming
from proctor.running.engine import Engine
from proctor.running.jobs import JobMaker
from proctor.running.monitor import Monitor
from proctor.running.plan_inputs import PlanInputs
from proctor.running.recorder import Recorder
from proctor.running.relisting import Relisting
from proctor.running.stopping import Stopping, longest_batch
from proctor.scheduling.capacity import Capacity, LoadLimit
from proctor.scheduling.scheduler import Advice, Scheduler
from proctor.settings.parts import Settings
from proctor.sources.target import Target, jobs_wanted, pinned_flags, resources_of
from proctor.state import journal
from proctor.state.journal import Journal
from proctor.state.records import Amended, Begun, Ended, planned
from proctor.state.run_state import RunState
from proctor.support import messages


class Session:
    def __init__(
        self,
        targets: list[Target],
        settings: Settings,
        log: Journal,
        past: RunState | None,
        on_process: Callable[[Batch, Outcome], None] | None = None,
    ) -> None:
        """`past` is the run to resume. `on_process` is told of each process that has ended."""
        self.state: RunState | None = None
        self._on_process = on_process
        self._targets = targets
        self._settings = settings
        self._journal = log
        self._folder = log.folder
        self._past = past
        self._prepared: list[Target] = []
        self._coverage_env: Environment = ()
        self._began = time.monotonic()
        self._epoch = self._began - (past.run.duration if past else 0.0)
        self._forced_code = 0
        """The exit code of an error or a signal, which beats that of the tests."""
        self._info = RunInfo(
            complete=False,
            exit_code=ExitCode.TESTS_FAILED,
            plan="",
            started=past.run.started if past else time.time(),
            preparing=past.run.preparing if past else 0.0,
            debugging=past.run.debugging if past else 0.0,
            targets=[target.location for target in targets],
            command=["proctor", *settings.argv],
            cwd=os.getcwd(),
            host=os.uname().nodename,
            folder=str(log.folder),
            version=__version__,
            pinned=pinned_flags(targets),
            asked=Asked(
                batch=settings.selection.batch,
                split=settings.selection.split,
                isolate=settings.execution.isolate,
                warm=settings.execution.warm,
                jobs_per_gpu=settings.resources.jobs_per_gpu,
            ),
            fail_on_flaky=settings.execution.fail_on_flaky,
        )

    def run(self, begun: Callable[[], None]) -> int:
        """Runs the tests and returns the exit code. Calls `begun` once the plan is journalled."""
        info, reporting = self._info, self._settings.reporting
        try:
            inputs = PlanInputs(self._targets, self._settings, self._past)
            asked = self._settings.execution
            plan = inputs.plan(self._prepare, relists=not (asked.resume or asked.list_first))
            if self._past:
                resuming.check_unchanged(self._past, plan.tests)
        except ProctorError:
            self._tear_down()
            raise
        except Interrupted as interruption:
            info.exit_code = interruption.exit_code
            write_reports(make_report(info, [], []), reporting)
            raise
        recorder = self._begin(plan, inputs)
        self.state = recorder.state
        begun()
        with messages.never_waiting():
            self._attempt(lambda: self._run_tests(plan, inputs, recorder))
            self._attempt(lambda: recorder.take(Decision(self._tear_down())))
            self._stop_coverage()
            self._attempt(lambda: self._note_builds(plan))
            report = self._report(plan, recorder.state)
            recorder.console.print_summary(report)
            self._attempt(lambda: self._add_own_reports(report, plan))
            info.exit_code = self._forced_code or info.exit_code
            recorder.emit(Ended(info, resuming.digests(recorder.state, plan.tests)))
            settled = inputs.settled_failures(plan, recorder.state)
            inputs.history_writer.record(recorder.state, settled)
            write_reports(report, reporting, plan.entries)
            self._attempt(messages.wait_for_reader)
        return self._forced_code or info.exit_code

    def _prepare(self, target: Target, selected: list[Entry]) -> list[Entry]:
        self._prepared.append(target)
        return target.prepare(selected, self._folder)

    def _tear_down(self) -> list[Result]:
        failed = (step for target in self._targets for step in target.tear_down(self._folder))
        return [result_of_step(step) for step in failed]

    def _begin(self, plan: Plan, inputs: PlanInputs) -> Recorder:
        info, memory = self._info, inputs.memory
        info.plan, info.shard, info.left_out = plan.digest, plan.shard, len(plan.left_out)
        if memory.isolated and any(test.sharing for test in plan.tests):
            info.isolated = sorted(
                t.id for t in plan.tests if t.id in memory.isolated and not t.sharing
            )
        homes = {
            test.id: target.history_key for target in self._targets[1:] for test in target.entries
        }
        begun = Begun(
            version=journal.VERSION,
            run=info,
            fingerprint=resuming.fingerprint(plan.tests),
            tests=planned(plan.tests),
            homes=homes,
            at=time.time(),
            home=self._targets[0].history_key,
        )
        self._journal.add(begun)
        inputs.history_writer.promise(self._folder)
        if self._past:
            self._past.begin(begun, plan.tests)
        state = self._past or RunState(begun, plan.tests)
        repeater = Repeater(
            self._settings, info.pinned, plan.entries, inputs.gpus.ids if inputs.gpus else ()
        )
        return Recorder(state, self._journal, self._console(plan, state), repeater, memory)

    def _console(self, plan: Plan, state: RunState) -> Console:
        if not self._settings.reporting.as_ctest:
            return Console(self._settings.reporting, self._folder)
        from proctor.reports.ctest.console import CTestConsole

        counted = numbered(self._targets, self._settings.selection)
        return CTestConsole(self._settings.reporting, state, plan.entries, counted)

    def _run_tests(self, plan: Plan, inputs: PlanInputs, recorder: Recorder) -> None:
        """Runs the plan, and then the left-out tests whose inputs its tests have changed."""
        info, changes, state = self._info, inputs.changes, recorder.state
        if changes is None:
            self._execute(plan, inputs, recorder, bool(self._past))
            return
        changes.start_observing(self._folder)
        resumes = bool(self._past)
        while True:
            try:
                self._execute(plan, inputs, recorder, resumes)
            finally:
                changes.record(state)
            is_green = state.is_whole and not (info.errors or is_red(state.in_plan_order()))
            if not (is_green and (further := changes.further())):
                return
            plan, resumes = further, False
            info.complete, info.left_out = False, len(plan.left_out)
            recorder.console.note(
                "This run has changed the inputs of further tests, or who writes them"
            )
            recorder.emit(Amended(planned(plan.tests), []))

    def _execute(self, plan: Plan, inputs: PlanInputs, recorder: Recorder, resumes: bool) -> None:
        asked, info = self._settings.execution, self._info
        judge = Judge(
            skips_unavailable=asked.skip_unavailable,
            needs_profiles=asked.coverage_report,
            stops_at_failure=asked.counts_failures,
            silent_programs=inputs.silent_programs(),
            may_observe=inputs.changes.may_observe if inputs.changes else None,
        )
        tests = resuming.take_up(plan.tests, recorder, judge) if resumes else plan.tests
        self._check_hosts(tests)
        env = self._coverage_env = self._coverage_env or self._start_coverage(tests)
        last_process = max((process.number for process in recorder.state.processes), default=0)
        with closing(self._backend(inputs, recorder, tests)) as backend:
            spans_nodes = bool(self._settings.resources.slurm)
            capacity = Capacity(backend.nodes, resources_of(self._targets), spans_nodes)
            info.jobs = capacity.slots
            info.nodes = [
                Place(node.name, node.slots, node.gpus or (), usable_cores(len(node.cpus)))
                for node in backend.nodes
            ]
            scheduler, relisting = self._schedule(plan, tests, inputs, capacity)
            for listing in relisting.listings:
                for entry in listing.entries:
                    judge.await_listing(entry.id)
            job_maker = JobMaker(
                judge=judge,
                listed=inputs.listings.in_name_order,
                is_awaited=scheduler.dependencies.is_awaited,
                env=env,
                fail_fast=asked.counts_failures,
                resolve=inputs.resolve,
                numbers=count(last_process + 1),
            )
            warm = asked.warm
            if warm and not spans_nodes:
                warm = within_file_limit(capacity.slots + warm) - capacity.slots
            stopping = Stopping(asked)
            engine = Engine(
                scheduler=scheduler,
                backend=backend,
                judge=judge,
                job_maker=job_maker,
                relisting=relisting,
                recorder=recorder,
                stopping=stopping,
                monitor=Monitor(backend, judge, recorder, scheduler),
                load_limit=LoadLimit(asked.test_load, time.monotonic())
                if asked.test_load
                else None,
                warm=warm,
                epoch=self._epoch,
                on_process=self._on_process,
            )
            recorder.console.start(len(tests), capacity.slots)
            guard.on_stop(stopping.interrupt)
            info.preparing += (time.monotonic() - self._began) * capacity.slots
            try:
                engine.run()
            finally:
                recorder.console.stop()
                recorder.take(judge.close())
                info.preparing += engine.listing_seconds
            if not asked.no_stacks and (crashed := _crashed(recorder.state, last_process)):
                from proctor.running.crashes import Crashes

                crashed = [inputs.resolve(one) if one.is_unresolved else one for one in crashed]
                began = time.monotonic()
                Crashes(backend, capacity, recorder, stopping.is_cut_short).add_stacks(crashed)
                info.debugging += (time.monotonic() - began) * capacity.slots
        info.errors += (
            f"{path} was replaced while its tests ran, so no one build has passed them. Run them "
            "again; if a test is meant to build it, let the later ones depend on that test"
            for path in sorted(engine.replaced_files.paths)
        )
        if not recorder.state.is_whole:
            info.errors += stopping.errors
        if stopping.signal:
            raise Interrupted(stopping.signal)
        if stopping.error:
            raise stopping.error
        info.complete = capacity.slots > 0

    def _schedule(
        self, plan: Plan, tests: list[Test], inputs: PlanInputs, capacity: Capacity
    ) -> tuple[Scheduler, Relisting]:
        """Returns a scheduler that holds the tests and the listings that are due, and those."""
        asked, memory = self._settings.execution, inputs.memory
        has_one_slot = capacity.slots == 1
        in_order = has_one_slot and any(target.ordered for target in self._targets)
        relisting = Relisting(
            plan,
            inputs.planner.expander,
            self._folder,
            in_order=in_order,
            has_one_slot=has_one_slot,
        )
        breaks = cases_out_of_order(tests, inputs.listings) if in_order else None
        durations = memory.durations if in_order else inputs.durations(tests)
        scheduler = Scheduler(
            tests,
            capacity,
            Advice(durations, memory.failed, inputs.startups(), longest_batch(asked)),
            listings=relisting.listings,
            breaks=breaks,
            hurries_rechecks=asked.counts_failures,
        )
        return scheduler, relisting

    def _check_hosts(self, tests: list[Test]) -> None:
        launchers = (recipe.command.mpi for recipe in {test.recipe for test in tests})
        if not self._settings.resources.slurm and any(mpi and mpi.hosts for mpi in launchers):
            from proctor.launchers.mpi.hosts import check_shared_folder

            check_shared_folder(tests, self._folder)

    def _start_coverage(self, tests: list[Test]) -> Environment:
        if not self._settings.execution.coverage_report:
            return ()
        from proctor.coverage import collect

        return collect.start(self._targets, tests, self._folder, self._settings)

    def _stop_coverage(self) -> None:
        if self._settings.execution.coverage_report:
            from proctor.coverage import collect

            collect.stop(self._folder)

    def _backend(self, inputs: PlanInputs, recorder: Recorder, tests: list[Test]) -> Backend:
        resources = self._settings.resources
        jobs = jobs_wanted(self._targets, resources)
        if resources.slurm and tests:
            from proctor.backends.slurm.backend import SlurmBackend

            places = self._info.targets
            return SlurmBackend(self._folder, places, resources, jobs, recorder.console.note)
        observer = inputs.changes.observer if inputs.changes else None
        if resources.jobs is None:
            jobs = within_memory(jobs, resources.jobs_per_gpu, inputs.gpus, inputs.listings.costs)
        executor = Executor(self._folder, observer=observer)
        return LocalBackend(executor, jobs, resources.jobs_per_gpu, inputs.gpus)

    def _note_builds(self, plan: Plan) -> None:
        """Notes the digests of a shard's programs, which only a merge compares."""
        if plan.shard:
            self._info.builds = Build(entry.recipe for entry in plan.entries).digests_by_name()

    def _report(self, plan: Plan, state: RunState) -> Report:
        info, results = self._info, state.in_plan_order()
        if not (results or plan.shard or plan.left_out or self._forced_code):
            raise NothingSelected("no test is selected: the binary no longer has these cases")
        info.complete &= state.is_whole
        if info.complete:
            info.errors += gates.unmet(results, self._settings.execution, info.left_out)
        red = not info.complete or info.errors or is_red(results, info.fail_on_flaky)
        if red:
            from proctor.reports.causes import with_stored_cause

            results = [with_stored_cause(result, self._folder) for result in results]
        info.exit_code = self._forced_code or (ExitCode.TESTS_FAILED if red else ExitCode.OK)
        info.duration = time.monotonic() - self._epoch
        return make_report(info, results, state.processes)

    def _add_own_reports(self, report: Report, plan: Plan) -> None:
        for target in self._prepared:
            target.conclude(report)
        if self._settings.execution.coverage_report and report.processes:
            from proctor.coverage import collect

            collect.finish(self._targets, plan.tests, self._folder, self._settings, report.tests)

    def _attempt(self, step: Callable[[], None]) -> None:
        """Runs a step that may fail or be interrupted, so that the reports are still written."""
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


def _crashed(state: RunState, after_process: int) -> list[Test]:
    """Returns the tests that crashed in a process with a higher number than this."""
    crashed = Status.CRASHED
    tests = (
        state.planned.get(result.id)
        for result in state.results.values()
        if result.status is crashed and (result.process or 0) > after_process
    )
    return [test for test in tests if isinstance(test, Test)]
