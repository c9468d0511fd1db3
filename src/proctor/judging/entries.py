"""The verdict of a test that had a process to itself: CTest's, unless that is wrongly green."""

from msgspec.structs import replace

from proctor.frameworks.registry import framework
from proctor.judging import ranks
from proctor.judging.verdicts import (
    PASSED,
    Verdict,
    ending,
    leaves_to_skip,
    no_such_case,
    refused,
    symptom,
)
from proctor.model.evidence import UNNAMED, CaseRun, Ending, Match, Outcome, Trace
from proctor.model.recipe import FrameworkUse
from proctor.model.results import amended_details
from proctor.model.test import GREEN, Status, Test
from proctor.support.names import some_lines

MAX_NAMED_FAILURES = 5
ON_PURPOSE = 'If it fails cases on purpose, give it the override verdict = "exit-code".'


def judge_entry(test: Test, outcome: Outcome) -> Verdict:
    """Returns the verdict on a test that had a process to itself."""
    if outcome.refusal is not None:
        return refused(outcome)
    verdict, trace, cases = _by_ctest_rules(test, outcome), outcome.trace, test.recipe.cases
    if outcome.ranks:
        assert trace, "the ranks have not been combined"
        objection = ranks.objection(test, outcome, verdict)
        verdict = objection or _by_cases(test, outcome, trace, verdict)
    elif trace is not None:
        verdict = _by_evidence(test, outcome, trace, verdict)
    if launcher := test.recipe.command.unseen_launcher:
        verdict = _unwatched(verdict, f"its ranks went unwatched behind {launcher}")
    elif cases and not outcome.watch:
        verdict = _unwatched(verdict, "its command or an override rules out watching its cases")
    if outcome.unusable and verdict.status is Status.PASSED:
        return Verdict(Status.FAILED, outcome.unusable)
    if trace and test.case is None and verdict.status in GREEN:
        return _with_skips(verdict, trace)
    return verdict


def blame_running(trace: Trace, outcome: Outcome, name_it: bool = False) -> Verdict:
    """Returns the verdict on the case in which a process ended."""
    verdict = ending(outcome)
    if name_it and trace.running != UNNAMED:
        verdict = verdict.continued(f" in {trace.running}")
    elif verdict.status is Status.FAILED:
        verdict = verdict.continued(" in the middle of the case")
    return verdict.with_lines(trace.running_message)


def _by_ctest_rules(test: Test, outcome: Outcome) -> Verdict:
    rules, matched = test.recipe.rules, outcome.matched
    if outcome.stop or outcome.code < 0:
        return ending(outcome)
    if outcome.code == rules.timeout_code:
        return symptom(Status.TIMEOUT, f"the process exited with code {outcome.code}, a timeout")
    if outcome.code == rules.finding_code:
        return symptom(Status.FAILED, "the memory checker found an error")
    if outcome.code == rules.skip_code:
        return Verdict(Status.SKIPPED, f"it exited with its skip code, {outcome.code}")
    if matched and (pattern := matched.get(Match.SKIPS) or matched.get(Match.SKIP_TAG)):
        return Verdict(Status.SKIPPED, f"its output matches the skip regex {pattern}")
    fault = _fault(test, outcome)
    if rules.will_fail != bool(fault):
        return fault or Verdict(Status.FAILED, "it succeeded, but is marked WILL_FAIL")
    if outcome.code:
        rule = "WILL_FAIL" if rules.will_fail else "its pass regex"
        details = amended_details(None, exit_code=outcome.code)
        return Verdict(
            Status.PASSED, f"it exited with code {outcome.code}, and passes by {rule}", details
        )
    return PASSED


def _fault(test: Test, outcome: Outcome) -> Verdict | None:
    passes = test.recipe.rules.pass_patterns
    if Match.FAILS in outcome.matched:
        pattern = outcome.matched[Match.FAILS]
        return symptom(Status.FAILED, f"its output matches the fail regex {pattern}")
    if passes and Match.PASSES not in outcome.matched:
        return symptom(Status.FAILED, f"its output matches no pass regex: {'; '.join(passes)}")
    return ending(outcome) if outcome.code and not passes else None


def _by_evidence(test: Test, outcome: Outcome, trace: Trace, verdict: Verdict) -> Verdict:
    """Returns CTest's verdict, explained or made stricter by what the cases did."""
    rules, was_ended = test.recipe.rules, outcome.stop or outcome.code < 0
    failures = _failures(test, trace)
    if trace.running and was_ended:
        return blame_running(trace, outcome, name_it=test.case is None).with_lines(*failures)
    if was_ended or rules.overrule_cases or verdict.status is Status.TIMEOUT:
        if verdict.status in GREEN:
            return _by_cases(test, outcome, trace, verdict)
        return verdict.continued(_lateness(test, trace)).with_lines(*failures)
    if trace.left_early and (failures or not leaves_to_skip(test, trace, outcome)):
        return _left_early(test, trace, outcome)
    if failures and not (
        trace.cases or trace.incomplete_because or outcome.code or _wants_cases(test)
    ):
        return _unwatched(verdict, "it has no case", ran_no_case=True)
    if failures:
        on_purpose = [] if outcome.code or test.case else [ON_PURPOSE]
        return Verdict(Status.FAILED, "\n".join(failures + on_purpose))
    if verdict.status is Status.FAILED and trace.running_message:
        return verdict.with_lines(trace.running_message)
    if verdict.status is Status.FAILED and trace.cases:
        return verdict.continued(_lateness(test, trace))
    return _by_cases(test, outcome, trace, verdict)


def _by_cases(test: Test, outcome: Outcome, trace: Trace, verdict: Verdict) -> Verdict:
    """Returns the verdict where no case is known to have failed, or a rule allows that."""
    cases, rules = test.recipe.cases, test.recipe.rules
    chose_to_skip = outcome.code == rules.skip_code or Match.SKIPS in outcome.matched
    if cases is None or not outcome.watch:
        return verdict
    if trace.passed and not (
        trace.cases or trace.incomplete_because or (outcome.code and verdict.status in GREEN)
    ):
        return _without_cases(test, cases, trace, verdict)
    if chose_to_skip or rules.overrule_cases or verdict.status not in GREEN:
        return verdict
    if outcome.code:
        # Only the mark of a skipped case has matched, which a failed run may print too.
        return ending(outcome)
    if not trace.started:
        return _never_started(test, cases, verdict)
    if trace.incomplete_because:
        return _unwatched(verdict, trace.incomplete_because)
    own = _own(test, cases, trace.cases)
    if not own:
        return no_such_case(test)
    if all(case.ending for case in own):
        return Verdict(
            Status.SKIPPED, own[0].message or ("" if test.case else "all its cases skipped")
        )
    if test.case and own[-1].properties:
        return replace(verdict, details=amended_details(None, properties=dict(own[-1].properties)))
    return verdict


def _own(test: Test, cases: FrameworkUse, ran: list[CaseRun]) -> list[CaseRun]:
    """Returns the runs of the test's cases, however its entry spells them."""
    if test.case is None:
        return ran
    used = framework(cases.framework)
    named = [case for case in ran if case.name in (test.case, UNNAMED)]
    return named or [c for c in ran if not test.is_split and used.comes_along(test.case, c.name)]


def _wants_cases(test: Test) -> bool:
    cases = test.recipe.cases
    return bool(test.case or (cases and (cases.selection or cases.must_run_cases)))


def _never_started(test: Test, cases: FrameworkUse, verdict: Verdict) -> Verdict:
    title = framework(cases.framework).title
    if test.recipe.is_opaque:
        return _unwatched(verdict, f"nothing of {title} showed through its script")
    if _wants_cases(test):
        return symptom(Status.FAILED, f"the process exited with code 0, but {title} ran no case")
    return _unwatched(verdict, f"it links {title}, and never started it", ran_no_case=True)


def _without_cases(test: Test, cases: FrameworkUse, trace: Trace, verdict: Verdict) -> Verdict:
    if trace.setup_message is not None and verdict.status in GREEN:
        return Verdict(Status.SKIPPED, trace.setup_message)
    if test.case and framework(cases.framework).disabled(test.recipe.command, [test.case]):
        return Verdict(Status.SKIPPED, "disabled") if verdict.status in GREEN else verdict
    if not _wants_cases(test):
        return _unwatched(verdict, "it has no case", ran_no_case=True)
    selects = (
        framework(cases.framework).selection_text(cases.selection) if cases.selection else None
    )
    absent = no_such_case(test, selects)
    return verdict if absent.status in GREEN and verdict.status not in GREEN else absent


def _unwatched(verdict: Verdict, why: str, **more: bool) -> Verdict:
    if verdict.status not in GREEN:
        return verdict
    return replace(verdict, details=amended_details(verdict.details, unwatched=why, **more))


def _with_skips(verdict: Verdict, trace: Trace) -> Verdict:
    said = dict.fromkeys(case.message for case in trace.cases if case.ending is Ending.SKIPPED)
    if not said:
        return verdict
    return replace(verdict, details=amended_details(verdict.details, skip_reasons=tuple(said)))


def _left_early(test: Test, trace: Trace, outcome: Outcome) -> Verdict:
    assert test.recipe.cases
    if trace.running:
        message = blame_running(trace, outcome, name_it=test.case is None).message
    else:
        title = framework(test.recipe.cases.framework).title
        message = f"{ending(outcome).message} before {title} had finished"
        message += f": {trace.incomplete_because}" if trace.incomplete_because else ""
        message = f"{message}\n{trace.running_message}".strip()
    return symptom(Status.FAILED, "\n".join([message, *_failures(test, trace)]))


def _lateness(test: Test, trace: Trace) -> str:
    cases = test.recipe.cases
    passed = trace.passed and trace.cases and not any(case.ending for case in trace.cases)
    return (
        f" after {framework(cases.framework).title} had passed it"
        if cases and passed and test.case
        else ""
    )


def _failures(test: Test, trace: Trace) -> list[str]:
    def described(case: CaseRun) -> str:
        return case.message if case.name in (test.case, UNNAMED) else f"{case.name}: {case.message}"

    faults = [f"suite {suite.name}: {suite.fault}" for suite in trace.suites if suite.fault]
    found = faults or [described(case) for case in trace.cases if case.ending >= Ending.FAILED]
    if not found and trace.passed is False:
        outside = {"set-up": trace.setup_message, "tear-down": trace.teardown_message}
        found = [f"global {place}: {said}" for place, said in outside.items() if said]
        where = (
            f"; {trace.incomplete_because}" if trace.incomplete_because else " outside its cases"
        )
        found = found or [f"it reported a failure{where}"]
    return [line or "it failed" for line in some_lines(found, MAX_NAMED_FAILURES)]
