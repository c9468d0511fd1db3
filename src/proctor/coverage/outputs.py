"""The files and totals of a report, which are the same for every compiler."""

import shutil
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

FOLDER = "report"
INDEX = "index.html"
FUNCTIONS = "function_coverage_report.txt"
LCOV = "coverage.lcov"
GCOVR_JSON = "coverage.json"
LLVM_PAGES = "coverage"
GCOVR_PAGES = ("index.*.html", "index.css", "index.js")


class Count(Struct):
    count: int
    covered: int


class Summary(NamedTuple):
    totals: dict[str, Count]
    """The totals by measure, such as "lines"."""
    merged: int
    """The number of raw files that were read."""
    lost: int

    def describe_totals(self) -> str:
        return ", ".join(
            f"{total.covered / total.count:.2%} of {measure} ({total.covered}/{total.count})"
            for measure, total in self.totals.items()
            if total.count
        )


def clear(report: Path) -> None:
    """Removes an earlier report, which must not pass for this run's."""
    for pattern in (INDEX, FUNCTIONS, LCOV, GCOVR_JSON, *GCOVR_PAGES):
        for file in report.glob(pattern):
            file.unlink()
    shutil.rmtree(report / LLVM_PAGES, ignore_errors=True)
