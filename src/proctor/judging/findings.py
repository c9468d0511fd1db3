"""Reading what one process showed of each case of its batch (rules 2 to 4)."""

from enum import Enum, auto

from msgspec import Struct

from proctor.execution.jobs import MATCH_GROUPS, Outcome, Stop
from proctor.frameworks.gtest.trace import CaseRun, Ending, Trace
from proctor.judging.entries import (
    PASSED,
    UNKNOWN_CASE,
    Verdict,
    blame_running,
    ending,
    judge_entry,
)
from proctor.model.test import GREEN, Status, Test

HUNG_IN_COMPANY = (
    "It ran after other cases in its process. If it passes alone, find the cause with "
    "`proctor bisect`, or give it a process of its own with --isolate-matching."
)
INTERRUPTIONS = (Stop.CANCELLED, Stop.NODE_LOST)


class Kind(Enum):
    GREEN = auto()
    """Passed or skipped. That is final only if the process was clean."""
    BLAMED = auto()
    OVERDRAWN = auto()
    """It used up its entry's time limit, which no retry of this one case can mend."""
    SUSPECT = auto()
    """The first to fail in its process, after others had run there."""
    NOTED = auto()
    """Failed or skipped in a process that an earlier failure may have poisoned."""
    DOUBTFUL = auto()
    """Skipped or failed: the process died before it said which."""


class Finding(Struct, gc=False):
    test: Test
    kind: Kind
    verdict: Verdict
    seconds: float = 0.0


class Findings(Struct):
    cases: list[Finding]
    unstarted: list[Test]
    clean: bool = False
    inconclusive: bool = False
    """The process failed, and only cases in doubt could explain it."""
    unexplained: Verdict | None = None
    """All its cases passed or skipped, and the process did not (rule 5)."""
    binary: Verdict | None = None
    """A failure that no case or suite can be blamed for."""


def read_single(test: Test, outcome: Outcome, halving: bool) -> Findings:
    trace = outcome.trace or Trace()
    if outcome.stop in INTERRUPTIONS:
        # A case that was seen to fail has failed; anything else starts again.
        seen = read_batch([test], outcome).cases if cases_decide(test) else []
        seen = [finding for finding in seen if finding.kind is not Kind.GREEN]
        return Findings(seen, [] if seen else [test])
    verdict = judge_entry(test, outcome)
    own = [case for case in trace.cases if case.name == test.case]
    seconds = sum(case.seconds for case in own) if own else outcome.seconds
    if test.case and trace.running:
        seconds = outcome.last_step_seconds
    if verdict.status in GREEN:
        return Findings([Finding(test, Kind.GREEN, verdict, seconds)], [], clean=True)
    if halving and own and not any(case.ending for case in own):
        return Findings([Finding(test, Kind.GREEN, PASSED, seconds)], [], unexplained=verdict)
    return Findings([Finding(test, Kind.BLAMED, verdict, seconds)], [])


def cases_decide(test: Test) -> bool:
    """It is one case, and no rule can turn that case's failure into a pass."""
    rules = test.recipe.rules
    return test.case is not None and not (rules.will_fail or rules.pass_patterns)


def read_batch(tests: list[Test], outcome: Outcome) -> Findings:
    if outcome.refusal is not None:
        return _all_blamed(tests, Verdict(Status.NOT_RUN, outcome.refusal))
    trace = outcome.trace or Trace()
    interrupted = outcome.stop in INTERRUPTIONS
    if not interrupted and (verdict := _failure_to_start(trace, outcome)):
        findings = _all_blamed(tests, verdict)
        findings.binary = verdict
        return findings

    reader = _Reader(tests)
    reader.read_cases(trace)
    in_a_suite = trace.running or trace.open_suite is not None
    died_early = trace.passed is None and (in_a_suite or reader.unstarted())
    if died_early and not interrupted:
        reader.blame_for_death(trace, outcome)
    findings = Findings(list(reader.found.values()), reader.unstarted(), binary=reader.binary)
    if died_early and not interrupted and not findings.cases:
        # Another process would get no further.
        stuck = Verdict(Status.NOT_RUN, f"{ending(outcome).message} before it reached this case")
        findings = _all_blamed(tests, stuck)
        findings.binary = reader.binary
    if died_early or interrupted:
        return findings

    if trace.cases or trace.setup_message is None:
        absent = Finding(tests[0], Kind.BLAMED, Verdict(Status.NOT_RUN, UNKNOWN_CASE))
    else:
        absent = Finding(tests[0], Kind.GREEN, Verdict(Status.SKIPPED, trace.setup_message))
    findings.cases += (Finding(test, absent.kind, absent.verdict) for test in findings.unstarted)
    findings.unstarted = []
    fault = _fault_of_process(trace, outcome)
    findings.clean = fault is None and not reader.poisoned
    if fault and not reader.poisoned:
        if outcome.stop:
            findings.binary = fault
        elif any(finding.kind is Kind.DOUBTFUL for finding in findings.cases):
            findings.inconclusive = True
        else:
            findings.unexplained = fault
    return findings


class _Reader:
    def __init__(self, tests: list[Test]) -> None:
        self.found: dict[str, Finding] = {}
        self.binary: Verdict | None = None
        self.poisoned = False
        self._tests = {test.case or "": test for test in tests}
        self._others_ran = False

    def unstarted(self) -> list[Test]:
        if len(self.found) == len(self._tests):
            return []
        return [test for case, test in self._tests.items() if case not in self.found]

    def read_cases(self, trace: Trace) -> None:
        ends = [suite.first_case for suite in trace.suites] + [len(trace.cases)]
        self._read_run(trace.cases[: ends[0]])
        for suite, end in zip(trace.suites, ends[1:], strict=True):
            cases = trace.cases[suite.first_case : end]
            if suite.fault:
                verdict = Verdict(Status.FAILED, f"suite {suite.name}: {suite.fault}")
                self._blame_suite([case.name for case in cases], verdict)
            else:
                self._read_run(cases)

    def blame_for_death(self, trace: Trace, outcome: Outcome) -> None:
        """Rule 3: the running case, else the open suite, else the binary."""
        status, message = ending(outcome)
        if trace.running:
            # A hang is not run again just to learn whether it needs company: it costs its limit.
            final = status is Status.TIMEOUT
            verdict = blame_running(trace, outcome)
            if final and self._others_ran and outcome.stop is Stop.TIME_LIMIT:
                verdict = Verdict(status, f"{verdict.message}\n{HUNG_IN_COMPANY}")
            self._fail(trace.running, verdict, outcome.last_step_seconds, final)
        elif trace.open_suite is not None:
            members = [case for case in self._tests if case.startswith(trace.open_suite + ".")]
            where = f"{message} in the set-up or tear-down of suite {trace.open_suite}"
            self._blame_suite(members, Verdict(status, where))
        else:
            self._blame_binary(Verdict(status, f"{message} outside any suite"))

    def _read_run(self, cases: list[CaseRun]) -> None:
        tests, found, green, passed = self._tests, self.found, Kind.GREEN, Ending.PASSED
        for case in cases:
            if case.ending is not passed:
                self._read_other(case)
            elif (test := tests.get(case.name)) and case.name not in found:
                found[case.name] = Finding(test, green, PASSED, case.seconds)
            self._others_ran = True

    def _read_other(self, case: CaseRun) -> None:
        if case.ending is Ending.FAILED:
            self._fail(case.name, Verdict(Status.FAILED, case.message or "it failed"), case.seconds)
            return
        status = Status.SKIPPED if case.ending is Ending.SKIPPED else Status.FAILED
        kind = Kind.GREEN if case.ending is Ending.SKIPPED else Kind.DOUBTFUL
        verdict = Verdict(status, case.message)
        self._record(case.name, Kind.NOTED if self.poisoned else kind, verdict, case.seconds)

    def _fail(self, case: str, verdict: Verdict, seconds: float, final: bool = False) -> None:
        if case not in self._tests:
            message = f"{case}, which was not selected, ran and failed: {verdict.message}"
            self._blame_binary(Verdict(verdict.status, message))
        elif self.poisoned:
            self._record(case, Kind.NOTED, verdict, seconds)
        else:
            kind = Kind.SUSPECT if self._others_ran and not final else Kind.BLAMED
            self._record(case, kind, verdict, seconds)
        self.poisoned = True

    def _blame_suite(self, cases: list[str], verdict: Verdict) -> None:
        if not any(case in self._tests for case in cases):
            self._blame_binary(verdict)
        for case in cases:
            self._record(case, Kind.NOTED if self.poisoned else Kind.BLAMED, verdict, 0.0)
        self.poisoned = self._others_ran = True

    def _blame_binary(self, verdict: Verdict) -> None:
        if not self.poisoned:
            self.binary = verdict
        self.poisoned = True

    def _record(self, case: str, kind: Kind, verdict: Verdict, seconds: float) -> None:
        """A case can run more than once in a process (--gtest_repeat); its first failure stands."""
        earlier = self.found.get(case)
        if case in self._tests and (earlier is None or earlier.kind is Kind.GREEN):
            self.found[case] = Finding(self._tests[case], kind, verdict, seconds)


def _all_blamed(tests: list[Test], verdict: Verdict) -> Findings:
    return Findings([Finding(test, Kind.BLAMED, verdict) for test in tests], [])


def _failure_to_start(trace: Trace, outcome: Outcome) -> Verdict | None:
    """A failure before the first case, which each case would meet on its own too."""
    if trace.passed is None and not (trace.suites or trace.cases or trace.running):
        status, message = ending(outcome)
        return Verdict(status, f"{message} before its first case")
    only_skips = all(case.ending is Ending.SKIPPED for case in trace.cases)
    if trace.passed is False and trace.setup_message and only_skips:
        return Verdict(Status.FAILED, f"global set-up: {trace.setup_message}")
    return None


def _fault_of_process(trace: Trace, outcome: Outcome) -> Verdict | None:
    if outcome.stop or outcome.code < 0 or trace.passed is None:
        status, message = ending(outcome)
        return Verdict(status, f"{message} after its last case")
    if not trace.passed and trace.teardown_message:
        return Verdict(Status.FAILED, f"global tear-down: {trace.teardown_message}")
    if not trace.passed:
        return Verdict(Status.FAILED, f"global set-up: {trace.setup_message or 'it failed'}")
    if outcome.code:
        return Verdict(Status.FAILED, f"{ending(outcome).message} after its last case")
    if pattern := outcome.matched.get(MATCH_GROUPS.fails):
        return Verdict(Status.FAILED, f"the output matches the fail regex {pattern}")
    return None
