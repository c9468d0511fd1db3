"""Reading the files of `--gtest_output=json`, which GoogleTest writes only at a clean end."""

import mmap
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from proctor.evidence.collected import CollectedFiles
from proctor.frameworks.base import Listing
from proctor.frameworks.gtest.stream import digits
from proctor.model.evidence import MAX_MESSAGE, CaseRun, Ending, Trace

# A global locale that groups digits does so here too.
NUMBER = re.compile(r'(?m)^( *"(?:line|tests|failures|disabled|errors|random_seed)": )(\d.*?)(,?)$')
# GoogleTest 1.11 and 1.12 leave out the comma before the failure of a global set-up or tear-down.
NO_COMMA = '}    {\n      "name": "NonTestSuiteFailure"'
# After a skip in the global set-up, cases are called completed but are dated at the epoch.
EPOCH = ("1970-01-01", "1969-12-31")
CANNOT_OPEN = re.compile(rb'Unable to open file "[^"\n]*\.report"')

Shape = TypeVar("Shape")
Properties = tuple[tuple[str, str], ...]
NO_PROPERTIES: Properties = ()


class _Skip(Struct):
    message: str = ""


class _Failure(Struct):
    failure: str = ""


class _Case(Struct, gc=False):
    name: str
    status: str = ""
    result: str = ""
    timestamp: str = ""
    time: str = "0s"
    failures: tuple[_Failure, ...] = ()
    skipped: tuple[_Skip, ...] | str = ()
    """Newer versions give the reasons. In older ones this can only be a recorded property."""


class _PlainCase(_Case, forbid_unknown_fields=True, gc=False):
    """A case with only GoogleTest's own fields. Any other is a property that it recorded."""

    file: str = ""
    line: int = 0
    classname: str = ""
    value_param: str = ""
    type_param: str = ""


class _PlainPass(Struct, forbid_unknown_fields=True, gc=False):
    """A case that has passed and recorded nothing, as nearly all do."""

    name: str
    status: Literal["RUN"]
    result: Literal["COMPLETED"]
    timestamp: str
    time: str
    file: str = ""
    line: int = 0
    classname: str = ""
    value_param: str = ""
    type_param: str = ""


class _Suite(Struct):
    name: str
    testsuite: list[msgspec.Raw] = []
    """Decoded one at a time, since there may be millions."""


class _Report(Struct):
    testsuites: list[_Suite]


class _Name(Struct, gc=False):
    name: str


class _SuiteNames(Struct, gc=False):
    name: str
    testsuite: list[_Name] = []


class _Names(Struct):
    testsuites: list[_SuiteNames]
    tests: int = 0
    timestamp: str | None = None
    """Only the report of a run has one."""


_read_plain_case = msgspec.json.Decoder(_PlainCase).decode
_read_plain_pass = msgspec.json.Decoder(_PlainPass).decode


def read_listing(path: Path) -> Listing | None:
    """Returns the listed cases, or None if the file is missing or cut short."""
    try:
        # Millions of cases take far less memory this way, if the file is plain enough.
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
            listing = msgspec.json.decode(text, type=_Names)
        names = _names(listing)
    except (OSError, ValueError, msgspec.DecodeError):
        names = None
    if names is None or not all(map(str.isascii, names)):
        if (mended := _decode(path, _Names)) is None:
            return None
        listing, names = mended, list(map(_text, _names(mended)))
    if listing.timestamp is not None:
        return None
    return Listing(list(dict.fromkeys(names)), len(names) >= listing.tests)


def read_trace(path: Path | str) -> Trace | None:
    """Returns what a report tells of a run, or None if the file is missing or cut short."""
    report = _decode(path, _Report)
    if report is None:
        return None
    trace = Trace(started=True, passed=True)
    has_disabled = False
    try:
        for suite in report.testsuites:
            if passes := _only_passes(suite):
                trace.cases += passes
                continue
            for text in suite.testsuite:
                has_disabled |= _add_case(trace, suite.name, text) == "NOTRUN"
    except msgspec.DecodeError:
        return None
    if trace.teardown_message and all(case.ending is Ending.SKIPPED for case in trace.cases):
        trace.setup_message, trace.teardown_message = trace.teardown_message, None
    elif not trace.cases and has_disabled:
        trace.setup_message = "all its cases are disabled"
    return trace


def read_joined(paths: list[str]) -> Trace | None:
    """Returns one trace of all reports: a `main` may run its cases twice, or a script many."""
    traces = [trace for path in paths if (trace := read_trace(path))]
    if len(traces) < 2:
        return traces[0] if traces else None
    cases = [case for trace in traces for case in trace.cases]
    # A `main` that goes on after a failure outside its cases has dealt with it.
    passed = traces[-1].passed and all(case.ending is not Ending.FAILED for case in cases)
    return replace(traces[-1], cases=cases, passed=passed)


def failure_to_open(seen: CollectedFiles, last_output: bytes) -> str | None:
    """Returns how asking for a report has made the process die, if it has."""
    if seen.unfinished and CANNOT_OPEN.search(last_output):
        return "GoogleTest aborts when it may no longer open our report"
    return None


def confirm(trace: Trace, report: Trace) -> None:
    """Corrects the events by the report, which tells skips and which no other process can write."""
    if trace.cases == report.cases:
        return
    reported = {case.name: case for case in report.cases}
    for case in trace.cases:
        written = reported.get(case.name)
        if written is None:
            case.ending = Ending.FAILED
            case.message = case.message or "GoogleTest's report does not hold this case"
            continue
        case.properties = written.properties
        if written.ending is not Ending.PASSED and case.ending is not Ending.SKIPPED:
            # With --gtest_repeat the report holds only the last round, so a pass corrects nothing.
            case.ending = written.ending
            case.message = case.message or written.message


def _decode(path: Path | str, shape: type[Shape]) -> Shape | None:
    try:
        with open(path, "rb", buffering=0) as file:
            data = file.readall()
        if not data.isascii():
            # GoogleTest escapes each byte on its own, so text is put together again in `_text`.
            data = data.decode("latin-1").encode()
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(data, type=shape)
        text = NUMBER.sub(lambda field: field[1] + digits(field[2]) + field[3], data.decode())
        return msgspec.json.decode(text.replace(NO_COMMA, "}," + NO_COMMA[1:]), type=shape)
    except (OSError, msgspec.DecodeError):
        return None


def _names(listing: _Names) -> list[str]:
    return [f"{suite.name}.{case.name}" for suite in listing.testsuites for case in suite.testsuite]


def _only_passes(suite: _Suite) -> list[CaseRun] | None:
    """Returns the cases of a suite in one step, if all are plain passes with plain names."""
    prefix, passed = _text(suite.name) + ".", Ending.PASSED
    try:
        cases = [
            CaseRun(prefix + case.name, passed, _seconds(case.time))
            for case in map(_read_plain_pass, suite.testsuite)
            if case.name and case.name.isascii() and not case.timestamp.startswith(EPOCH)
        ]
    except msgspec.ValidationError:
        return None
    return cases if len(cases) == len(suite.testsuite) else None


def _add_case(trace: Trace, suite: str, text: msgspec.Raw) -> str:
    """Adds a case to the trace if it ran, or a failure outside any case. Returns its status."""
    case: _Case
    try:
        case, properties = _read_plain_case(text), NO_PROPERTIES
    except msgspec.ValidationError:
        case, properties = msgspec.json.decode(text, type=_Case), _properties(text)
    message = ""
    if case.failures:
        message = _message(one.failure for one in case.failures)
        trace.passed = False
    elif case.name and case.skipped and not isinstance(case.skipped, str):
        message = _message(one.message for one in case.skipped)
    if not case.name:
        trace.teardown_message = message or trace.teardown_message
    elif case.status == "RUN":
        name = _text(f"{suite}.{case.name}")
        trace.cases.append(CaseRun(name, _ending(case), _seconds(case.time), message, properties))
    return case.status


def _properties(text: msgspec.Raw) -> Properties:
    fields = msgspec.json.decode(text, type=dict[str, object])
    return tuple(
        (_text(key), _text(value))
        for key, value in fields.items()
        if key not in _PlainCase.__struct_fields__ and isinstance(value, str)
    )


def _text(escaped: str) -> str:
    if escaped.isascii():
        return escaped
    return escaped.encode("latin-1", "replace").decode(errors="replace")


def _message(remarks: Iterable[str]) -> str:
    """Returns failures or reasons to skip, each with its place before it on the same line."""
    lines = []
    for remark in remarks:
        place, _, text = remark.partition("\nStack trace:\n")[0].partition("\n")
        if text := text.rstrip():
            lines.append(text if place == "unknown file" else f"{place}: {text}")
    return _text("\n".join(lines))[:MAX_MESSAGE]


def _ending(case: _Case) -> Ending:
    if case.failures:
        return Ending.FAILED
    never_started = case.timestamp.startswith(EPOCH)
    return Ending.SKIPPED if case.result == "SKIPPED" or never_started else Ending.PASSED


@lru_cache(maxsize=1024)
def _seconds(time: str) -> float:
    number = time.removesuffix("s").replace(",", ".")
    return float(number) if number.replace(".", "", 1).isdecimal() else 0.0
