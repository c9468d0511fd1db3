"""Parsing the events of `--gtest_stream_result_to`."""

import re
from urllib.parse import unquote

from proctor.frameworks.base import Reader
from proctor.model.evidence import MAX_MESSAGE, CaseRun, Ending, SuiteRun, Trace

MAX_LINE = 1 << 16
MOST_UNSETTLED = 100

CASE_START = "event=TestStart&name="
CASE_PASSED = "event=TestEnd&passed=1&"
QUICK_PASS = f"\n{CASE_PASSED}elapsed_time=0ms\n"
QUICK_PASSES = re.compile(f"(?m)(?:^{CASE_START}.*{QUICK_PASS}){{4,}}")
# A global locale may group digits.
PART = re.compile(r"file=([^&]*)&line=([^&]*)&message=(.*)")
ELAPSED = re.compile(r"elapsed_time=(\d.{0,15}?)ms")
# Events do not say whether a message is a failure or a skip, but assertions have set phrases.
ASSERTION = re.compile(
    r"Failed(?:\n|$)|Expected: |Expected equality of|Value of: |The difference between |"
    r"Death test: |Actual function call count|\s*Unexpected mock function call|"
    r"(?:Unknown )?C\+\+ exception .*thrown in ",
    re.DOTALL,
)


class EventParser(Reader):
    def __init__(self) -> None:
        super().__init__()
        self.forked = False
        """The events go back over old ground, so some were a forked child's."""
        self._suites_of_round: set[str] = set()
        self._has_failed = False
        self._unfinished = b""
        self._prefix = "."
        self._message = ""
        self._asserted = False
        self._suite_message = ""
        self._suite_asserted = False
        self._unpassed: list[CaseRun] = []
        self._assertions: set[int] = set()

    def feed(self, data: bytes) -> None:
        complete, newline, rest = (self._unfinished + data).rpartition(b"\n")
        self._unfinished = rest[:MAX_LINE]
        if not newline:
            return
        text, position = complete.decode(errors="replace"), 0
        for passes in QUICK_PASSES.finditer(text):
            self._read_lines(text[position : passes.start()])
            position = passes.start()
            if self.trace.running is None and not self._message:
                prefix, passed = self._prefix, Ending.PASSED
                names = passes[0][len(CASE_START) : -len(QUICK_PASS)].split(QUICK_PASS + CASE_START)
                self.trace.cases += [CaseRun(prefix + name, passed, 0.0) for name in names]
                self.steps += 2 * len(names)
                position = passes.end()
        self._read_lines(text[position:])

    def _read_lines(self, text: str) -> None:
        trace = self.trace
        for line in text.split("\n"):
            if line.startswith(CASE_START):
                self.steps += 1
                if trace.running is not None:
                    self._end_case("")
                trace.running = self._prefix + line[len(CASE_START) :]
            elif line.startswith(CASE_PASSED) and trace.running and not self._message:
                self.steps += 1
                trace.cases.append(CaseRun(trace.running, Ending.PASSED, _seconds(line)))
                trace.running = None
            else:
                self._other(*line.partition("&")[::2])

    def unsettled(self) -> list[CaseRun]:
        """Returns the cases that may have failed, up to the first that did."""
        self._unpassed = [case for case in self._unpassed if case.ending is not Ending.SKIPPED]
        return self._unpassed[:MOST_UNSETTLED]

    def conclude(self) -> Trace:
        """Returns the trace, with unclear cases told by their messages. Call it at the end."""
        self.trace.running_has_failed = self._asserted
        for index in self._assertions:
            if self.trace.cases[index].ending is Ending.UNCLEAR:
                self.trace.cases[index].ending = Ending.FAILED
        return self.trace

    def _other(self, event: str, fields: str) -> None:
        if event == "event=TestPartResult":
            self._part(fields)
        elif event == "event=TestEnd":
            self._end_case(fields)
        elif event == "event=TestCaseStart":
            self._start_suite(fields.removeprefix("name="))
        elif event == "event=TestCaseEnd":
            self._end_suite(fields.startswith("passed=1"))
        elif event == "event=TestIterationStart":
            self._suites_of_round.clear()
        elif event == "event=TestProgramStart":
            self.trace.started = True
        elif event == "event=TestProgramEnd":
            self.steps += 1
            # A child that a case forked can end the program too, so a failure stands.
            self._has_failed |= fields != "passed=1"
            self.trace.passed = not self._has_failed

    def _part(self, fields: str) -> None:
        part = PART.match(fields[:MAX_LINE])
        if not part:
            return
        file, line, text = unquote(part[1]), digits(part[2]), unquote(part[3])
        text = text.partition("\nStack trace:\n")[0].rstrip()
        if text.startswith("Succeeded"):
            return
        asserted = ASSERTION.match(text) is not None
        said = f"{file}:{line}: {text}" if file and text else text
        trace = self.trace
        if trace.running is not None:
            self._message = trace.running_message = _extend(self._message, said)
            self._asserted |= asserted
        elif trace.open_suite is not None:
            self._suite_message = _extend(self._suite_message, said)
            self._suite_asserted |= asserted
        elif trace.suites:
            trace.teardown_message = _extend(trace.teardown_message or "", said)
        else:
            trace.setup_message = _extend(trace.setup_message or "", said)

    def _end_case(self, fields: str) -> None:
        trace = self.trace
        if trace.running is None:
            self.forked |= trace.passed is not None
            trace.passed = None
            return
        self.steps += 1
        if fields.startswith("passed=1"):
            case = CaseRun(trace.running, Ending.PASSED, _seconds(fields))
        else:
            message = self._message or self._suite_message or trace.setup_message or ""
            case = CaseRun(trace.running, Ending.UNCLEAR, _seconds(fields), message)
            if not self._assertions:
                self._unpassed.append(case)
            if self._asserted:
                self._assertions.add(len(trace.cases))
        trace.cases.append(case)
        trace.running, trace.running_message = None, ""
        self._message, self._asserted = "", False

    def _start_suite(self, name: str) -> None:
        self.steps += 1
        self.forked |= name in self._suites_of_round
        self._suites_of_round.add(name)
        self._prefix = name + "."
        self._suite_message, self._suite_asserted = "", False
        self.trace.open_suite = name
        self.trace.suites.append(SuiteRun(name, len(self.trace.cases)))

    def _end_suite(self, passed: bool) -> None:
        trace = self.trace
        if trace.open_suite is None:
            return
        self.steps += 1
        trace.open_suite = None
        suite = trace.suites[-1]
        unclear = [case for case in trace.cases[suite.first_case :] if case.ending]
        # GoogleTest 1.10 calls a suite passed although its set-up failed.
        if self._suite_asserted or not (passed or unclear):
            suite.fault = self._suite_message or "its set-up or tear-down failed"
        elif passed:
            for case in unclear:
                case.ending = Ending.SKIPPED
        elif len(unclear) == 1 and not self._suite_message:
            unclear[0].ending = Ending.FAILED
        elif self._suite_message and all(case.message == self._suite_message for case in unclear):
            suite.fault = self._suite_message


def digits(number: str) -> str:
    return re.sub("[^0-9]", "", number)


def _seconds(fields: str) -> float:
    if fields.endswith("=0ms"):
        return 0.0
    elapsed = ELAPSED.search(fields)
    return int(digits(elapsed[1])) / 1000 if elapsed else 0.0


def _extend(message: str, more: str) -> str:
    return (f"{message}\n{more}" if message and more else message or more)[:MAX_MESSAGE]
