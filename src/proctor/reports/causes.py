"""Grouping failures that look alike."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from proctor.model.results import Result
from proctor.model.test import Status
from proctor.reports.logs import read_excerpt
from proctor.reports.outcome import never_started
from proctor.reports.text import headline

PLACE = r"(?<!\S)\S+\.[A-Za-z+]+:\d+"
VARYING = r"0x[0-9a-f]+|\d+\.\d+|\d{4,}"
COMPLAINT = r"(?i)error|fail|fatal|assert|exception|what\(\)|fault\b"
GOOGLETEST_BANNER = r"\[[ =A-Z-]{10}\]|Note: Google Test|\s*\d+ FAILED TEST"
LOGS_CONSULTED = 2000
LOG_BYTES = 8000
LINE_WIDTH = 400


class Cause(NamedTuple):
    title: str
    failures: list[Result]


def group_by_cause(failed: Iterable[Result], folder: str) -> list[Cause]:
    """By status and assertion. A message such as "exit code 1" gets a line of the log added."""
    causes: dict[tuple[Status, str], Cause] = {}
    for index, result in enumerate(failed):
        line, clue = result.message[:LINE_WIDTH].partition("\n")[0], ""
        vague = result.status is not Status.TIMEOUT and not re.search(PLACE, line)
        if vague and result.log and index < LOGS_CONSULTED:
            clue = _first_complaint(Path(folder, result.log))
        key = (result.status, _signature(result, f"{line} {clue}"))
        if key not in causes:
            title = headline(f"{line}: {clue}" if clue else result.message, 200)
            causes[key] = Cause(title or result.status.value, [])
        causes[key].failures.append(result)
    return list(causes.values())


def _first_complaint(log: Path) -> str:
    lines = read_excerpt(log, LOG_BYTES).split("\n") if os.path.exists(log) else []
    own = (line[:LINE_WIDTH] for line in lines if not re.match(GOOGLETEST_BANNER, line))
    return next((line for line in own if re.search(COMPLAINT, line)), "")


def _signature(result: Result, line: str) -> str:
    if never_started(result):
        return line
    if place := re.search(PLACE, line):
        return place[0]
    words = (word for word in line.split() if word.strip("'\":,.") != result.name)
    return re.sub(VARYING, "", " ".join(words))
