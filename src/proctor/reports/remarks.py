"""Tests that did not fail the run and still deserve a look, grouped by why."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from proctor.model.results import Details, Result
from proctor.model.test import Status
from proctor.reports.causes import PLACE, title


class Remark(NamedTuple):
    title: str
    tests: list[Result]


def group_remarks(results: Iterable[Result]) -> list[Remark]:
    """Skips come last, the commonest reason first. Reasons that differ only in numbers are one."""
    notes: dict[str, list[Result]] = {}
    skips: dict[str, list[Result]] = {}
    likeness = cache(lambda message: re.sub(r"\d+", "", _skip_title(message)))
    for result in results:
        details = result.details
        if details and details.expected is not None:
            heading = "Expected to " + ("fail" if result.status is Status.SKIPPED else "be flaky")
            notes.setdefault(title(f"{heading}: {details.expected}"), []).append(result)
        elif result.status is Status.SKIPPED:
            skips.setdefault(likeness(result.message), []).append(result)
        elif result.status is Status.FLAKY:
            notes.setdefault("Flaky: failed, then passed", []).append(result)
        if details:
            for heading in _headings(details):
                notes.setdefault(heading, []).append(result)
    commonest = sorted(skips.values(), key=len, reverse=True)
    return [
        *(Remark(heading, tests) for heading, tests in notes.items()),
        *(Remark(_skip_title(tests[0].message), tests) for tests in commonest),
    ]


def _headings(details: Details) -> Iterator[str]:
    if details.order_dependent:
        yield "Order-dependent: passes alone, and fails after other cases"
    if details.sanitizer:
        yield "A sanitizer reported an error"
    if details.unwatched:
        yield title(f"Judged by its exit code alone: {details.unwatched}")
    if details.leaked:
        yield "Left children behind, which were removed"


def _skip_title(message: str) -> str:
    reason = title(re.sub(rf"^{PLACE}:?\s*(?:Skipped\s*(?:\n|$))?", "", message[:1000]))
    return f"Skipped: {reason}" if reason else "Skipped, with no reason given"
