"""The verdict of a test that had a process to itself: CTest's, unless that is wrongly green."""

from typing import NamedTuple

from proctor.execution.jobs import MATCH_GROUPS, Outcome, Stop
from proctor.frameworks.gtest.trace import CaseRun, Ending, Trace
from proctor.model.test import Status, Test
from proctor.support.tools import describe_exit

UNKNOWN_CASE = (
    "the binary does not know this case; if it draws its cases at random, give every process "
    "the same seed (-- --seed N)"
)
MAX_NAMED_FAILURES = 5


class Verdict(NamedTuple):
    status: Status
    message: str = ""


PASSED = Verdict(Status.PASSED)


def judge_entry(test: Test, outcome: Outcome) -> Verdict:
    if outcome.refusal is not None:
        return Verdict(Status.NOT_RUN, outcome.refusal)
    verdict = _by_ctest_rules(test, outcome)
    gtest = test.recipe.gtest
    if test.recipe.mpi:
        from proctor.judging.ranks import refine

        return Verdict(*refine(*verdict, outcome.ranks, bool(gtest and gtest.recognised)))
    if gtest:
        return _by_evidence(test, outcome, verdict)
    return _by_junit_report(outcome, verdict) if test.recipe.rules.junit_report else verdict


def ending(outcome: Outcome) -> Verdict:
    """How a process ended, as the verdict of whatever takes the blame."""
    if outcome.stop is Stop.BUDGET:
        return Verdict(Status.TIMEOUT, "the time limit of the entry ran out")
    if outcome.stop is Stop.TIME_LIMIT:
        return Verdict(Status.TIMEOUT, f"it reached the time limit of {outcome.limit:g} s")
    status = Status.CRASHED if outcome.code < 0 else Status.FAILED
    return Verdict(status, f"the process {describe_exit(outcome.code)}")


def blame_running(trace: Trace, outcome: Outcome, name_it: bool = False) -> Verdict:
    status, message = ending(outcome)
    if name_it:
        message += f" in {trace.running}"
    elif status is Status.FAILED:
        message += " in the middle of the case"
    return Verdict(status, f"{message}\n{trace.running_message}".strip())


def _by_junit_report(outcome: Outcome, verdict: Verdict) -> Verdict:
    if outcome.junit is None:
        unproven = Verdict(Status.FAILED, "the process exited with code 0, but wrote no report")
        return unproven if verdict == PASSED else verdict
    cases, skipped = outcome.junit
    if not cases and verdict.status in (Status.PASSED, Status.FAILED):
        return Verdict(Status.NOT_RUN, "it collected no case; check its filter")
    all_skipped = verdict == PASSED and skipped == cases
    return Verdict(Status.SKIPPED, "all its cases skipped") if all_skipped else verdict


def _by_ctest_rules(test: Test, outcome: Outcome) -> Verdict:
    rules, matched = test.recipe.rules, outcome.matched
    if outcome.stop or outcome.code < 0:
        return ending(outcome)
    if outcome.code == rules.timeout_code:
        return Verdict(Status.TIMEOUT, f"the process exited with code {outcome.code}, a timeout")
    if outcome.code == rules.skip_code:
        return Verdict(Status.SKIPPED, f"it exited with its skip code, {outcome.code}")
    if pattern := matched.get(MATCH_GROUPS.skips) or matched.get(MATCH_GROUPS.skip_tag):
        return Verdict(Status.SKIPPED, f"its output matches the skip regex {pattern}")
    fault = _fault(test, outcome)
    if rules.will_fail:
        return PASSED if fault else Verdict(Status.FAILED, "it succeeded, but is marked WILL_FAIL")
    return Verdict(Status.FAILED, fault) if fault else PASSED


def _fault(test: Test, outcome: Outcome) -> str | None:
    passes = test.recipe.rules.pass_patterns
    if MATCH_GROUPS.fails in outcome.matched:
        return f"its output matches the fail regex {outcome.matched[MATCH_GROUPS.fails]}"
    if passes and MATCH_GROUPS.passes not in outcome.matched:
        return f"its output matches no pass regex: {'; '.join(passes)}"
    return ending(outcome).message if outcome.code and not passes else None


def _by_evidence(test: Test, outcome: Outcome, verdict: Verdict) -> Verdict:
    """Evidence explains CTest's verdict or makes it less green, never more."""
    rules, trace = test.recipe.rules, outcome.trace or Trace()
    if trace.passed and not trace.cases and not outcome.code and not outcome.stop:
        return _without_cases(test, trace, verdict)
    chose_to_skip = outcome.code == rules.skip_code or MATCH_GROUPS.skips in outcome.matched
    if verdict.status is Status.SKIPPED and chose_to_skip:
        return verdict
    if trace.running and (outcome.stop or outcome.code < 0):
        blamed = blame_running(trace, outcome, name_it=test.case is None)
        return Verdict(blamed.status, "\n".join([blamed.message, *_failures(test, trace)]))
    if outcome.stop or outcome.code < 0 or rules.will_fail or rules.pass_patterns:
        return _with_failures(test, trace, verdict)
    if outcome.left_early:
        return _left_early(test, trace, outcome)
    if outcome.code:
        # GoogleTest prints its SKIPPED tag in failed runs too.
        is_tag = verdict.status is Status.SKIPPED
        return _with_failures(test, trace, ending(outcome) if is_tag else verdict)
    return _after_clean_exit(test, outcome, verdict)


def _after_clean_exit(test: Test, outcome: Outcome, verdict: Verdict) -> Verdict:
    gtest, trace = test.recipe.gtest, outcome.trace
    if trace is None or not (test.case or (gtest and gtest.strict)):
        return verdict
    if failures := _failures(test, trace):
        return Verdict(Status.FAILED, "\n".join(failures))
    if not trace.passed:
        cause = "reported a failure outside its cases" if trace.started else "ran no case"
        return Verdict(Status.FAILED, f"the process exited with code 0, but GoogleTest {cause}")
    own = [case for case in trace.cases if test.case in (None, case.name)]
    if not own:
        return Verdict(Status.NOT_RUN, UNKNOWN_CASE)
    if verdict.status is not Status.FAILED and all(case.ending for case in own):
        return Verdict(Status.SKIPPED, own[0].message)
    return verdict


def _without_cases(test: Test, trace: Trace, verdict: Verdict) -> Verdict:
    if trace.setup_message is not None:
        return Verdict(Status.SKIPPED, trace.setup_message)
    if test.case and test.entry != test.id:
        return Verdict(Status.NOT_RUN, UNKNOWN_CASE)
    selects = test.case or (test.recipe.gtest.filter if test.recipe.gtest else None)
    what = "it has no enabled case" if selects is None else f"the filter {selects} matches no case"
    return verdict if verdict.status is Status.FAILED else Verdict(Status.NOT_RUN, what)


def _left_early(test: Test, trace: Trace, outcome: Outcome) -> Verdict:
    if trace.running:
        return blame_running(trace, outcome, name_it=test.case is None)
    message = f"{ending(outcome).message} before GoogleTest had finished"
    return Verdict(Status.FAILED, "\n".join([message, *_failures(test, trace)]))


def _with_failures(test: Test, trace: Trace, verdict: Verdict) -> Verdict:
    if verdict.status in (Status.PASSED, Status.SKIPPED):
        return verdict
    failures = _failures(test, trace)
    if verdict.status is Status.FAILED and failures and not test.recipe.rules.pass_patterns:
        return Verdict(verdict.status, "\n".join(failures))
    passed = trace.cases and all(case.ending is Ending.PASSED for case in trace.cases)
    late = " after GoogleTest had passed it" if passed and test.case and trace.passed else ""
    return Verdict(verdict.status, "\n".join([verdict.message + late, *failures]))


def _failures(test: Test, trace: Trace) -> list[str]:
    def described(case: CaseRun) -> str:
        return case.message if case.name == test.case else f"{case.name}: {case.message}"

    faults = [f"suite {suite.name}: {suite.fault}" for suite in trace.suites if suite.fault]
    found = faults or [described(case) for case in trace.cases if case.ending >= Ending.FAILED]
    if not found and trace.passed is False:
        outside = {"set-up": trace.setup_message, "tear-down": trace.teardown_message}
        found = [f"global {place}: {said}" for place, said in outside.items() if said]
    if len(found) > MAX_NAMED_FAILURES:
        found[MAX_NAMED_FAILURES:] = [f"and {len(found) - MAX_NAMED_FAILURES} more"]
    return [line or "it failed" for line in found]
