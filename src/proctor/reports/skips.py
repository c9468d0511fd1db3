"""Grouping skipped tests by their reason."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from proctor.model.results import Result
from proctor.model.test import Status
from proctor.reports.outcome import details_of
from proctor.reports.text import headline

PLACE = r"\A\S+:\d+: (Skipped\s*)?"


def group_by_reason(results: Iterable[Result]) -> list[tuple[str, list[Result]]]:
    """Largest first. Messages that differ only in numbers or the test's name are one reason."""
    groups: dict[str, list[Result]] = defaultdict(list)
    skipped = Status.SKIPPED
    for result in results:
        if result.status is skipped:
            said = result.message
            if result.name in said:
                said = " ".join(w for w in said.split() if w.strip("'\":,.") != result.name)
            groups[details_of(result).expected or _kind(said)].append(result)
    ordered = sorted(groups.values(), key=len, reverse=True)
    return [(_reason(group[0]), group) for group in ordered]


@lru_cache(maxsize=1024)
def _kind(message: str) -> str:
    return re.sub(r"\b\d+\b", "", re.sub(PLACE, "", message[:400]))


def _reason(result: Result) -> str:
    if expected := details_of(result).expected:
        return headline(f"expected to fail: {expected}")
    return headline(re.sub(PLACE, "", result.message)) or "no reason given"
