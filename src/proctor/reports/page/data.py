"""A run as the page's script wants it: columns, with what repeats stored once."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from proctor.model.results import Details, Report, Result
from proctor.reports import outcome
from proctor.reports.causes import group_by_cause
from proctor.reports.logs import LogBudget
from proctor.reports.text import one_line, printable

FAILURE_LOG_BYTES = 128_000
ALL_FAILURE_LOG_BYTES = 16_000_000
OTHER_LOG_BYTES = 8000
OTHER_LOGS = 250
ATTACHMENT_BYTES = 2_000_000
ALL_ATTACHMENT_BYTES = 16_000_000


def page_data(report: Report, failed: list[Result]) -> dict[str, object]:
    tests = report.tests
    position = {id(result): index for index, result in enumerate(tests)} if failed else {}
    causes = group_by_cause(failed, report.run.folder)
    # The first of each cause gets room before the second of any.
    by_need = [cause.failures[0] for cause in causes] + failed + outcome.flaky(report)
    return {
        "folder": one_line(report.run.folder.removeprefix(f"{report.run.cwd or '.'}/")),
        "duration": report.run.duration,
        "names": [one_line(result.name) for result in tests],
        "durations": [round(result.duration, 4) for result in tests],
        "attempts": [result.attempts for result in tests],
        "process": [result.process for result in tests],
        "status": _column(result.status.value for result in tests),
        "suite": _column(result.suite for result in tests),
        "message": _column(result.message for result in tests),
        "log": _column(result.log or "" for result in tests),
        "node": _column(result.node or "" for result in tests),
        "labels": _column(", ".join(result.labels) for result in tests),
        "details": {i: _details(one.details) for i, one in enumerate(tests) if one.details},
        "causes": [
            {"title": cause.title, "tests": [position[id(result)] for result in cause.failures]}
            for cause in causes
        ],
        "logs": _logs(report, by_need),
        "attachments": _attachments(Path(report.run.folder), by_need + tests),
        "processes": [
            {
                "number": process.number,
                "label": one_line(process.label),
                "worker": process.worker,
                "node": one_line(process.node or ""),
                "gpus": [one_line(gpu) for gpu in process.gpus],
                "start": round(process.start, 4),
                "end": round(process.end, 4),
                "startup": round(process.startup, 4),
                "tests": process.tests,
            }
            for process in report.processes
        ],
    }


def _column(values: Iterable[str]) -> dict[str, object]:
    distinct: dict[str, int] = {}
    indices = [distinct.setdefault(value, len(distinct)) for value in values]
    return {"values": [printable(value) for value in distinct], "indices": indices}


def _details(details: Details) -> dict[str, object]:
    facts = [f"{name}: {value}" for name, value in details.measurements.items()]
    facts += [f"left behind, and removed: {child}" for child in details.leaked]
    fields = {
        "repeat": printable(details.repeat or ""),
        "novelty": outcome.NOVELTY[details.known],
        "attachments": [printable(path) for path in details.attachments],
        "facts": [one_line(fact) for fact in facts],
        "failedIn": None if details.failed_in is None else [details.failed_in],
    }
    return {name: value for name, value in fields.items() if value}


def _logs(report: Report, by_need: list[Result]) -> list[tuple[str, str]]:
    budget = LogBudget(report.run.folder, FAILURE_LOG_BYTES, ALL_FAILURE_LOG_BYTES)
    texts = {log: budget.read(log) for log in dict.fromkeys(one.log for one in by_need) if log}
    every = dict.fromkeys(result.log for result in report.tests)
    others = [log for log in every if log and log not in texts][:OTHER_LOGS]
    budget = LogBudget(report.run.folder, OTHER_LOG_BYTES, 2 * OTHER_LOGS * OTHER_LOG_BYTES)
    texts.update((log, budget.read(log)) for log in others)
    return [(printable(log), text) for log, text in texts.items()]


def _attachments(folder: Path, by_need: list[Result]) -> list[tuple[str, str]]:
    """The contents of those that fit, in base64. The page names the others by their paths."""
    paths = (path for result in by_need if result.details for path in result.details.attachments)
    room = ALL_ATTACHMENT_BYTES
    contents = []
    for path in dict.fromkeys(paths):
        file = folder / path
        with suppress(OSError):
            if file.is_file() and (size := file.stat().st_size) <= min(room, ATTACHMENT_BYTES):
                contents.append((printable(path), base64.b64encode(file.read_bytes()).decode()))
                room -= size
    return contents
