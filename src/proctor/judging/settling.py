"""What follows from the findings of one process: verdicts, rechecks and reruns."""

from collections import defaultdict

from msgspec.structs import replace

from proctor.frameworks.registry import framework
from proctor.judging import overruns
from proctor.judging.decision import Decision, run_each_alone, run_together
from proctor.judging.exit_faults import ExitFaults
from proctor.judging.findings import Finding, Findings, Kind
from proctor.judging.halving import FailedAtExit, Passes
from proctor.judging.outbox import Outbox
from proctor.judging.proofs import UnconfirmedFailure
from proctor.judging.referee import Referee
from proctor.judging.verdicts import PASSED, leaves_to_skip, passes_of, result_of
from proctor.judging.watching import WatchChoice, lacked_memory
from proctor.model.evidence import Match, Outcome, Stop
from proctor.model.policy import Departure, Sharing
from proctor.model.results import amended
from proctor.model.test import FAILURES, Status, Test
from proctor.model.work import Batch, Purpose
from proctor.time_limits.budgets import Budgets

SUSPICIONS_FOR_A_PROCESS = 5


class Settler:
    def __init__(
        self,
        outbox: Outbox,
        referee: Referee,
        watching: WatchChoice,
        budgets: Budgets,
        needs_profiles: bool,
    ) -> None:
        """A process that dies writes no coverage, so with `needs_profiles` its passes run again."""
        self._outbox = outbox
        self._referee = referee
        self._watching = watching
        self._budgets = budgets
        self._needs_profiles = needs_profiles
        self._exit_faults = ExitFaults(outbox, referee, watching)
        self._provisional: list[Passes] = []
        """Passes of processes that were not clean. They stand only in a run that stays red."""

    def settle(self, batch: Batch, findings: Findings, outcome: Outcome) -> Decision:
        """Returns what follows from the findings of a process that was no trial."""
        first, is_half = batch.first, batch.purpose is Purpose.HALVING
        if is_half and first.sharing is Sharing.AS_DECLARED and findings.not_green():
            return self._exit_faults.drop_half(batch)
        overruns.separate_near_limit(batch, findings, outcome)
        overruns.charge(self._budgets, batch, findings.cases, outcome)
        _adapt_to_entries(batch, findings)
        if lacked_memory(outcome) and not (outcome.cases_run or batch.is_alone):
            # It found no room to start. One test stands for that, since each costs five trials.
            findings.unstarted += (one.test for one in findings.cases[1:])
            del findings.cases[1:]
        if len(batch.tests) > 1 and _is_skipped_by_rule(first, outcome, findings):
            decision = self._separate(batch, findings, outcome)
        else:
            decision = self._settle_failures(batch, findings, outcome)
            decision += self._settle_passes(batch, findings, outcome)
        if findings.unstarted:
            purpose = Purpose.RERUN if is_half else batch.purpose
            # The cases that a closer look did not reach have given no cause for one.
            watch = None if batch.first_look else batch.watch
            rest = Batch(findings.unstarted, purpose, batch.replay, watch)
            decision.batches.append(rest)
        if findings.separate:
            decision += run_each_alone(findings.separate)
        decision += self._exit_faults.advance(batch, findings)
        return decision

    def release(self) -> Decision:
        """Returns what was waiting to know whether the run is red."""
        decision = Decision()
        if not (self._provisional or self._referee.has_recovered_tests):
            return decision
        if self._outbox.is_red or not self._referee.may_turn_red:
            decision += self._referee.release_recovered()
            provisional, self._provisional = self._provisional, []
            for passes in provisional:
                # An entry must get the verdict that CTest gives it, also in a red run.
                if self._outbox.is_red and passes.tests[0].is_split:
                    decision += self._referee.succeed_provisionally(passes.tests, passes.results)
                else:
                    decision += run_together(passes.tests)
        return decision

    def close(self) -> Decision:
        """Returns the verdicts that are due as the run ends, so that no failure is lost."""
        decision = self._exit_faults.close()
        decision += self._referee.close()
        decision += self._outbox.close()
        # An earlier failure of a test has just become its verdict.
        ended = {test.id for test in decision.ended}
        for passes in self._provisional:
            tests = [test for test in passes.tests if test.id not in ended]
            results = [result for result in passes.results if result.id not in ended]
            decision += self._referee.succeed_provisionally(tests, results)
        return decision

    def _separate(self, batch: Batch, findings: Findings, outcome: Outcome) -> Decision:
        """Gives each case its own process, since a skip code or regex applies to a whole one."""
        decision, trace = Decision(), outcome.trace
        for finding in findings.cases:
            test = finding.test
            has_left = trace and trace.running == test.case and leaves_to_skip(test, trace, outcome)
            if finding.verdict.status in FAILURES and not has_left:
                unconfirmed = self._unconfirmed(batch, finding, outcome)
                kind = Kind.UNCLEAR if unconfirmed.kind is Kind.FAILED else unconfirmed.kind
                decision += self._referee.note(replace(unconfirmed, kind=kind))
            findings.separate.append(test)
        findings.at_exit = None
        return decision

    def _settle_failures(self, batch: Batch, findings: Findings, outcome: Outcome) -> Decision:
        """Lets each failure stand, or has its test run again as declared."""
        decision = Decision()
        if findings.is_clean and batch.is_alone and findings.cases[0].kind is Kind.GREEN:
            return decision
        requeued: dict[Status | None, list[Test]] = defaultdict(list)
        failures = findings.not_green()
        for finding in failures:
            departure = self._watching.departure_of(batch, outcome, finding)
            if _is_final(batch, finding, outcome, departure):
                decision += self._settle_final(batch, finding, outcome)
                continue
            test, has_failed = finding.test, finding.verdict.status in FAILURES
            if has_failed:
                decision += self._referee.note(self._unconfirmed(batch, finding, outcome))
            if finding.kind is not Kind.FAILED and self._referee.may_requeue(test):
                # Skips go apart, where no failure can spoil their process.
                is_late = finding.kind is Kind.AFTER_FAILURE
                requeued[finding.verdict.status if is_late else None].append(test)
            else:
                decision += run_each_alone([test], Purpose.RECHECK if has_failed else Purpose.RERUN)
        for tests in requeued.values():
            decision += run_together(tests)
        if not lacked_memory(outcome):
            decision.suspicions += _suspicions(failures, outcome)
        decision += self._settle_process(batch, findings, outcome)
        return decision

    def _settle_process(self, batch: Batch, findings: Findings, outcome: Outcome) -> Decision:
        """Blames the program for a failure that is no case's, or notes it until its cases tell."""
        first, departure = batch.first, self._watching.departure_of(batch, outcome)
        if findings.inconclusive:
            unclear = (one.test for one in findings.cases if one.kind is Kind.UNCLEAR)
            cases = (test.case or "" for test in (batch.tests if findings.separate else unclear))
            failure = result_of(first, findings.inconclusive, outcome.seconds, outcome)
            self._outbox.blame_unless_explained(first, cases, failure)
        fault = findings.of_program
        if findings.at_exit and not findings.separate:
            # Without a pass, there is nothing to halve.
            fault = None if findings.green() else findings.at_exit
        if not fault or _may_be_our_start(batch, outcome, departure):
            return Decision()
        failure = result_of(first, fault, outcome.seconds, replace(outcome, case_logs={}))
        return self._outbox.blame_program(first, failure)

    def _settle_final(self, batch: Batch, finding: Finding, outcome: Outcome) -> Decision:
        test = finding.test
        result = result_of(test, finding.verdict, finding.seconds, outcome)
        if finding.kind is Kind.EXPECTED:
            message = f"expected to fail ({test.policy.reason}): {result.message}"
            result = replace(result, status=Status.SKIPPED, message=message, message_kind=None)
            return self._referee.end(test, amended(result, expected=test.policy.reason))
        if finding.kind is Kind.OVERDRAWN:
            return self._referee.end(test, result)
        if result.status is Status.SKIPPED:
            return self._referee.succeed([test], [result])
        return self._referee.fail(test, result, batch.purpose is Purpose.RECHECK)

    def _unconfirmed(self, batch: Batch, finding: Finding, outcome: Outcome) -> UnconfirmedFailure:
        failure = result_of(finding.test, finding.verdict, finding.seconds, outcome)
        return UnconfirmedFailure(
            test=finding.test,
            kind=finding.kind,
            failure=amended(failure, failed_in=outcome.number),
            departure=self._watching.departure_of(batch, outcome, finding),
            batch=batch,
            outcome=outcome,
            position=finding.position,
        )

    def _settle_passes(self, batch: Batch, findings: Findings, outcome: Outcome) -> Decision:
        """Issues the passes of a clean process, and holds back or repeats those of any other."""
        greens = findings.green()
        if not greens:
            return Decision()
        tests = [one.test for one in greens]
        results = passes_of(tests, [one.seconds for one in greens], outcome)
        for place, one in enumerate(greens):
            if one.verdict is not PASSED:  # A skip, or a pass with details.
                results[place] = result_of(one.test, one.verdict, one.seconds, outcome)
        passes = Passes(tests, results)
        if findings.at_exit:
            seconds = greens[0].seconds if len(greens) == 1 else outcome.seconds
            failure = result_of(greens[0].test, findings.at_exit, seconds, outcome)
            self._exit_faults.add(FailedAtExit(batch, outcome, passes, failure))
        elif findings.is_clean and batch.purpose is Purpose.HALVING:
            self._exit_faults.hold(batch, passes)
        elif findings.is_clean:
            was_recheck = batch.purpose is Purpose.RECHECK and batch.is_alone
            return self._referee.succeed(passes.tests, results, was_recheck)
        elif outcome.stop is Stop.CANCELLED or _is_spoilt_by_unselected(batch, findings, outcome):
            return self._referee.succeed_provisionally(passes.tests, results)
        elif self._must_run_again(batch, findings, outcome, len(greens)):
            return run_together(passes.tests)
        else:
            self._provisional.append(passes)
        return Decision()

    def _must_run_again(
        self, batch: Batch, findings: Findings, outcome: Outcome, passes: int
    ) -> bool:
        """Whether the passes of a process that was not clean do not even stand in a red run."""
        has_died = outcome.trace is not None and outcome.trace.passed is None
        lacks_profile = self._needs_profiles and passes < len(batch.tests) and has_died
        has_unplaced_match = Match.FAILS in outcome.matched and not findings.of_program
        is_lost = outcome.stop is Stop.NODE_LOST
        return bool(is_lost or has_unplaced_match or findings.inconclusive or lacks_profile)


def _is_final(
    batch: Batch, finding: Finding, outcome: Outcome, departure: Departure | None
) -> bool:
    """Whether a finding that is not green needs no run as declared to confirm it."""
    if finding.kind in (Kind.EXPECTED, Kind.OVERDRAWN) or finding.verdict.status is Status.NOT_RUN:
        return True
    if finding.kind is not Kind.FAILED:
        # Some cases cannot be selected alone, and this is as alone as they get.
        return batch.is_alone and not departure and outcome.stop is not Stop.NODE_LOST
    if departure is None:
        return batch.is_as_declared or not finding.position
    has_begun = outcome.trace is not None and (outcome.cases_run or outcome.trace.running)
    return not (has_begun or _may_be_our_start(batch, outcome, departure))


def _may_be_our_start(batch: Batch, outcome: Outcome, departure: Departure | None) -> bool:
    """Whether a process ran no case, and the way in which we started it may be the cause."""
    is_shared = departure in (Departure.BATCH, Departure.SHARED_GPU)
    changes_start = batch.starts_early or outcome.was_observed or is_shared
    return changes_start and not outcome.cases_run


def _adapt_to_entries(batch: Batch, findings: Findings) -> None:
    """Changes the findings of a batch where its entries would fare otherwise on their own."""
    first = batch.first
    if batch.is_alone or first.is_split or first.sharing is not Sharing.BETWEEN_ENTRIES:
        return
    if findings.of_program and findings.cases and findings.cases[0].kind is Kind.GREEN:
        findings.at_exit, findings.of_program = findings.of_program, None
    assert first.recipe.cases
    code = framework(first.recipe.cases.framework).code_when_all_skip
    if code and code != first.recipe.rules.skip_code:
        skips = [one for one in findings.cases if one.verdict.status is Status.SKIPPED]
        findings.separate += (one.test for one in skips)
        findings.cases = [one for one in findings.cases if one.verdict.status is not Status.SKIPPED]


def _suspicions(failures: list[Finding], outcome: Outcome) -> list[tuple[Test, tuple[str, ...]]]:
    """Returns the first cases that failed after others, with those others, for `bisect`."""
    found = []
    suspects = (one for one in failures if one.kind in (Kind.FAILED, Kind.UNCLEAR) and one.position)
    for finding, _ in zip(suspects, range(SUSPICIONS_FOR_A_PROCESS), strict=False):
        names = dict.fromkeys(case.name for case in outcome.cases_run[: finding.position])
        names.pop(finding.test.case or "", None)
        if names:
            found.append((finding.test, tuple(names)))
    return found


def _is_spoilt_by_unselected(batch: Batch, findings: Findings, outcome: Outcome) -> bool:
    """Whether only cases that cannot be kept out of the process have failed in it."""
    if not (findings.unselected and batch.first.is_split) or outcome.stop or findings.unstarted:
        return False
    return all(finding.kind is Kind.GREEN for finding in findings.cases)


def _is_skipped_by_rule(test: Test, outcome: Outcome, findings: Findings) -> bool:
    if outcome.stop or outcome.refusal:
        return False
    if outcome.code == test.recipe.rules.skip_code or Match.SKIPS in outcome.matched:
        return True
    return Match.SKIP_TAG in outcome.matched and all(
        finding.verdict.status is Status.PASSED for finding in findings.cases
    )
