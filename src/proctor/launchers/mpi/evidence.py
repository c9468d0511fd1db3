"""Reading what a rank's GoogleTest left in the attempt's folder."""

from pathlib import Path

from proctor.frameworks.gtest import report
from proctor.frameworks.gtest.stream import EventParser
from proctor.frameworks.gtest.trace import Ending, Trace
from proctor.launchers.mpi.records import CaseFailure, Cases


def read_cases(stem: Path, streams: list[Path]) -> Cases | None:
    """None if the rank never began its cases. `streams` are in the order of their arrival.

    Anybody on the rank's host can send a stream. But a rank that began has sent one too, and only
    it can write its report, so the worst account is never better than the truth.
    """
    if not stem.with_suffix(".began").exists():
        return None
    traces = [trace for trace in map(_parse, streams) if trace.started]
    if written := report.read_trace(stem.with_suffix(".json")):
        if traces and traces[0].passed is not None:
            report.confirm(traces[0], written)
        # Later streams are from copies of the program that its cases started.
        traces = [*traces[:1], written]
    cases = min(map(_summarise, traces), key=_merit, default=Cases())
    cases.all_disabled = bool(written and not written.cases and written.setup_message)
    return cases


def _merit(cases: Cases) -> tuple[bool, ...]:
    return not cases.failures, cases.complete, cases.passed > 0, cases.skipped > 0


def _parse(path: Path) -> Trace:
    parser = EventParser()
    with open(path, "rb") as file:
        while data := file.read(1 << 20):
            parser.feed(data)
    return parser.finish()


def _summarise(trace: Trace) -> Cases:
    skipped = [case for case in trace.cases if case.ending is Ending.SKIPPED]
    cases = Cases(
        complete=trace.passed is not None,
        passed=sum(case.ending is Ending.PASSED for case in trace.cases),
        skipped=len(skipped),
        skip_reason=skipped[0].message if skipped else "",
        failures=_failures(trace),
        running=trace.running or trace.open_suite,
        running_message=trace.running_message,
    )
    if trace.passed and not trace.cases and trace.setup_message is not None:
        cases.skipped, cases.skip_reason = 1, trace.setup_message
    return cases


def _failures(trace: Trace) -> list[CaseFailure]:
    failures = [
        CaseFailure(f"the set-up or tear-down of {suite.name}", suite.fault)
        for suite in trace.suites
        if suite.fault
    ]
    failures += [
        CaseFailure(case.name, case.message, certain=case.ending is Ending.FAILED)
        for case in trace.cases
        if case.ending in (Ending.FAILED, Ending.UNCLEAR)
    ]
    if trace.passed is False and not failures:
        message = trace.teardown_message or trace.setup_message or ""
        failures.append(CaseFailure("a global set-up or tear-down", message))
    return failures
