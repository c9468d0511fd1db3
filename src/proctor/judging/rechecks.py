"""Following each attempt to its end: retries, rechecks, and proofs of a failure's cause."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from proctor.judging.attempts import Attempts, Next
from proctor.judging.findings import Kind
from proctor.judging.ledger import Ledger
from proctor.judging.order import Doubt, Proof
from proctor.judging.strangers import Strangers
from proctor.model.evidence import Ending, Rank
from proctor.model.results import Result, amended
from proctor.model.test import FAILURES, GREEN, Status, Test
from proctor.model.work import Batch, Purpose

if TYPE_CHECKING:
    from proctor.judging.interference import Interference

FRUITLESS_RECHECKS = 10
NO_RECHECK = (
    f"It failed after other cases in its process, and was not run again alone: the last "
    f"{FRUITLESS_RECHECKS} such cases failed alone too."
)


class Rechecks:
    def __init__(self, ledger: Ledger, strangers: Strangers) -> None:
        self.attempts = Attempts()
        self.doubts: dict[str, Doubt] = {}
        self.proofs: dict[str, Proof | Interference] = {}
        self._ledger = ledger
        self._strangers = strangers
        self._recovered: list[Proof] = []
        """Victims that have passed since. Only a run that stays red explains their failures."""
        self._suspects: set[str] = set()
        self._fruitless = 0
        self._died_anyway: set[str] = set()

    @property
    def may_turn_red(self) -> bool:
        return bool(self._suspects or self.proofs or self.attempts.open_failures)

    @property
    def are_fruitless(self) -> bool:
        return self._fruitless >= FRUITLESS_RECHECKS

    def has_failed(self, test: Test) -> bool:
        return test.id in self.attempts.open_failures or test.id in self._suspects

    def doubt(self, doubt: Doubt) -> None:
        """The first doubt stays, unless this one is firmer."""
        test, failure = doubt.test, doubt.failure
        if doubt.kind is Kind.SUSPECT:
            self._suspects.add(test.id)
            self._ledger.decision.setbacks.append(failure)
            is_mixed = not test.is_split or (doubt.company and doubt.siblings != doubt.earlier)
            is_ours = is_mixed or doubt.may_be_broken
            self._ledger.is_red |= not (is_ours or self.attempts.may_retry(test, failure.status))
            self.doubts[test.id] = doubt
        self.doubts.setdefault(test.id, doubt)

    def fail(self, test: Test, failure: Result, was_recheck: bool = False) -> None:
        doubt = self._forget(test)
        self._fruitless += was_recheck
        if doubt and failure.status is Status.NOT_RUN:
            failure = doubt.failure
        elif (
            doubt
            and doubt.kind is Kind.SUSPECT
            and self.attempts.may_retry(test, doubt.failure.status)
        ):
            # Where retries are allowed, the recheck was one.
            self.attempts.fail(test, doubt.failure)
        self._follow(test, *self.attempts.fail(test, failure))

    def question_watch(self, test: Test, failure: Result, was_recheck: bool) -> None:
        """As `fail`, unless our way of watching turns out to be the cause."""
        from proctor.judging.interference import Interference

        doubt = self.doubts.get(test.id)
        is_fruitless = test.id in self._died_anyway or len(self._died_anyway) >= FRUITLESS_RECHECKS
        if is_fruitless or (doubt and not doubt.may_be_broken):
            self.fail(test, failure, was_recheck)
        else:
            self._ledger.decision.doubts.append(failure)
            self._pursue(Interference(Doubt(test, Kind.BLAMED, failure)))

    def succeed(self, test: Test, result: Result, was_recheck: bool = False) -> Next:
        doubt = self._forget(test)
        self._fruitless *= not was_recheck
        if doubt is None or (result.status is Status.SKIPPED and doubt.kind is not Kind.SUSPECT):
            return self._follow(test, *self.attempts.succeed(test, result))
        if result.status is Status.SKIPPED:
            return self._follow(test, *self.attempts.fail(test, doubt.failure))
        proof = Proof(doubt, result, was_recheck)
        if doubt.kind is Kind.VICTIM:
            self._recovered.append(proof)
        else:
            self._pursue(proof)
        return Next.ALONE

    def excuse_skips(self, tests: list[Test], ranks: list[Rank]) -> None:
        """A case that skips on some ranks passes, though it was unclear on them before."""
        runs = (case for rank in ranks for case in rank.trace.cases) if self.doubts else ()
        skipped = {case.name for case in runs if case.ending is Ending.SKIPPED}
        for test in tests if skipped else ():
            doubt = self.doubts.get(test.id)
            if doubt and doubt.kind is not Kind.SUSPECT and test.case in skipped:
                del self.doubts[test.id]

    def end(self, test: Test, result: Result) -> None:
        """No retry applies."""
        self.withdraw(test)
        self._follow(test, Next.DONE, result)

    def withdraw(self, test: Test) -> Result | None:
        """It will not run again. Returns its failure, if it has one."""
        proof, doubt = self.proofs.pop(test.id, None), self._forget(test)
        doubt = proof.doubt if proof else doubt
        failure = self.attempts.withdraw(test)
        is_explained = doubt is None or (doubt.kind is Kind.VICTIM and self._ledger.is_red)
        return failure or (None if is_explained or doubt is None else doubt.failure)

    def let_stand(self, test: Test) -> None:
        doubt = self._forget(test)
        assert doubt
        failure = replace(doubt.failure, message=f"{doubt.failure.message}\n{NO_RECHECK}".strip())
        self._follow(test, *self.attempts.fail(test, failure))

    def add_trial(self, test: Test, trial: Result) -> None:
        self.proofs[test.id].add(trial)
        self._pursue(self.proofs.pop(test.id))

    def release_victims(self) -> None:
        """Call once it is known whether the run is red."""
        recovered, self._recovered = self._recovered, []
        for proof in recovered:
            if self._ledger.is_red:
                self._again_if_asked(proof.doubt.test, proof.passed)
            else:
                self._pursue(proof)

    def close(self) -> None:
        """No failure that awaits another run may be lost."""
        proofs = [proof.doubt.test for proof in self.proofs.values()]
        suspects = [self.doubts[key].test for key in sorted(self._suspects)]
        for test in [*self.attempts.open_failures.values(), *proofs, *suspects]:
            if failure := self.withdraw(test):
                self._follow(test, Next.DONE, failure)
        for proof in self._recovered:
            result = proof.passed if self._ledger.is_red else proof.doubt.failure
            self._follow(proof.doubt.test, Next.DONE, result)

    def _pursue(self, proof: Proof | Interference) -> None:
        test = proof.doubt.test
        if not proof.is_over:
            self.proofs[test.id] = proof
            self._ledger.decision.batches.append(proof.next_trial())
        elif isinstance(proof, Proof):
            self._conclude(proof)
        elif proof.passed:
            self._forget(test)
            self._strangers.account_for(test)
            self._again_if_asked(test, proof.passed)
        else:
            self._died_anyway.add(test.id)
            self.fail(test, proof.doubt.failure, test.id in self._suspects)

    def _conclude(self, proof: Proof) -> None:
        test = proof.doubt.test
        if earlier := proof.doubt.earlier:
            self._ledger.decision.suspicions.append((test, earlier))
        if proof.acquits:
            self._strangers.account_for(test)
            self._again_if_asked(
                replace(test, policy=replace(test.policy, isolate=True)), proof.warning()
            )
            return
        step, failure = self.attempts.fail(test, proof.failure())
        if step is Next.DONE or proof.passed.provisional:
            self._follow(test, step, failure)
        else:
            self._again_if_asked(test, proof.passed)

    def _again_if_asked(self, test: Test, passed: Result) -> None:
        if self._follow(test, *self.attempts.succeed(test, passed)) is Next.AGAIN:
            self._ledger.decision.batches.append(Batch([test], Purpose.RERUN))

    def _forget(self, test: Test) -> Doubt | None:
        self._suspects.discard(test.id)
        return self.doubts.pop(test.id, None)

    def _follow(self, test: Test, step: Next, result: Result) -> Next:
        if step is Next.DONE:
            if result.status not in GREEN or (result.details and result.details.expected):
                self._strangers.account_for(test)
            self._ledger.issue(test, result)
        elif step is Next.ALONE:
            self._ledger.decision.batches.append(Batch([test], Purpose.RERUN))
            if result.status in FAILURES:
                self._ledger.decision.setbacks.append(amended(result, failed_in=None))
        return step
