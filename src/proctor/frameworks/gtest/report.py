"""Reading the files of `--gtest_output=json`, which GoogleTest writes only at a clean end."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from proctor.frameworks.gtest.stream import MAX_MESSAGE
from proctor.frameworks.gtest.trace import CaseRun, Ending, Trace


class _Failure(Struct):
    failure: str = ""


class _Case(Struct, gc=False):
    name: str
    status: str = ""
    result: str = ""
    timestamp: str = ""
    time: str = "0s"
    failures: tuple[_Failure, ...] = ()


class _Suite(Struct):
    name: str
    testsuite: list[_Case] = []


class _Report(Struct):
    testsuites: list[_Suite]
    tests: int = 0


class Listing(NamedTuple):
    names: list[str]
    is_complete: bool
    """False if a filter, such as a default that `main` sets, hid some of the binary's cases."""


def read_listing(path: Path) -> Listing | None:
    """None if the file is missing or cut short."""
    report = _decode(path)
    if report is None:
        return None
    names = [name for name, _ in _cases(report)]
    return Listing(list(dict.fromkeys(names)), len(names) >= report.tests)


def read_trace(path: Path) -> Trace | None:
    """What a report tells of a run. None if the file is missing or cut short."""
    report = _decode(path)
    if report is None:
        return None
    trace = Trace(started=True, passed=True)
    for name, case in _cases(report):
        message = _text("\n".join(failure.failure for failure in case.failures))[:MAX_MESSAGE]
        if case.failures:
            trace.passed = False
        if not case.name:
            trace.teardown_message = message or trace.teardown_message
        elif case.status == "RUN":
            trace.cases.append(CaseRun(name, _ending(case), _seconds(case.time), message))
    if not trace.cases and any(case.status == "NOTRUN" for _, case in _cases(report)):
        trace.setup_message = "all its cases are disabled"
    return trace


def confirm(trace: Trace, report: Trace) -> None:
    """Correct the events by the report, which tells skips and which no stranger can write."""
    reported = {case.name: case for case in report.cases}
    for case in trace.cases:
        written = reported.get(case.name)
        if written is None:
            case.ending = Ending.FAILED
            case.message = case.message or "GoogleTest's report does not hold this case"
        elif written.ending is not Ending.PASSED and case.ending is not Ending.SKIPPED:
            # With --gtest_repeat the report holds only the last round, so a pass corrects nothing.
            case.ending = written.ending
            case.message = case.message or written.message


def _decode(path: Path) -> _Report | None:
    try:
        # GoogleTest escapes each byte on its own, so text is put together again in `_text`.
        return msgspec.json.decode(path.read_bytes().decode("latin-1"), type=_Report)
    except (OSError, msgspec.DecodeError):
        return None


def _cases(report: _Report) -> Iterator[tuple[str, _Case]]:
    for suite in report.testsuites:
        for case in suite.testsuite:
            yield _text(f"{suite.name}.{case.name}"), case


def _text(escaped: str) -> str:
    if escaped.isascii():
        return escaped
    return escaped.encode("latin-1", "replace").decode(errors="replace")


def _ending(case: _Case) -> Ending:
    if case.failures:
        return Ending.FAILED
    # After a skip in the global set-up, cases are called completed but are dated at the epoch.
    never_started = case.timestamp.startswith(("1970-01-01", "1969-12-31"))
    return Ending.SKIPPED if case.result == "SKIPPED" or never_started else Ending.PASSED


def _seconds(time: str) -> float:
    number = time.removesuffix("s")
    return float(number) if number.replace(".", "", 1).isdecimal() else 0.0
