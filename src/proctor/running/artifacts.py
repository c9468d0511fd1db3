"""What a process leaves: each case's part of a shared log, attachments, a resource spec."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from proctor.execution.output import log_name, sanitizer_report
from proctor.frameworks.registry import framework_of
from proctor.model.errors import ProctorError
from proctor.model.evidence import Ending, Outcome, Trace
from proctor.model.recipe import ResourceSpec
from proctor.model.results import Result, amended, details_of
from proctor.model.test import FAILURES, Attachments, Test
from proctor.model.work import Batch

MOST_LOGS_OF_A_PROCESS = 1000


def divide_log(folder: Path, batch: Batch, outcome: Outcome) -> None:
    """Writes a log of its own for each case of a shared process that needs one.

    Stdout is no evidence, so where the framework's marks are missing the whole log stays.
    """
    first, trace = batch.first, outcome.trace
    if batch.is_alone or not (outcome.log and trace) or any(suite.fault for suite in trace.suites):
        return
    wanted = set(_unpassed(trace))
    if first.is_split and batch.is_mixed:
        wanted.update(
            test.case or "" for test in batch.tests[: MOST_LOGS_OF_A_PROCESS - len(wanted)]
        )
    if not (wanted or outcome.sanitizer or outcome.out_of_memory):
        return
    ran = _ran(trace)
    if len(ran) < 2:
        return
    with suppress(OSError):
        output = (folder / outcome.log).read_bytes()
        for case, part in _parts(first, output, ran):
            if outcome.sanitizer and (line := sanitizer_report(part)):
                outcome.case_sanitizers[case] = line
            if outcome.out_of_memory and (line := _out_of_memory_line(part)):
                outcome.cases_out_of_memory[case] = line
            if case in wanted and len(outcome.case_logs) < MOST_LOGS_OF_A_PROCESS:
                name = log_name(outcome.number, f"{len(outcome.case_logs) + 1}-{case}")
                (folder / name).write_bytes(part)
                outcome.case_logs[case] = name


def _out_of_memory_line(output: bytes) -> str | None:
    from proctor.support.gpu_memory import out_of_memory_line

    return out_of_memory_line(output)


def generated_spec(test: Test, outcome: Outcome) -> ResourceSpec | None:
    """Returns the resource spec that the test wrote. If it is unusable, the outcome says why."""
    if not (test.attachments and test.attachments.resource_spec):
        return None
    from proctor.sources.ctest.resource_spec import read_spec

    try:
        return read_spec(test.attachments.resource_spec)
    except ProctorError as error:
        outcome.unusable = str(error)
        return None


def with_attachments(folder: Path, wanted: Attachments, result: Result) -> Result:
    """Copies a test's attached files into the run folder, and returns a result that names them."""
    if wanted.measurements:
        measured = details_of(result).measurements | dict(wanted.measurements)
        result = amended(result, measurements=measured)
    files = wanted.files + (wanted.files_on_failure if result.status in FAILURES else ())
    if result.process is None or not files:
        return result
    home = Path("attachments", Path(log_name(result.process, result.name)).stem)
    copies: list[str] = []
    for index, file in enumerate(dict.fromkeys(files)):
        name = os.path.basename(file)
        copy = home / (f"{index}-{name}" if str(home / name) in copies else name)
        try:
            (folder / home).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / copy)
            copies.append(str(copy))
        except OSError as error:
            note = f"cannot attach {file}: {error.strerror or error}"
            result = replace(result, message=f"{result.message}\n{note}".strip())
    return amended(result, attachments=copies)


def _unpassed(trace: Trace) -> list[str]:
    failed = [case.name for case in trace.cases if case.ending >= Ending.FAILED]
    return [*failed, trace.running] if trace.running else failed


def _ran(trace: Trace) -> list[str]:
    return [case.name for case in trace.cases] + ([trace.running] if trace.running else [])


def _parts(first: Test, output: bytes, ran: list[str]) -> list[tuple[str, bytes]]:
    """Returns each case with its part of the output, or nothing if a start line is missing.

    A part runs from the case's line on the first rank to print it to the next case's on the last.
    """
    marks = list(map(framework_of(first.recipe).start_line, ran))
    starts, position = [], 0
    for mark in marks:
        if mark is None or (position := output.find(mark, position)) < 0:
            return []
        starts.append(position)
        position += 1  # The next case may have the same line, if it is in another suite.
    ends = starts[1:]
    if first.recipe.command.mpi:
        ends = [output.rfind(mark or b"") for mark in marks[1:]]
    spans = zip(ran, [0, *starts[1:]], [*ends, len(output)], strict=True)
    return [(case, output[start:end]) for case, start, end in spans]
