"""Reading what one process showed of each of its tests. `settling` decides what follows."""

from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from proctor.frameworks.base import Framework
from proctor.frameworks.registry import framework
from proctor.judging.entries import blame_running, judge_entry
from proctor.judging.verdicts import PASSED, Verdict, ending, no_such_case, refused, symptom
from proctor.model.evidence import INTERRUPTIONS, UNNAMED, CaseRun, Ending, Match, Outcome, Trace
from proctor.model.policy import Expect
from proctor.model.results import Details
from proctor.model.test import GREEN, Status, Test
from proctor.model.work import Batch, Purpose


class Kind(Enum):
    GREEN = auto()
    """It passed or skipped. That is final only if the process was clean."""
    FAILED = auto()
    """It failed, and no earlier failure in its process can be the cause."""
    EXPECTED = auto()
    """The case itself failed, as an override says that it does."""
    OVERDRAWN = auto()
    """It used up its entry's time limit, which no retry of this one case can mend."""
    AFTER_FAILURE = auto()
    """It failed or skipped in a process that an earlier failure may have spoilt."""
    UNCLEAR = auto()
    """It skipped or failed: the process died before it said which."""
    AT_EXIT = auto()
    """It stands for a process that failed after its cases, none of which does so alone."""


class Finding(Struct, gc=False):
    test: Test
    kind: Kind
    verdict: Verdict
    seconds: float = 0.0
    position: int = 0
    """How many cases of its process may have had an effect on it."""


class Findings(Struct):
    cases: list[Finding]
    unstarted: list[Test] = []
    separate: list[Test] = []
    """Tests of which only a process of their own can tell what they do."""
    unselected: dict[str, Verdict] = {}
    """Cases that ran and are no tests of the batch."""
    is_clean: bool = False
    """The process ended in order, and nothing in it failed."""
    inconclusive: Verdict | None = None
    """How the process failed, if only its unclear or separate tests could explain that."""
    at_exit: Verdict | None = None
    """How the process failed, if all its cases passed or skipped."""
    of_program: Verdict | None = None
    """A failure that no case or suite can be blamed for."""

    def green(self) -> list[Finding]:
        green = Kind.GREEN  # Looking up an enum's member for each case is slow.
        return [one for one in self.cases if one.kind is green]

    def not_green(self) -> list[Finding]:
        green = Kind.GREEN
        return [one for one in self.cases if one.kind is not green]


def read(batch: Batch, outcome: Outcome, stops_at_failure: bool = False) -> Findings:
    """Returns what the process showed. Its ranks have been combined into one trace.

    With `stops_at_failure`, the framework reports the cases after a failure as skipped.
    """
    test, trace = batch.first, outcome.trace or Trace()
    reader = _Reader(batch, outcome, stops_at_failure)
    if not batch.is_alone or (test.is_split and cases_decide(test) and _has_company(test, trace)):
        return reader.read()
    if outcome.stop in INTERRUPTIONS:
        # A case that was seen to fail has failed; anything else starts again.
        seen = reader.read().cases if cases_decide(test) else []
        seen = [finding for finding in seen if finding.kind is not Kind.GREEN]
        return Findings(seen, [] if seen else [test])
    return _read_single(test, trace, outcome, batch.purpose is Purpose.HALVING)


def cases_decide(test: Test) -> bool:
    """Whether the test is one case, and no rule can turn that case's failure into a pass."""
    return test.case is not None and not test.recipe.rules.overrule_cases


def _has_company(test: Test, trace: Trace) -> bool:
    """Whether the test's case ran, and so did another."""
    names = {case.name for case in trace.cases} | {trace.running}
    return test.case in names and bool(names - {test.case, UNNAMED, None})


def _read_single(test: Test, trace: Trace, outcome: Outcome, is_half: bool) -> Findings:
    verdict = judge_entry(test, outcome)
    own = [case for case in trace.cases if case.name == test.case]
    seconds = outcome.seconds
    if test.case and not outcome.ranks:
        if trace.running:
            seconds = outcome.last_step_seconds
        elif own:
            seconds = sum(case.seconds for case in own)
    others = (case.name for case in trace.cases if case.name not in (test.case, UNNAMED))
    unselected = dict.fromkeys(others, PASSED) if test.is_split else {}
    if verdict.status in GREEN:
        found = Finding(test, Kind.GREEN, verdict, seconds)
        return Findings([found], unselected=unselected, is_clean=True)
    if is_half and trace.cases and not any(case.ending for case in trace.cases):
        return Findings([Finding(test, Kind.GREEN, PASSED, seconds)], at_exit=verdict)
    if own and own[-1].properties:
        verdict = replace(verdict, details=Details(properties=dict(own[-1].properties)))
    if not (_is_expected(test, verdict) and _is_own_failure(test, trace, outcome)):
        return Findings([Finding(test, Kind.FAILED, verdict, seconds)], unselected=unselected)
    further = _fault_after_failure(trace, outcome) if test.case else None
    return Findings([Finding(test, Kind.EXPECTED, verdict, seconds)], of_program=further)


def _is_own_failure(test: Test, trace: Trace, outcome: Outcome) -> bool:
    """Whether the test itself failed, and not its program or a suite's set-up."""
    if any(suite.fault for suite in trace.suites):
        return False
    if test.case is None:
        return trace.started or test.recipe.is_opaque or not outcome.watch
    failed = (case.name for case in trace.cases if case.ending >= Ending.FAILED)
    return bool(trace.running) or not {test.case, UNNAMED}.isdisjoint(failed)


class _Reader:
    """Reads a process that ran several cases."""

    def __init__(self, batch: Batch, outcome: Outcome, stops_at_failure: bool) -> None:
        self._batch = batch
        self._outcome = outcome
        self._trace = outcome.trace or Trace()
        self._stops_at_failure = stops_at_failure
        self._tests = {test.case or "": test for test in batch.tests}
        self._found: dict[str, Finding] = {}
        self._unselected: dict[str, Verdict] = {}
        self._of_program: Verdict | None = None
        self._has_failure = False
        self._position = 0

    def read(self) -> Findings:
        trace, outcome = self._trace, self._outcome
        if outcome.refusal is not None:
            return _all_failed(self._batch.tests, refused(outcome))
        is_interrupted = outcome.stop in INTERRUPTIONS
        if not is_interrupted and (verdict := _failure_to_start(trace, outcome)):
            return _all_failed(self._batch.tests, verdict, of_program=verdict)
        self._read_cases()
        if is_interrupted:
            return self._findings()
        is_incomplete = bool(self._unstarted())
        if trace.incomplete_because and (trace.passed is None or is_incomplete):
            return self._findings_without_events()
        is_inside = trace.running or trace.open_suite is not None
        if trace.passed is None and (is_inside or is_incomplete):
            return self._findings_after_death()
        return self._findings_after_last_case()

    @property
    def _framework(self) -> Framework:
        assert self._batch.first.recipe.cases
        return framework(self._batch.first.recipe.cases.framework)

    def _findings(self) -> Findings:
        cases, unstarted = list(self._found.values()), self._unstarted()
        return Findings(cases, unstarted, unselected=self._unselected, of_program=self._of_program)

    def _unstarted(self) -> list[Test]:
        if len(self._found) == len(self._tests):
            return []
        return [test for case, test in self._tests.items() if case not in self._found]

    def _findings_without_events(self) -> Findings:
        """Returns the findings where nothing tells how far the process got."""
        trace, outcome, findings = self._trace, self._outcome, self._findings()
        findings.cases = findings.not_green()
        seen = {finding.test.id for finding in findings.cases}
        rest = [test for test in self._batch.tests if test.id not in seen]
        verdict = ending(outcome).continued(f", and {trace.incomplete_because}")
        has_failed = _fault_of_process(trace, outcome) is not None
        findings.unstarted = []
        if len(self._tests) > 1:
            findings.separate = rest
            findings.inconclusive = verdict if has_failed and not outcome.stop else None
        elif has_failed:
            findings.cases += (Finding(test, Kind.FAILED, verdict) for test in rest)
        else:
            passed = Verdict(Status.PASSED, "", Details(unwatched=trace.incomplete_because))
            findings.cases += (Finding(test, Kind.GREEN, passed) for test in rest)
            findings.is_clean = True
        return findings

    def _findings_after_death(self) -> Findings:
        """Blames the running case, else the cases of the open suite, else the program."""
        trace, outcome = self._trace, self._outcome
        if trace.running:
            self._fail(trace.running, blame_running(trace, outcome), outcome.last_step_seconds)
        elif trace.open_suite is not None:
            suite_of = self._framework.suite_of
            members = [case for case in self._tests if suite_of(case) == trace.open_suite]
            where = f" in the set-up or tear-down of suite {trace.open_suite}"
            self._blame_suite(members, ending(outcome).continued(where))
        else:
            self._blame_program(ending(outcome).continued(" outside any suite"))
        return self._findings() if self._found else self._findings_if_stuck()

    def _findings_if_stuck(self) -> Findings:
        """Returns the findings where the process died before any test, as another would."""
        tests, running = self._batch.tests, self._trace.running
        may_be_innocent = len(tests) > 1 and running and self._framework.runs_dependencies
        if may_be_innocent or (self._batch.is_mixed and not tests[0].is_split):
            return Findings([], separate=tests)
        where = f" in {running}" if running else ""
        message = f"{ending(self._outcome).message}{where} before it reached this case"
        comes_along = self._framework.comes_along
        stuck = [t for t in tests if running and comes_along(t.case or "", running)] or tests
        findings = _all_failed(stuck, Verdict(Status.NOT_RUN, message), self._of_program)
        stuck_ids = {test.id for test in stuck}
        findings.unstarted = [test for test in tests if test.id not in stuck_ids]
        return findings

    def _findings_after_last_case(self) -> Findings:
        trace, outcome, findings = self._trace, self._outcome, self._findings()
        absent, findings.unstarted = findings.unstarted, []
        for test in absent:
            self._explain_absence(test, findings)
        fault = _fault_of_process(trace, outcome)
        if self._has_failure:
            if all(one.kind in (Kind.GREEN, Kind.EXPECTED) for one in findings.cases):
                findings.of_program = findings.of_program or _fault_after_failure(trace, outcome)
        elif fault is None or _has_found_no_case(trace, outcome):
            findings.is_clean = True
        elif any(finding.kind is Kind.UNCLEAR for finding in findings.cases):
            findings.inconclusive = fault
        elif outcome.stop and self._batch.first.is_split:
            # Each step of halving would cost a whole time limit.
            findings.of_program = fault
        else:
            findings.at_exit = fault
        return findings

    def _explain_absence(self, test: Test, findings: Findings) -> None:
        """Adds a test that a process did not run, though it ended in order."""
        trace = self._trace
        if not trace.cases and trace.setup_message is not None:
            verdict = Verdict(Status.SKIPPED, trace.setup_message)
        elif self._found and self._framework.may_stop_early:
            findings.unstarted.append(test)
            return
        elif not test.is_split:
            # Its own command may mean something else, as when `main` takes that word for itself.
            findings.separate.append(test)
            return
        else:
            verdict = no_such_case(test)
        kind = Kind.GREEN if verdict.status in GREEN else Kind.FAILED
        findings.cases.append(Finding(test, kind, verdict))

    def _read_cases(self) -> None:
        trace = self._trace
        ends = [suite.first_case for suite in trace.suites] + [len(trace.cases)]
        self._read_stretch(trace.cases[: ends[0]])
        for suite, end in zip(trace.suites, ends[1:], strict=True):
            cases = trace.cases[suite.first_case : end]
            if suite.fault:
                self._position = end
                verdict = Verdict(Status.FAILED, f"suite {suite.name}: {suite.fault}")
                self._blame_suite([case.name for case in cases], verdict)
            else:
                self._read_stretch(cases)

    def _read_stretch(self, cases: list[CaseRun]) -> None:
        tests, found, green, passed = self._tests, self._found, Kind.GREEN, Ending.PASSED
        for case in cases:
            test = tests.get(case.name)
            if case.ending is not passed or case.properties or test is None:
                self._read_unusual(case)
            elif case.name not in found:
                found[case.name] = Finding(test, green, PASSED, case.seconds)
            self._position += 1

    def _read_unusual(self, case: CaseRun) -> None:
        details = Details(properties=dict(case.properties)) if case.properties else None
        name, seconds = case.name, case.seconds
        if case.ending is Ending.FAILED:
            self._fail(name, Verdict(Status.FAILED, case.message or "it failed", details), seconds)
        elif name not in self._tests:
            self._unselected.setdefault(name, PASSED)
        elif case.ending is Ending.PASSED:
            self._record(name, Kind.GREEN, Verdict(Status.PASSED, "", details), seconds)
        elif case.ending is Ending.SKIPPED:
            is_doubtful = self._has_failure and self._stops_at_failure
            kind = Kind.AFTER_FAILURE if is_doubtful else self._unless_spoilt(Kind.GREEN)
            self._record(name, kind, Verdict(Status.SKIPPED, case.message, details), seconds)
        else:
            verdict = Verdict(Status.FAILED, case.message)
            self._record(name, self._unless_spoilt(Kind.UNCLEAR), verdict, seconds)

    def _unless_spoilt(self, kind: Kind) -> Kind:
        """Returns `kind`, unless we have put the case into a process in which another failed."""
        is_spoilt = self._has_failure and not self._batch.is_as_declared
        return Kind.AFTER_FAILURE if is_spoilt else kind

    def _fail(self, case: str, verdict: Verdict, seconds: float) -> None:
        if case in self._tests:
            kind = Kind.EXPECTED if _is_expected(self._tests[case], verdict) else Kind.FAILED
            self._record(case, self._unless_spoilt(kind), verdict, seconds)
        else:
            self._unselected[case] = verdict
        self._has_failure = True

    def _blame_suite(self, cases: list[str], verdict: Verdict) -> None:
        members = [case for case in cases if case in self._tests]
        if not members:
            self._blame_program(verdict)
        for case in members:
            self._record(case, self._unless_spoilt(Kind.FAILED), verdict, 0.0)
        self._has_failure = True

    def _blame_program(self, verdict: Verdict) -> None:
        if not self._has_failure:
            self._of_program = verdict
        self._has_failure = True

    def _record(self, case: str, kind: Kind, verdict: Verdict, seconds: float) -> None:
        """Records a run of a case. It can have several in a process; its first failure stands."""
        earlier = self._found.get(case)
        if earlier is None or (earlier.kind is Kind.GREEN and verdict.status is not Status.PASSED):
            self._found[case] = Finding(self._tests[case], kind, verdict, seconds, self._position)


def _is_expected(test: Test, verdict: Verdict) -> bool:
    return test.policy.expect is Expect.FAIL and verdict.status in (Status.FAILED, Status.CRASHED)


def _all_failed(tests: list[Test], verdict: Verdict, of_program: Verdict | None = None) -> Findings:
    return Findings([Finding(test, Kind.FAILED, verdict) for test in tests], of_program=of_program)


def _failure_to_start(trace: Trace, outcome: Outcome) -> Verdict | None:
    """Returns a failure before the first case, which each case would meet on its own too."""
    if trace.passed is None and not (
        trace.suites or trace.cases or trace.running or trace.incomplete_because
    ):
        return ending(outcome).continued(" before its first case").with_lines(trace.running_message)
    only_skips = all(case.ending is Ending.SKIPPED for case in trace.cases)
    if trace.passed is False and trace.setup_message and only_skips:
        return Verdict(Status.FAILED, f"global set-up: {trace.setup_message}")
    return None


def _has_found_no_case(trace: Trace, outcome: Outcome) -> bool:
    """Whether an exit code may only say that no case matched, as Boost.Test's does."""
    is_idle = trace.passed and not trace.cases and trace.setup_message is None
    return bool(is_idle) and outcome.code > 0 and not outcome.stop


def _fault_after_failure(trace: Trace, outcome: Outcome) -> Verdict | None:
    """Returns a fault after the last case that a failed case does not account for."""
    if trace.passed is None:
        return None
    if outcome.stop or outcome.code < 0:
        return ending(outcome).continued(" after its last case")
    if not trace.passed and trace.teardown_message:
        return Verdict(Status.FAILED, f"global tear-down: {trace.teardown_message}")
    return None


def _fault_of_process(trace: Trace, outcome: Outcome) -> Verdict | None:
    """Returns how a process failed in which no case did."""
    if fault := _fault_after_failure(trace, outcome):
        return fault
    if trace.passed is False:
        return Verdict(Status.FAILED, f"global set-up: {trace.setup_message or 'it failed'}")
    if outcome.code or outcome.stop or trace.passed is None:
        return ending(outcome).continued(" after its last case")
    if pattern := outcome.matched.get(Match.FAILS):
        return symptom(Status.FAILED, f"the output matches the fail regex {pattern}")
    return None
