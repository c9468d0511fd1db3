"""The judge: a batch and what its process did go in; verdicts and further batches come out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor.judging import overruns
from proctor.judging.decision import Decision, run_each_alone, run_together
from proctor.judging.divided_entries import LONGEST_UNDIVIDED_RUN, DividedEntries
from proctor.judging.findings import Finding, Findings, Kind, cases_decide, read
from proctor.judging.outbox import Outbox
from proctor.judging.proofs import UnconfirmedFailure
from proctor.judging.referee import Referee
from proctor.judging.remarks import add_remarks
from proctor.judging.settling import Settler
from proctor.judging.unselected_cases import UnselectedCases
from proctor.judging.verdicts import Verdict, ending, never_started, result_of
from proctor.judging.watching import WatchChoice, has_failed_case
from proctor.model.evidence import CaseRun, Ending, Outcome, Stop, Trace
from proctor.model.policy import Departure
from proctor.model.recipe import Gpu, Watch
from proctor.model.results import Result
from proctor.model.test import Obstacle, Status, Test
from proctor.model.work import DIAGNOSES, Batch, Purpose
from proctor.time_limits.budgets import Budgets

if TYPE_CHECKING:
    from proctor.judging.gpus import GpuFailures


class Judge:
    def __init__(
        self,
        *,
        skips_unavailable: bool = False,
        needs_profiles: bool = False,
        stops_at_failure: bool = False,
        silent_programs: Iterable[str] = (),
        longest_undivided_run: float = LONGEST_UNDIVIDED_RUN,
        may_observe: Callable[[Test], bool] | None = None,
    ) -> None:
        self.budgets = Budgets()
        self.watching = WatchChoice(silent_programs)
        self._gpus: GpuFailures | None = None
        self._skips_unavailable = skips_unavailable
        self._stops_at_failure = stops_at_failure
        self._may_observe = may_observe
        self._outbox = Outbox()
        self._divided = DividedEntries(self._outbox, longest_undivided_run)
        self._referee = Referee(self._outbox, self._divided)
        self._unselected = UnselectedCases(self._outbox)
        self._settler = Settler(
            self._outbox, self._referee, self.watching, self.budgets, needs_profiles
        )
        self.has_failed = self._referee.has_failed
        self.await_listing = self._outbox.await_listing

    @property
    def is_red(self) -> bool:
        """Whether the run will be red, whatever else happens."""
        return self._outbox.is_red

    @property
    def shunned_gpus(self) -> frozenset[Gpu]:
        """The devices on which failures gather."""
        return self._gpus.shunned if self._gpus else frozenset()

    def may_start_early(self, test: Test) -> bool:
        return bool(self.watching.best_for(test)) and not self._referee.forbids_departures(test)

    def observes(self, batch: Batch) -> bool:
        """Whether `--changed` observes the batch. What looks into a failure runs as declared."""
        if self._may_observe is None:
            return False
        if batch.purpose in DIAGNOSES:
            return batch.repeats_observing
        is_forbidden = self._referee.forbids_departures(batch.first)
        return not is_forbidden and all(map(self._may_observe, batch.tests))

    def admit(self, batch: Batch) -> Decision | None:
        """Returns what to do in place of starting a batch that is due, or None to start it."""
        decision = self._before_first_run(batch) or self._before_any_run(batch)
        return decision and self._with_consequences(decision)

    def turn_away(self, blocked: Iterable[tuple[Test, Obstacle]]) -> Decision:
        """Returns the verdicts of tests that cannot start. An earlier attempt's failure stands."""
        decision = Decision()
        for test, obstacle in blocked:
            is_excused = obstacle.machine_lacks and self._skips_unavailable
            status = Status.SKIPPED if is_excused else obstacle.status
            verdict = Verdict(status, obstacle.message, kind=obstacle.kind)
            decision += self._referee.turn_away(test, never_started(test, verdict))
        return self._with_consequences(decision)

    def judge(self, batch: Batch, outcome: Outcome) -> Decision:
        """Returns what follows from a process. `ranks.combined` has made one trace of its ranks."""
        if outcome.watch or outcome.ranks:
            looked_at = self.watching.better_look(batch, outcome)
            if again := self._watch_otherwise(batch, looked_at):
                return Decision(batches=[again])
            self._owe_first_look(batch, looked_at)
            outcome = looked_at
        findings = read(batch, outcome, self._stops_at_failure)
        decision = Decision(seen=[(one.test.id, one.verdict.status) for one in findings.cases])
        if outcome.ranks and not batch.is_alone:
            overruns.blame_slow_ranks(findings, outcome)
        if outcome.ranks:
            self._referee.excuse_skips(batch.tests, outcome.ranks)
        self._referee.excuse_expected(batch.tests, outcome.cases_run)
        decision.warnings += add_remarks(findings, outcome, batch.first)
        if outcome.gpus:
            decision.warnings += self._note_gpus(batch, findings.cases, outcome)
        if findings.unselected and batch.first.is_split and outcome.stop is not Stop.NODE_LOST:
            decision += self._unselected.note(batch, findings, outcome)
        if self._referee.is_on_trial(batch.first):
            decision += self._count_trial(batch, findings, outcome)
        else:
            self._divided.note_cases(batch.first, findings.cases)
            decision += self._settler.settle(batch, findings, outcome)
        return self._with_consequences(decision)

    def foresee(self, batch: Batch, unsettled: Sequence[CaseRun], number: int) -> Decision:
        """Returns the failures in a running process, which a resumed run must know of."""
        cases, outcome = {case.name: case for case in unsettled}, Outcome(number)
        doubts = [
            result_of(test, Verdict(Status.FAILED, case.message), case.seconds, outcome)
            for test in batch.tests
            if (case := cases.get(test.case or "")) and cases_decide(test)
        ]
        return Decision(doubts=doubts)

    def listed(self, entry: str, gone: Iterable[str] = ()) -> Decision:
        """Takes the end of the listing that `await_listing` announced."""
        return self._with_consequences(self._outbox.listed(entry, gone))

    def recall(
        self,
        verdicts: Iterable[Result],
        open_failures: Iterable[tuple[Test, Kind, Result]],
        earlier: Mapping[str, list[str]],
    ) -> Decision:
        """Takes up an interrupted run. The tests of its open failures are for the caller to run."""
        self._outbox.recall(verdicts)
        decision = Decision()
        for test, kind, failure in open_failures:
            if kind is Kind.FAILED and not (failure.details and failure.details.failed_in):
                decision += self._referee.fail(test, failure)
                continue
            ran = [CaseRun(case, Ending.PASSED, 0.0) for case in earlier.get(test.id, ())]
            outcome = Outcome(0, trace=Trace(cases=ran), watch=Watch.EVENTS)
            departure = Departure.BATCH if ran and not test.is_split else None
            self._referee.note(
                UnconfirmedFailure(
                    test,
                    kind,
                    failure,
                    departure,
                    batch=Batch([test]),
                    outcome=outcome,
                    position=len(ran),
                )
            )
        return Decision(decision.results, decision.ended, broken_set_ups=decision.broken_set_ups)

    def resumed(self, test: Test) -> Test:
        """Returns the test as it goes on: in a process of its own, if it has an open failure."""
        if not self.has_failed(test):
            return test
        return replace(test, policy=replace(test.policy, isolate=True, after=()))

    def close(self) -> Decision:
        """Returns the verdicts that are due as the run ends, so that no failure is lost."""
        return self._settler.close()

    def _before_first_run(self, batch: Batch) -> Decision | None:
        """Takes out the tests that are gone, or whose entry has no time left."""
        if batch.purpose is not Purpose.FIRST_RUN:
            return None
        gone = self._outbox.gone
        if gone and (ended := [test for test in batch.tests if test.id in gone]):
            decision = Decision(ended=ended)
        elif spent := overruns.out_of_time(self.budgets, batch):
            decision, ended = self.turn_away(spent), [test for test, _ in spent]
        else:
            return None
        ids = {test.id for test in ended}
        decision += run_together(
            [test for test in batch.tests if test.id not in ids], batch.purpose
        )
        return decision

    def _before_any_run(self, batch: Batch) -> Decision | None:
        first = batch.first
        if first.obstacle:
            return self.turn_away([(test, first.obstacle) for test in batch.tests])
        if self._divided.holds(first) and (instead := self._divided.admit(batch)):
            return instead
        if batch.purpose is Purpose.RECHECK and (waived := self._referee.waive_recheck(first)):
            return waived
        if outcome := self._unselected.whole_run(batch):
            return self.judge(batch, outcome)
        if len(batch.tests) == 1:
            return None
        if self._referee.forbids_departures(first):
            self.watching.give_up_events(first)
        watch = self.watching.best_for(first)
        if not watch:
            return run_each_alone(batch.tests, batch.purpose)
        if watch < Watch.EVENTS and batch.is_mixed:
            by_entry: dict[str, list[Test]] = defaultdict(list)
            for test in batch.tests:
                by_entry[test.entry].append(test)
            return Decision(batches=[Batch(tests, batch.purpose) for tests in by_entry.values()])
        return None

    def _watch_otherwise(self, batch: Batch, outcome: Outcome) -> Batch | None:
        """Returns the batch to run again, if our watching broke its process or saw too little."""
        if again := self.watching.after_disturbance(batch, outcome):
            is_red = has_failed_case(outcome) and not batch.first.recipe.rules.overrule_cases
            return None if is_red else replace(again, starts_early=False)
        if batch.first_look or not (again := self.watching.closer_look(batch, outcome)):
            return None
        return replace(again, starts_early=False)

    def _owe_first_look(self, batch: Batch, outcome: Outcome) -> None:
        """Keeps the failure of a process whose cases ran again, in case none fails now."""
        first = batch.first_look
        if first is None or first is outcome or batch.replay.cases:
            return
        if first.stop:
            # It may have been on time unseen, unless all its cases need less than it had.
            has_failed = not outcome.stop and 2 * outcome.seconds < first.seconds
        else:
            has_left_early = first.trace is not None and first.trace.left_early
            has_failed = not batch.is_alone and (
                bool(first.code) or has_failed_case(first) or has_left_early
            )
        if has_failed:
            failure = result_of(batch.first, ending(first), first.seconds, first)
            self._outbox.blame_unless_explained(
                batch.first, (test.case or "" for test in batch.tests), failure
            )

    def _note_gpus(self, batch: Batch, findings: list[Finding], outcome: Outcome) -> list[str]:
        from proctor.judging.gpus import GpuFailures

        self._gpus = self._gpus or GpuFailures()
        return self._gpus.note(batch, findings, outcome)

    def _count_trial(self, batch: Batch, findings: Findings, outcome: Outcome) -> Decision:
        if findings.unstarted:
            return Decision(batches=[batch])
        if self._divided.holds(batch.first):
            return self._divided.add_trial(batch, findings, outcome)
        status = findings.cases[0].verdict.status if findings.cases else Status.NOT_RUN
        return self._referee.add_trial(batch.first, status, findings.at_exit or findings.of_program)

    def _with_consequences(self, decision: Decision) -> Decision:
        """Returns the decision, with what was waiting to know whether the run is red."""
        decision += self._settler.release()
        if self._gpus:
            decision.batches = [self._gpus.placed(batch) for batch in decision.batches]
        return decision
