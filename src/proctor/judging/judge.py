"""The judge: a batch and what its process did go in; verdicts and further batches come out."""

import os
from collections import defaultdict
from collections.abc import Hashable

from msgspec import Struct

from proctor.execution.jobs import MATCH_GROUPS, Outcome, Stop
from proctor.judging.attempts import Attempts, Next, Policy
from proctor.judging.budgets import Budgets
from proctor.judging.entries import Verdict
from proctor.judging.findings import Finding, Findings, Kind, read_batch, read_single
from proctor.judging.halving import Conclusion, Search, Unexplained
from proctor.model.results import Details, Result
from proctor.model.test import FAILURES, Status, Test
from proctor.scheduling.batches import Batch, Purpose, group_of


class Decision(Struct):
    results: list[Result] = []
    """Final verdicts."""
    setbacks: list[Result] = []
    """Failures of tests that will run again."""
    doubts: list[Result] = []
    """Failures, unless the case skips when it runs again."""
    batches: list[Batch] = []


class Judge:
    def __init__(self, policy: Policy) -> None:
        self.budgets = Budgets()
        self._policy = policy
        self._attempts = Attempts(policy)
        self._searches: dict[Hashable, Search] = defaultdict(Search)
        self._noted: set[str] = set()
        self._doubts: dict[str, Result] = {}
        self._blamed_binaries: set[str] = set()
        self._is_red = False
        self._decision = Decision()

    def may_forgive(self, test: Test) -> bool:
        return self._policy.may_forgive(test)

    def has_failed(self, test: Test) -> bool:
        return self._attempts.has_failed(test)

    def is_diagnosing(self, batch: Batch) -> bool:
        """The batch only reruns a failed case alone, to get its own log."""
        return self.has_failed(batch.tests[0]) and not self.may_forgive(batch.tests[0])

    def is_waiting_for(self, batch: Batch) -> bool:
        return batch.purpose is Purpose.HALVING or self.has_failed(batch.tests[0])

    def is_over_budget(self, batch: Batch) -> bool:
        return batch.purpose is Purpose.FIRST_RUN and self.budgets.left(batch.tests[0]) == 0

    def turn_away(self, test: Test, status: Status, message: str) -> Result:
        """The verdict of a test that cannot start. An earlier attempt's failure stands."""
        result = Result(test.id, test.name, test.suite, status, 0.0, 0, message, labels=test.labels)
        return self._attempts.withdraw(test) or result

    def judge(self, batch: Batch, outcome: Outcome) -> Decision:
        self._decision = Decision()
        tests = batch.tests
        findings = (
            read_batch(tests, outcome)
            if len(tests) > 1
            else read_single(tests[0], outcome, batch.purpose is Purpose.HALVING)
        )
        if tests[0].recipe.limit.budget and batch.purpose is Purpose.FIRST_RUN:
            self.budgets.charge(findings.cases)
        if outcome.stop is Stop.BUDGET:
            self.budgets.run_out(tests[0], findings.cases)
        if len(tests) > 1 and _skipped_by_rule(tests[0], outcome, findings):
            self._separate(findings, outcome)
        elif findings.unexplained:
            self._investigate(findings, findings.unexplained, outcome)
        else:
            self._settle(findings, outcome)
        if findings.unstarted:
            again = Purpose.RERUN if batch.purpose is Purpose.HALVING else batch.purpose
            self._decision.batches.append(Batch(findings.unstarted, again))
        if batch.purpose is Purpose.HALVING or findings.unexplained:
            search = self._searches[group_of(tests[0])]
            if batch.purpose is Purpose.HALVING:
                search.half_ended(findings.clean)
            self._conclude(search.advance())
        return self._decision

    def recall(self, test: Test, failure: Result) -> Decision:
        """Take up a failure that an interrupted run had seen and not settled."""
        self._decision = Decision()
        in_company = bool(failure.details and failure.details.failed_in is not None)
        self._follow(test, *self._attempts.fail(test, failure, in_company))
        return self._decision

    def recall_doubt(self, doubt: Result) -> None:
        self._doubts[doubt.id] = doubt

    def close(self) -> Decision:
        """The run ends: no failure that awaits another run may be lost."""
        self._decision = Decision()
        for search in self._searches.values():
            self._conclude(search.abandon())
        self._decision.results += self._attempts.open_failures()
        return self._decision

    def _settle(self, findings: Findings, outcome: Outcome) -> None:
        greens: list[Finding] = []
        requeued: dict[Status | None, list[Test]] = defaultdict(list)
        for finding in findings.cases:
            if finding.kind is Kind.GREEN:
                greens.append(finding)
            elif finding.kind in (Kind.BLAMED, Kind.SUSPECT, Kind.OVERDRAWN):
                self._fail(finding, outcome)
            else:
                self._put_off(finding, outcome, requeued)
        self._decision.batches += (Batch(tests, Purpose.RERUN) for tests in requeued.values())
        if findings.binary:
            test = findings.cases[0].test if findings.cases else findings.unstarted[0]
            self._blame_binary(test, _result(test, findings.binary, outcome.seconds, outcome))
        if greens:
            self._settle_greens(greens, findings, outcome)

    def _settle_greens(self, greens: list[Finding], findings: Findings, outcome: Outcome) -> None:
        """Rule 2: only a run that stays red may report a pass whose process was not clean."""
        stays_red = self._is_red or not self.may_forgive(greens[0].test)
        clean = findings.clean
        unplaced_match = MATCH_GROUPS.fails in outcome.matched and not findings.binary
        in_doubt = outcome.stop is Stop.NODE_LOST or unplaced_match or findings.inconclusive
        if not clean and outcome.stop is not Stop.CANCELLED and (in_doubt or not stays_red):
            self._decision.batches.append(Batch([one.test for one in greens], Purpose.RERUN))
            return
        results = [_result(one.test, one.verdict, one.seconds, outcome) for one in greens]
        if clean and self._attempts.all_are_first and not self._doubts:
            self._decision.results += results
            return
        again: list[Test] = []
        for finding, result in zip(greens, results, strict=True):
            result.provisional = not clean
            if self._succeed(finding.test, result) is Next.AGAIN:
                again.append(finding.test)
        if again:
            self._decision.batches.append(Batch(again, Purpose.RERUN))

    def _succeed(self, test: Test, result: Result) -> Next:
        doubt = self._doubts.pop(test.id, None)
        if doubt and result.status is Status.PASSED:
            # It did not pass before and does now, so that was no plain skip.
            doubt.message = doubt.message or "it did not pass"
            return self._follow(test, *self._attempts.fail(test, doubt, in_company=True))
        return self._follow(test, *self._attempts.succeed(test, result))

    def _fail(self, finding: Finding, outcome: Outcome) -> None:
        test = finding.test
        self._doubts.pop(test.id, None)
        result = _result(test, finding.verdict, finding.seconds, outcome)
        if finding.kind is Kind.OVERDRAWN:
            self._attempts.withdraw(test)
            self._follow(test, Next.DONE, result)
        else:
            self._follow(test, *self._attempts.fail(test, result, finding.kind is Kind.SUSPECT))

    def _follow(self, test: Test, step: Next, result: Result) -> Next:
        if step is Next.DONE:
            self._decision.results.append(result)
            # One that did not run may yet turn out to be gone from a stale list.
            self._is_red |= result.status in FAILURES - {Status.NOT_RUN}
        elif step is Next.ALONE:
            self._decision.batches.append(Batch([test], Purpose.RERUN))
            if result.status in FAILURES:
                self._decision.setbacks.append(result)
        return step

    def _put_off(
        self, finding: Finding, outcome: Outcome, requeued: dict[Status | None, list[Test]]
    ) -> None:
        """Rule 4: queued again together, once. Skips go apart, where no failure can poison them."""
        test = finding.test
        if finding.kind is Kind.DOUBTFUL:
            self._doubt(finding, outcome)
        if test.id in self._noted:
            self._decision.batches.append(Batch([test], Purpose.RERUN))
        else:
            self._noted.add(test.id)
            requeued[finding.verdict.status if finding.kind is Kind.NOTED else None].append(test)

    def _doubt(self, finding: Finding, outcome: Outcome) -> None:
        doubt = _result(finding.test, finding.verdict, finding.seconds, outcome)
        self._decision.doubts.append(doubt)
        self.recall_doubt(doubt)

    def _separate(self, findings: Findings, outcome: Outcome) -> None:
        """A skip code or regex applies to a whole process, so each case needs its own."""
        for finding in findings.cases:
            test = finding.test
            if finding.kind is not Kind.GREEN and finding.verdict.status in FAILURES:
                self._doubt(finding, outcome)
            self._decision.batches.append(Batch([test], Purpose.RERUN))
        findings.unexplained = None

    def _investigate(self, findings: Findings, fault: Verdict, outcome: Outcome) -> None:
        greens = [one for one in findings.cases if one.kind is Kind.GREEN]
        self._settle(Findings([c for c in findings.cases if c.kind is not Kind.GREEN], []), outcome)
        test = findings.cases[0].test
        failure = _result(test, fault, outcome.seconds, outcome)
        if not greens:
            self._blame_binary(test, failure)
            return
        passes = [_result(one.test, one.verdict, one.seconds, outcome) for one in greens]
        if len(greens) == 1:
            failure = _result(greens[0].test, fault, greens[0].seconds, outcome)
        self._searches[group_of(test)].add(
            Unexplained([one.test for one in greens], passes, failure)
        )

    def _conclude(self, conclusion: Conclusion) -> None:
        self._decision.batches += conclusion.halves
        if culprit := conclusion.culprit:
            self._follow(culprit.tests[0], *self._attempts.fail(culprit.tests[0], culprit.failure))
        if conclusion.binary:
            self._blame_binary(conclusion.binary.tests[0], conclusion.binary.failure)
        for suspect in conclusion.given_up:
            for result in suspect.passes:
                result.provisional = True
            self._decision.results += suspect.passes

    def _blame_binary(self, test: Test, failure: Result) -> None:
        binary = os.path.basename(test.recipe.gtest.binary) if test.recipe.gtest else test.suite
        failure.id, failure.name = f"{test.suite}::({binary})", binary
        failure.labels, failure.details = (), Details(synthetic=True)
        if failure.id not in self._blamed_binaries:
            self._blamed_binaries.add(failure.id)
            self._follow(test, Next.DONE, failure)


def _skipped_by_rule(test: Test, outcome: Outcome, findings: Findings) -> bool:
    if outcome.stop or outcome.refusal:
        return False
    if outcome.code == test.recipe.rules.skip_code or MATCH_GROUPS.skips in outcome.matched:
        return True
    return MATCH_GROUPS.skip_tag in outcome.matched and all(
        finding.verdict.status is Status.PASSED for finding in findings.cases
    )


def _result(test: Test, verdict: Verdict, seconds: float, outcome: Outcome) -> Result:
    status, message = verdict
    if status is Status.NOT_RUN:
        return Result(test.id, test.name, test.suite, status, 0.0, 0, message, outcome.log,
                      labels=test.labels)  # fmt: skip
    return Result(test.id, test.name, test.suite, status, seconds, 1, message, outcome.log,
                  outcome.number, None, test.labels)  # fmt: skip
