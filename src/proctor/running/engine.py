"""The loop of a run: start what the scheduler picks, judge what ends, record the verdicts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from proctor.backends.local import Backend
from proctor.execution.jobs import Job, Outcome, Stop
from proctor.judging.budgets import used_up
from proctor.judging.judge import Decision, Judge
from proctor.model.errors import ProctorError
from proctor.model.results import Process, Result, red_statuses
from proctor.model.test import FAILURES, NO_EXTRAS, NO_RULES, Obstacle, Status, Test
from proctor.options import Options
from proctor.planning.planner import Planner
from proctor.planning.sharing import cases_to_isolate
from proctor.reports.console import Running
from proctor.running.fixtures import Fixtures
from proctor.running.orders import JobMaker
from proctor.running.recorder import Recorder
from proctor.running.relisting import Relisting
from proctor.scheduling.batches import Batch
from proctor.scheduling.scheduler import Launch, Scheduler
from proctor.support import messages

TICK = 0.2
SYNC_EVERY = 5.0
# In a long streak of quick passes, judging each at once would take as long as running it.
QUICK = 0.03
LONG_STREAK = 50


@dataclass
class _Flight:
    launch: Launch
    job: Job
    started: float
    glimpsed: set[str] = field(default_factory=set)


@dataclass
class Engine:
    options: Options
    planner: Planner
    scheduler: Scheduler
    backend: Backend
    judge: Judge
    job_maker: JobMaker
    relisting: Relisting
    fixtures: Fixtures
    recorder: Recorder

    def __post_init__(self) -> None:
        self.signal: int | None = None
        self.error: ProctorError | None = None
        self._flights: dict[int, _Flight] = {}
        last = max((process.number for process in self.recorder.processes), default=0)
        self._numbers = count(last + 1)
        self._stopping = False
        self._unjudged: list[tuple[_Flight, Outcome]] = []
        self._quick_streak = 0
        self._next_tick = time.monotonic() + TICK
        self._next_sync = time.monotonic() + SYNC_EVERY

    def interrupt(self, signal: int) -> None:
        """Safe in a signal handler."""
        self.signal = self.signal or signal

    def run(self) -> None:
        self._fill()
        while self._flights:
            patience = QUICK if self._unjudged else max(0.0, self._next_tick - time.monotonic())
            outcomes = self.backend.wait(patience)
            lost = self.backend.take_lost_nodes()
            for node in lost:
                self.scheduler.capacity.remove(node)
                self.scheduler.reconsider()
            for outcome in outcomes:
                self._land(outcome)
            if self.signal:
                self._stop()
            if outcomes or lost:
                self._fill()
            if time.monotonic() >= self._next_tick:
                self._tick()
            if self._is_time_to_judge():
                self._judge_landed()
                self._fill()

    def _fill(self) -> None:
        while not self.signal:
            if blocked := self.scheduler.take_blocked():
                self._turn_away(blocked)
            elif launch := self.scheduler.next(time.monotonic()):
                self._start(launch)
            else:
                return

    def _start(self, launch: Launch) -> None:
        batch = launch.batch
        if not self._is_still_wanted(batch):
            self.scheduler.release(launch, [], 0.0)
            return
        first, number = batch.tests[0], next(self._numbers)
        if first.extras.only_cases:
            job = self.relisting.job(number, first)
        else:
            job, surplus = self.job_maker.make(number, batch, launch.grant.claims[0])
            if surplus:
                self.scheduler.requeue(Batch(surplus, batch.purpose))
        self.fixtures.start(first)
        self._flights[number] = _Flight(launch, job, time.monotonic())
        self.backend.start(job, launch.grant)

    def _is_still_wanted(self, batch: Batch) -> bool:
        """Settles the tests that need no process after all."""
        if self.recorder.gone and not self.judge.is_waiting_for(batch):
            self._finish([test for test in batch.tests if test.id in self.recorder.gone])
            batch.tests = [test for test in batch.tests if test.id not in self.recorder.gone]
            if not batch.tests:
                return False
        first = batch.tests[0]
        if self._stopping and not (self.fixtures.is_owed(first) or self.judge.is_diagnosing(batch)):
            self._finish(batch.tests)
            return False
        if first.extras.unresolved:
            first = batch.tests[0] = self.planner.target_of[first.entry].resolve(first)
        obstacle = first.obstacle
        if self.judge.is_over_budget(batch):
            obstacle = Obstacle(Status.NOT_RUN, used_up(first))
        if obstacle:
            self._turn_away([(test, obstacle) for test in batch.tests])
        return obstacle is None

    def _turn_away(self, blocked: list[tuple[Test, Obstacle]]) -> None:
        results = []
        for test, obstacle in blocked:
            if test.extras.only_cases:
                results += self.relisting.give_up(test)
                self._finish([test])
            elif self._stopping and obstacle.status is Status.NOT_RUN:
                self._finish([test])
            else:
                lacking = obstacle.machine_lacks and self.options.skip_unavailable
                status = Status.SKIPPED if lacking else obstacle.status
                results.append(self.judge.turn_away(test, status, obstacle.message))
        self._apply(Decision(results))

    def _land(self, outcome: Outcome) -> None:
        flight = self._flights.pop(outcome.number)
        launch, job, batch = flight.launch, flight.job, flight.launch.batch
        durations = [case.seconds for case in outcome.trace.cases] if outcome.trace else []
        self.scheduler.release(launch, durations, outcome.startup)
        if batch.tests[0].extras.only_cases:
            self._reconcile(batch, outcome)
            return
        if job.keeps_children:
            self.fixtures.keep(job.number, batch.tests[0])
        self._unjudged.append((flight, outcome))
        can_wait = self._is_quick_pass(batch.tests[0], outcome)
        self._quick_streak = self._quick_streak + 1 if can_wait else 0
        if self._quick_streak < LONG_STREAK:
            self._judge_landed()

    def _is_quick_pass(self, test: Test, outcome: Outcome) -> bool:
        """And one that has no bearing on what starts next."""
        if outcome.code or outcome.refusal or outcome.seconds > QUICK or self.options.repeat:
            return False
        is_plain = test.recipe.rules == NO_RULES and not (test.recipe.gtest or test.recipe.mpi)
        return is_plain and not self.scheduler.dependencies.is_awaited(test)

    def _is_time_to_judge(self) -> bool:
        if not self._unjudged:
            return False
        oldest, _ = self._unjudged[0]
        return not self._flights or time.monotonic() >= oldest.started + QUICK

    def _judge_landed(self) -> None:
        landed, self._unjudged = self._unjudged, []
        together, processes = Decision(), []
        for flight, outcome in landed:
            job, batch, claim = flight.job, flight.launch.batch, flight.launch.grant.claims[0]
            decision = self.judge.judge(batch, outcome)
            self.recorder.annotate(decision, job, outcome, claim.node)
            together.results += decision.results
            together.setbacks += decision.setbacks
            together.batches += decision.batches
            start = flight.started - self.recorder.epoch
            times = round(start, 4), round(start + outcome.seconds, 4)
            processes.append(
                Process(job.number, job.label, claim.worker, *times, len(batch.tests),
                        round(outcome.startup, 4), claim.node or None, claim.gpus,
                        tuple(outcome.leaked))
            )  # fmt: skip
        self._apply(together, processes)

    def _reconcile(self, batch: Batch, outcome: Outcome) -> None:
        task = batch.tests[0]
        if outcome.stop is Stop.NODE_LOST:
            self.scheduler.requeue(batch)
            return
        try:
            if outcome.stop is not Stop.CANCELLED:
                known = [test for test in self.recorder.tests.values() if test.entry == task.entry]
                added, removed, held = self.relisting.reconcile(task, outcome, known)
                self.recorder.amend(added, removed)
                self.fixtures.add(added)
                self.scheduler.add(added, cases_to_isolate(added, self.options, frozenset()))
                self._apply(Decision(held))
        except ProctorError as error:
            self._stop(error)
        self._finish([task, *(self.recorder.tests[r.id] for r in self.relisting.give_up(task))])

    def _apply(self, decision: Decision, processes: Sequence[Process] = ()) -> None:
        tests, results = self.recorder.tests, decision.results
        if self.relisting.is_pending or self.recorder.gone:
            results = [result for result in results if self._is_current(result)]
        ended = [tests[result.id] for result in results if result.id in tests]
        for test, result in ((tests.get(one.id), one) for one in results):
            if test and test.extras is not NO_EXTRAS:
                self._complete(test, result)
        failures = [result for result in results if result.status in FAILURES]
        self.recorder.add(results, decision.setbacks, processes)
        for batch in decision.batches:
            self.scheduler.requeue(batch)
        self._finish(ended, [tests[result.id] for result in failures if result.id in tests])
        if self._ends_the_run(results, decision.setbacks):
            self._stop()

    def _is_current(self, result: Result) -> bool:
        test = self.recorder.tests.get(result.id)
        if test and result.id in self.recorder.gone and not result.attempts:
            self._finish([test])
            return False
        return not (test and self.relisting.holds(test, result))

    def _complete(self, test: Test, result: Result) -> None:
        extras = test.extras
        if extras.generates_resources and result.status in (Status.PASSED, Status.FLAKY):
            from proctor.sources.ctest.resource_spec import read_spec

            try:
                self.scheduler.capacity.set_spec(read_spec(extras.generates_resources))
                self.scheduler.reconsider()
            except ProctorError as error:
                result.status, result.message = Status.FAILED, str(error)
        if extras.attachments or extras.attachments_on_failure or extras.measurements:
            self.recorder.attach(test, result)
        if extras.preflight:
            self.recorder.console.show_log(f"Preflight test {test.name}:", result.log)
            if result.status in FAILURES:
                self._stop(ProctorError(f"the preflight test {test.name} failed: {result.message}"))

    def _finish(self, tests: list[Test], failed: list[Test] | None = None) -> None:
        self.scheduler.finish(tests, failed or ())
        for number in self.fixtures.finish(tests):
            self.backend.release(number)

    def _ends_the_run(self, results: list[Result], setbacks: list[Result]) -> bool:
        options, tests = self.options, self.recorder.tests
        if options.fail_fast:
            red = red_statuses(options.fail_on_flaky)
            hopeless = (one for one in setbacks if not self.judge.may_forgive(tests[one.id]))
            return any(hopeless) or any(result.status in red for result in results)
        return options.stop_on_rerun_failure and any(
            one.status in FAILURES and one.attempts > 1 and tests[one.id].recipe.rerun_env
            for one in results
        )

    def _stop(self, error: ProctorError | None = None) -> None:
        """Only clean-ups and the reruns that explain failures may still start."""
        self.error = self.error or error
        if self.signal or not self._stopping:
            self._stopping = True
            for number, flight in self._flights.items():
                if self.signal or not flight.launch.batch.tests[0].links.cleans_up:
                    self.backend.cancel(number)

    def _tick(self) -> None:
        now = time.monotonic()
        self._next_tick = now + TICK
        running, ended = [], 0
        for activity in self.backend.activities():
            if (flight := self._flights.get(activity.number)) is None:
                continue
            node = flight.launch.grant.claims[0].node or None
            running.append(Running(activity.case or flight.job.label, activity.seconds, node))
            ended += activity.ended
            if fresh := {c.name: c for c in activity.unsettled if c.name not in flight.glimpsed}:
                flight.glimpsed.update(fresh)
                self.recorder.glimpse(flight.launch.batch.tests, fresh, activity.number)
        self.recorder.console.progress(running, ended, self.scheduler.seconds_left(now))
        messages.catch_up()
        if now >= self._next_sync:
            self._next_sync = now + SYNC_EVERY
            self.recorder.journal.sync()
