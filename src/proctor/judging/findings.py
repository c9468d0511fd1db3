"""Reading what one process showed of each case of its batch (rules 2 to 4)."""

from enum import Enum, auto

from msgspec import Struct

from proctor.frameworks.registry import framework
from proctor.judging.entries import blame_running, judge_entry
from proctor.judging.verdicts import PASSED, Verdict, ending, no_such_case
from proctor.model.evidence import RESTARTS, CaseRun, Ending, Match, Outcome, Stop, Trace
from proctor.model.results import Details
from proctor.model.test import GREEN, Expect, Status, Test
from proctor.model.work import Batch, Purpose

INTERRUPTIONS = (Stop.CANCELLED, *RESTARTS)


class Kind(Enum):
    GREEN = auto()
    """Passed or skipped. That is final only if the process was clean."""
    BLAMED = auto()
    EXPECTED = auto()
    """The case itself failed, in a healthy process, as an override says that it does."""
    OVERDRAWN = auto()
    """It used up its entry's time limit, which no retry of this one case can mend."""
    SUSPECT = auto()
    """The first to fail in its process, after others had run there."""
    VICTIM = auto()
    """Failed or skipped in a process that an earlier failure may have poisoned."""
    UNCLEAR = auto()
    """Skipped or failed: the process died before it said which."""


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
    """Only a process of its own can tell what each of these does."""
    strangers: dict[str, Verdict] = {}
    """Cases that ran and are no tests of the batch."""
    clean: bool = False
    inconclusive: Verdict | None = None
    """The process failed, and only unclear cases could explain it."""
    unexplained: Verdict | None = None
    """All its cases passed or skipped, and the process did not (rule 5)."""
    binary: Verdict | None = None
    """A failure that no case or suite can be blamed for."""


def as_seen(batch: Batch, outcome: Outcome) -> Outcome:
    """The ranks of a batch count as one process."""
    cases = batch.first.recipe.cases
    if outcome.ranks and cases and framework(cases.framework).adds_arguments:
        from proctor.judging.ranks import excuse_silence

        outcome = excuse_silence(outcome)
    return _as_one_process(outcome) if len(batch.tests) > 1 or batch.prelude else outcome


def _as_one_process(outcome: Outcome) -> Outcome:
    if not outcome.ranks or outcome.trace:
        return outcome
    from proctor.judging.ranks import as_one_process

    return as_one_process(outcome)


def read(batch: Batch, outcome: Outcome) -> Findings:
    outcome = as_seen(batch, outcome)
    test, trace = batch.first, outcome.trace or Trace()
    has_company = any(case.name != test.case for case in trace.cases[:100])
    has_company |= trace.running not in (None, test.case)
    is_named = trace.running == test.case or any(case.name == test.case for case in trace.cases)
    if len(batch.tests) > 1 or batch.prelude or (has_company and is_named and cases_decide(test)):
        return _read_batch(batch, outcome)
    if outcome.stop in INTERRUPTIONS:
        # A case that was seen to fail has failed; anything else starts again.
        seen = _read_batch(batch, _as_one_process(outcome)).cases if cases_decide(test) else []
        seen = [finding for finding in seen if finding.kind is not Kind.GREEN]
        return Findings(seen, [] if seen else [test])
    trace = _as_one_process(outcome).trace or trace
    return _read_single(test, trace, outcome, batch.purpose is Purpose.HALVING)


def cases_decide(test: Test) -> bool:
    """It is one case, and no rule can turn that case's failure into a pass."""
    return test.case is not None and not test.recipe.rules.overrule_cases


def _read_single(test: Test, trace: Trace, outcome: Outcome, halving: bool) -> Findings:
    verdict = judge_entry(test, outcome)
    own = [case for case in trace.cases if case.name == test.case]
    seconds = sum(case.seconds for case in own) if own else outcome.seconds
    if outcome.ranks:
        seconds = outcome.seconds
    elif test.case and trace.running:
        seconds = outcome.last_step_seconds
    strangers = {c.name: PASSED for c in trace.cases if test.case not in (None, c.name)}
    if verdict.status in GREEN:
        return Findings(
            [Finding(test, Kind.GREEN, verdict, seconds)], strangers=strangers, clean=True
        )
    if halving and own and not any(case.ending for case in own):
        return Findings([Finding(test, Kind.GREEN, PASSED, seconds)], unexplained=verdict)
    is_own = trace.running or any(case.ending >= Ending.FAILED for case in own)
    if test.case is None:
        # A test program that fails before it starts its framework is not healthy.
        is_own = trace.started or test.recipe.is_opaque or not outcome.watch
    is_own = is_own and not any(suite.fault for suite in trace.suites)
    kind = Kind.EXPECTED if is_own and _is_expected(test, verdict) else Kind.BLAMED
    if own and own[-1].properties:
        verdict = verdict._replace(details=Details(properties=dict(own[-1].properties)))
    return Findings([Finding(test, kind, verdict, seconds)], strangers=strangers)


def _read_batch(batch: Batch, outcome: Outcome) -> Findings:
    tests, trace = batch.tests, outcome.trace or Trace()
    if outcome.refusal is not None:
        return _all_blamed(tests, Verdict(Status.NOT_RUN, outcome.refusal))
    interrupted = outcome.stop in INTERRUPTIONS
    if not interrupted and (verdict := _failure_to_start(trace, outcome)):
        return _all_blamed(tests, verdict, binary=verdict)
    reader = _Reader(tests, batch.is_mixed or not batch.first.is_split)
    reader.read_cases(trace)
    if interrupted:
        return reader.findings()
    if trace.gap and (trace.passed is None or reader.unstarted()):
        return reader.findings_in_the_dark(trace, outcome, len(tests) > 1)
    if trace.passed is None and (
        trace.running or trace.open_suite is not None or reader.unstarted()
    ):
        reader.blame_for_death(trace, outcome)
        if reader.found:
            return reader.findings()
        # Another process would get no further.
        where = f" in {trace.running}" if trace.running else ""
        stuck = f"{ending(outcome).message}{where} before it reached this case"
        behind = _bringing_along(tests, trace.running) or tests
        findings = _all_blamed(behind, Verdict(Status.NOT_RUN, stuck), binary=reader.binary)
        blamed = {test.id for test in behind}
        findings.unstarted = [test for test in tests if test.id not in blamed]
        return findings
    return _after_its_last_case(reader, trace, outcome)


def _bringing_along(tests: list[Test], case: str | None) -> list[Test]:
    """Those that cannot be selected without that case."""
    cases = tests[0].recipe.cases
    if not (case and cases):
        return []
    comes_along = framework(cases.framework).comes_along
    return [test for test in tests if comes_along(test.case or "", case)]


def _after_its_last_case(reader: "_Reader", trace: Trace, outcome: Outcome) -> Findings:
    findings = reader.findings()
    absent, findings.unstarted = findings.unstarted, []
    for test in absent:
        if not trace.cases and trace.setup_message is not None:
            verdict = Verdict(Status.SKIPPED, trace.setup_message)
        elif reader.found and _may_stop_early(test):
            findings.unstarted.append(test)
            continue
        elif reader.strangers and not test.is_split:
            # It may have run under another spelling.
            findings.separate.append(test)
            continue
        else:
            verdict = no_such_case(test)
        kind = Kind.GREEN if verdict.status in GREEN else Kind.BLAMED
        findings.cases.append(Finding(test, kind, verdict))
    fault = _fault_of_process(trace, outcome)
    findings.clean = fault is None and not reader.poisoned
    if fault and not reader.poisoned:
        if outcome.stop:
            findings.binary = fault
        elif any(finding.kind is Kind.UNCLEAR for finding in findings.cases):
            findings.inconclusive = fault
        else:
            findings.unexplained = fault
    return findings


def _may_stop_early(test: Test) -> bool:
    return bool(test.recipe.cases and framework(test.recipe.cases.framework).may_stop_early)


class _Reader:
    def __init__(self, tests: list[Test], is_mixed: bool) -> None:
        self._is_mixed = is_mixed
        self.found: dict[str, Finding] = {}
        self.strangers: dict[str, Verdict] = {}
        self.binary: Verdict | None = None
        self.poisoned = False
        self._tests = {test.case or "": test for test in tests}
        self._position = 0

    def findings(self) -> Findings:
        cases = list(self.found.values())
        return Findings(cases, self.unstarted(), strangers=self.strangers, binary=self.binary)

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
                self._position = end
                verdict = Verdict(Status.FAILED, f"suite {suite.name}: {suite.fault}")
                self._blame_suite([case.name for case in cases], verdict)
            else:
                self._read_run(cases)

    def findings_in_the_dark(self, trace: Trace, outcome: Outcome, is_shared: bool) -> Findings:
        """Nothing tells how far the process got. If it failed, that is no less a failure."""
        findings = self.findings()
        findings.cases = [one for one in findings.cases if one.kind is not Kind.GREEN]
        seen = {finding.test.id for finding in findings.cases}
        rest = [test for test in self._tests.values() if test.id not in seen]
        status, message, _ = ending(outcome)
        verdict = Verdict(status, f"{message}, and {trace.gap}")
        has_failed = _fault_of_process(trace, outcome) is not None
        if not is_shared and has_failed:
            findings.cases += (Finding(test, Kind.BLAMED, verdict) for test in rest)
        elif not is_shared:
            passed = Verdict(Status.PASSED, "", Details(unwatched=trace.gap))
            findings.cases += (Finding(test, Kind.GREEN, passed) for test in rest)
            findings.clean = True
        elif has_failed and not outcome.stop:
            findings.binary = verdict
        findings.unstarted, findings.separate = [], rest if is_shared else []
        return findings

    def blame_for_death(self, trace: Trace, outcome: Outcome) -> None:
        """Rule 3: the running case, else the open suite, else the binary."""
        status, message, _ = ending(outcome)
        if trace.running:
            self._fail(trace.running, blame_running(trace, outcome), outcome.last_step_seconds)
        elif trace.open_suite is not None:
            members = [case for case in self._tests if case.startswith(trace.open_suite + ".")]
            where = f"{message} in the set-up or tear-down of suite {trace.open_suite}"
            self._blame_suite(members, Verdict(status, where))
        else:
            self._blame_binary(Verdict(status, f"{message} outside any suite"))

    def _read_run(self, cases: list[CaseRun]) -> None:
        tests, found, green, passed = self._tests, self.found, Kind.GREEN, Ending.PASSED
        for case in cases:
            test = tests.get(case.name)
            if case.ending is not passed or case.properties or test is None:
                self._read_other(case)
            elif case.name not in found:
                found[case.name] = Finding(test, green, PASSED, case.seconds)
            self._position += 1

    def _read_other(self, case: CaseRun) -> None:
        details = Details(properties=dict(case.properties)) if case.properties else None
        if case.ending is Ending.FAILED:
            verdict = Verdict(Status.FAILED, case.message or "it failed", details)
            self._fail(case.name, verdict, case.seconds)
        elif case.name not in self._tests:
            self.strangers.setdefault(case.name, PASSED)
        elif case.ending is Ending.PASSED:
            self._record(case.name, Kind.GREEN, Verdict(Status.PASSED, "", details), case.seconds)
        elif case.ending is Ending.SKIPPED:
            kind = Kind.VICTIM if self.poisoned else Kind.GREEN
            self._record(
                case.name, kind, Verdict(Status.SKIPPED, case.message, details), case.seconds
            )
        else:
            kind = Kind.VICTIM if self.poisoned else Kind.UNCLEAR
            self._record(case.name, kind, Verdict(Status.FAILED, case.message), case.seconds)

    def _fail(self, case: str, verdict: Verdict, seconds: float) -> None:
        if case not in self._tests:
            self.strangers[case] = verdict
        elif self.poisoned:
            self._record(case, Kind.VICTIM, verdict, seconds)
        elif _is_expected(self._tests[case], verdict):
            self._record(case, Kind.EXPECTED, verdict, seconds)
        else:
            self._record(case, Kind.SUSPECT if self._position else Kind.BLAMED, verdict, seconds)
        self.poisoned = True

    def _blame_suite(self, cases: list[str], verdict: Verdict) -> None:
        members = [self._tests[case] for case in cases if case in self._tests]
        if not members:
            self._blame_binary(verdict)
        for test in members:
            # An entry of its own would have had the suite to itself.
            kind = Kind.SUSPECT if self._is_mixed and self._position else Kind.BLAMED
            self._record(test.case or "", Kind.VICTIM if self.poisoned else kind, verdict, 0.0)
        self.poisoned = True

    def _blame_binary(self, verdict: Verdict) -> None:
        if not self.poisoned:
            self.binary = verdict
        self.poisoned = True

    def _record(self, case: str, kind: Kind, verdict: Verdict, seconds: float) -> None:
        """A case can run more than once in a process; its first failure stands."""
        earlier = self.found.get(case)
        if earlier is None or (earlier.kind is Kind.GREEN and verdict.status is not Status.PASSED):
            self.found[case] = Finding(self._tests[case], kind, verdict, seconds, self._position)


def _is_expected(test: Test, verdict: Verdict) -> bool:
    return test.policy.expect is Expect.FAIL and verdict.status in (Status.FAILED, Status.CRASHED)


def _all_blamed(tests: list[Test], verdict: Verdict, binary: Verdict | None = None) -> Findings:
    return Findings([Finding(test, Kind.BLAMED, verdict) for test in tests], binary=binary)


def _failure_to_start(trace: Trace, outcome: Outcome) -> Verdict | None:
    """A failure before the first case, which each case would meet on its own too."""
    if trace.passed is None and not (trace.suites or trace.cases or trace.running or trace.gap):
        status, message, _ = ending(outcome)
        return Verdict(status, f"{message} before its first case\n{trace.running_message}".strip())
    only_skips = all(case.ending is Ending.SKIPPED for case in trace.cases)
    if trace.passed is False and trace.setup_message and only_skips:
        return Verdict(Status.FAILED, f"global set-up: {trace.setup_message}")
    return None


def _fault_of_process(trace: Trace, outcome: Outcome) -> Verdict | None:
    if outcome.stop or outcome.code < 0 or trace.passed is None:
        status, message, _ = ending(outcome)
        return Verdict(status, f"{message} after its last case")
    if not trace.passed and trace.teardown_message:
        return Verdict(Status.FAILED, f"global tear-down: {trace.teardown_message}")
    if not trace.passed:
        return Verdict(Status.FAILED, f"global set-up: {trace.setup_message or 'it failed'}")
    if outcome.code:
        return Verdict(Status.FAILED, f"{ending(outcome).message} after its last case")
    if pattern := outcome.matched.get(Match.FAILS):
        return Verdict(Status.FAILED, f"the output matches the fail regex {pattern}")
    return None
