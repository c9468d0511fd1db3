"""Following each test to its verdict. The run as declared referees a failure under a departure."""

from collections import Counter

from msgspec.structs import replace

from proctor.judging.attempts import OpenTest
from proctor.judging.decision import Decision, run_each_alone, run_together
from proctor.judging.divided_entries import DividedEntries
from proctor.judging.findings import Kind
from proctor.judging.outbox import Outbox
from proctor.judging.proofs import Proof, UnconfirmedFailure, pass_with_warning
from proctor.judging.verdicts import Verdict
from proctor.model.evidence import UNNAMED, CaseRun, Ending, Rank
from proctor.model.policy import SEVERAL_ACQUITTALS, Departure, Expect
from proctor.model.results import Result, amended
from proctor.model.test import Status, Test
from proctor.model.work import Purpose

FRUITLESS_RECHECKS = 10
NO_RECHECK = (
    f"It failed beside other cases in its process, and was not run again alone: the last "
    f"{FRUITLESS_RECHECKS} such cases failed alone too."
)
NO_UNOBSERVED_RUN = (
    f"It failed while --changed observed it, and was not run again unobserved: the last "
    f"{FRUITLESS_RECHECKS} such tests failed then too."
)
NO_WHOLE_GPU = (
    f"It ran out of memory on a shared GPU, and was not run again with one to itself: the last "
    f"{FRUITLESS_RECHECKS} tests that ran again failed then too."
)
WAIVERS: dict[Departure | None, str] = {
    Departure.CHANGED: NO_UNOBSERVED_RUN,
    Departure.SHARED_GPU: NO_WHOLE_GPU,
}


class Referee:
    def __init__(self, outbox: Outbox, divided: DividedEntries) -> None:
        self._divided = divided
        self._outbox = outbox
        self._open: dict[str, OpenTest] = {}
        self._recovered: list[Proof] = []
        """Of tests that failed after another, and passed since. A red run needs no such proof."""
        self._acquittals: Counter[str] = Counter()
        """By program."""
        self._fruitless_rechecks = 0

    @property
    def may_turn_red(self) -> bool:
        """Whether some test has a failure that may still become its verdict."""
        is_open = any(state.has_failed or state.proof for state in self._open.values())
        return is_open or self._divided.holds_failures

    @property
    def has_recovered_tests(self) -> bool:
        return bool(self._recovered)

    def has_failed(self, test: Test) -> bool:
        return test.id in self._open and self._open[test.id].has_failed

    def is_on_trial(self, test: Test) -> bool:
        has_proof = test.id in self._open and self._open[test.id].proof is not None
        return has_proof or self._divided.holds(test)

    def forbids_departures(self, test: Test) -> bool:
        """Whether several cases of its program are proved to fail only under a departure."""
        program = test.recipe.program
        return bool(program) and self._acquittals[program] >= SEVERAL_ACQUITTALS

    def note(self, unconfirmed: UnconfirmedFailure) -> Decision:
        """Notes a failure until the test has run again. A test's first one stays, or its own."""
        state, failure = self._state(unconfirmed.test), unconfirmed.failure
        if state.unconfirmed is None or unconfirmed.kind is Kind.FAILED:
            state.unconfirmed = unconfirmed
        if unconfirmed.kind is Kind.FAILED:
            return Decision(setbacks=[failure])
        if unconfirmed.kind is Kind.AFTER_FAILURE:
            return Decision(victims=[failure])
        return Decision(doubts=[failure])

    def may_requeue(self, test: Test) -> bool:
        """Whether it may run with others once more, which each test may once."""
        state = self._state(test)
        may_requeue, state.was_requeued = not state.was_requeued, True
        return may_requeue

    def fail(self, test: Test, failure: Result, was_recheck: bool = False) -> Decision:
        """Takes a failure that needs no confirming."""
        state = self._state(test)
        unconfirmed, state.unconfirmed = state.unconfirmed, None
        is_suspect = unconfirmed and unconfirmed.kind is Kind.FAILED
        if was_recheck:
            self._fruitless_rechecks += 1
        if unconfirmed and failure.status is Status.NOT_RUN:
            failure = unconfirmed.failure
        elif unconfirmed and is_suspect and state.may_retry(unconfirmed.failure.status):
            # Where retries are allowed, the recheck was one.
            state.count_failure(unconfirmed.failure)
        return self._after_failure(state, failure)

    def succeed(
        self, tests: list[Test], results: list[Result], was_recheck: bool = False
    ) -> Decision:
        """Takes the passes and skips of one process."""
        if was_recheck:
            self._fruitless_rechecks = 0
        if self._need_one_pass(tests):
            return self._outbox.issue_passes(tests, results)
        decision, repeats = Decision(), []
        for test, result in zip(tests, results, strict=True):
            state = self._state(test)
            if state.unconfirmed or state.failure:
                decision += self._succeed_after_failure(state, result, was_recheck)
            elif final := state.count_pass(result):
                decision += self.end(test, final)
            else:
                repeats.append(test)
        decision += run_together(repeats)
        return decision

    def succeed_provisionally(self, tests: list[Test], results: list[Result]) -> Decision:
        """Takes the passes and skips of a process that was not clean, in a run that is red."""
        return self.succeed(tests, [replace(result, provisional=True) for result in results])

    def excuse_skips(self, tests: list[Test], ranks: list[Rank]) -> None:
        """Forgets that a case was unclear on some ranks, if it now shows that it skips there."""
        states = (self._open[test.id] for test in tests if test.id in self._open)
        for state in states:
            if state.unconfirmed and state.unconfirmed.kind is not Kind.FAILED:
                runs = (case for rank in ranks for case in rank.trace.cases)
                if any(c.name == state.test.case and c.ending is Ending.SKIPPED for c in runs):
                    state.unconfirmed = None

    def excuse_expected(self, tests: list[Test], runs: list[CaseRun]) -> None:
        """Forgets that a case was unclear, if it now shows that its failed checks are expected."""
        if not self._open:
            return
        excused = {case.name for case in runs if case.failed_as_expected}
        for test in tests:
            state = self._open.get(test.id)
            is_unclear = state and state.unconfirmed and state.unconfirmed.kind is not Kind.FAILED
            if state and is_unclear and not excused.isdisjoint((test.case, UNNAMED)):
                state.unconfirmed = None

    def waive_recheck(self, test: Test) -> Decision | None:
        """Lets the test's failure stand, if the last rechecks have all failed."""
        state = self._open.get(test.id)
        if self._fruitless_rechecks < FRUITLESS_RECHECKS or not (state and state.unconfirmed):
            return None
        unconfirmed, state.unconfirmed = state.unconfirmed, None
        failure = unconfirmed.failure
        note = WAIVERS.get(unconfirmed.departure, NO_RECHECK)
        message = f"{failure.message}\n{note}".strip()
        return self._after_failure(state, replace(failure, message=message))

    def prove(self, proof: Proof) -> Decision:
        """Asks for a proof's next trial, or ends it in a failure or a pass with a warning."""
        unconfirmed = proof.unconfirmed
        state = self._state(unconfirmed.test)
        # A case that needs much memory says nothing of its program's other cases.
        speaks_for_program = not unconfirmed.lacked_memory
        is_known = speaks_for_program and self.forbids_departures(state.test)
        needs_no_proof = is_known and not unconfirmed.siblings
        state.proof = None
        if not (proof.is_over or (needs_no_proof and unconfirmed.departure)):
            state.proof = proof
            return Decision(batches=[proof.next_trial()])
        earlier = () if unconfirmed.lacked_memory and proof.acquits else unconfirmed.earlier
        decision = Decision(suspicions=[(state.test, earlier)] if earlier else [])
        if proof.acquits or not proof.is_over:
            if speaks_for_program:
                self._acquittals[state.test.recipe.program] += 1
            decision += self._after_pass(state, pass_with_warning(unconfirmed, proof.passed))
        else:
            decision += self._convict(state, proof)
        return decision

    def add_trial(self, test: Test, status: Status, of_process: Verdict | None) -> Decision:
        """Takes the test's status in a trial, and any failure of that process outside its cases."""
        proof = self._open[test.id].proof
        assert proof
        is_sought = proof.unconfirmed.kind is Kind.AT_EXIT
        proof.add(of_process.status if of_process and is_sought else status)
        return self.prove(proof)

    def release_recovered(self) -> Decision:
        """Ends or tries the tests that passed after all. Call it once the run's colour is known."""
        recovered, self._recovered = self._recovered, []
        decision = Decision()
        for proof in recovered:
            if self._outbox.is_red:
                decision += self._after_pass(self._state(proof.unconfirmed.test), proof.passed)
            else:
                decision += self.prove(proof)
        return decision

    def end(self, test: Test, result: Result) -> Decision:
        """Issues the test's verdict, whatever retries it has left."""
        self._open.pop(test.id, None)
        return self._outbox.issue(test, result)

    def turn_away(self, test: Test, result: Result) -> Decision:
        """Ends a test that cannot start with this result, unless an earlier failure stands."""
        if self._divided.holds(test):
            return self._divided.give_up(test)
        state = self._open.get(test.id)
        return self._end_early(state, result) if state else self.end(test, result)

    def close(self) -> Decision:
        """Issues each failure that was waiting for another run."""
        decision = self._divided.close()
        for state in [one for one in self._open.values() if one.has_failed or one.proof]:
            decision += self._end_early(state, None)
        for proof in self._recovered:
            result = proof.passed if self._outbox.is_red else proof.unconfirmed.failure
            decision += self.end(proof.unconfirmed.test, result)
        return decision

    def _state(self, test: Test) -> OpenTest:
        if test.id not in self._open:
            self._open[test.id] = OpenTest(test)
        return self._open[test.id]

    def _need_one_pass(self, tests: list[Test]) -> bool:
        policies = {test.policy for test in tests}
        are_usual = all(one.passes_wanted == 1 and one.expect is Expect.PASS for one in policies)
        return are_usual and not (self._open and any(test.id in self._open for test in tests))

    def _succeed_after_failure(
        self, state: OpenTest, result: Result, was_recheck: bool
    ) -> Decision:
        unconfirmed, state.unconfirmed = state.unconfirmed, None
        if unconfirmed is None:
            return self._after_pass(state, result)
        if result.status is Status.SKIPPED:
            if unconfirmed.kind is Kind.FAILED:
                return self._after_failure(state, unconfirmed.failure)
            return self._after_pass(state, result)
        proof = Proof(unconfirmed, result, was_recheck)
        if unconfirmed.kind is Kind.AFTER_FAILURE:
            self._recovered.append(proof)
            return Decision()
        return self.prove(proof)

    def _convict(self, state: OpenTest, proof: Proof) -> Decision:
        """Lets a failure stand that its proof has not put down to a departure."""
        unconfirmed = proof.unconfirmed
        if unconfirmed.kind is Kind.AT_EXIT:
            decision = self._outbox.blame_program(state.test, unconfirmed.failure)
            decision += self._after_pass(state, proof.passed)
            return decision
        if proof.passed.provisional or not state.may_retry(unconfirmed.failure.status):
            return self._after_failure(state, proof.failure())
        # Its pass as declared was the retry.
        state.count_failure(proof.failure())
        return self._after_pass(state, proof.passed)

    def _after_failure(self, state: OpenTest, failure: Result) -> Decision:
        if final := state.count_failure(failure):
            del self._open[state.test.id]
            return self._divided.take(state.test, final)
        assert state.failure
        decision = run_each_alone([state.test])
        decision.setbacks.append(amended(state.failure, failed_in=None))
        return decision

    def _after_pass(self, state: OpenTest, result: Result) -> Decision:
        if final := state.count_pass(result):
            return self.end(state.test, final)
        return run_each_alone([state.test], Purpose.RERUN)

    def _end_early(self, state: OpenTest, otherwise: Result | None) -> Decision:
        """Ends a test that will not run again with its failure, if that stands."""
        unconfirmed = state.proof.unconfirmed if state.proof else state.unconfirmed
        if state.proof and unconfirmed and unconfirmed.kind is Kind.AT_EXIT:
            decision = self._outbox.blame_program(state.test, unconfirmed.failure)
            decision += self.end(state.test, state.proof.passed)
            return decision
        if unconfirmed and unconfirmed.kind is Kind.AFTER_FAILURE and self._outbox.is_red:
            unconfirmed = None
        result = state.failure or (unconfirmed.failure if unconfirmed else otherwise)
        return self.end(state.test, result) if result else Decision()
