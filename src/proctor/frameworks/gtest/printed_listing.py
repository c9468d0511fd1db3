"""Reads the list of cases that GoogleTest prints, which takes it far less than a list in JSON.

The printed list may be mixed with the output of `main`, and does not say whether a default filter
hides cases. So the process writes JSON too, as the first of very many shards. GoogleTest then still
prints every case, but its JSON is only an outline: the suites, the total and the first case.
"""

import io
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from proctor.frameworks.base import Listing
from proctor.frameworks.gtest.report import read_outline
from proctor.model.command import Environment

FIRST_CASE_ONLY: Environment = (("GTEST_TOTAL_SHARDS", "1000000000"), ("GTEST_SHARD_INDEX", "0"))
INDENT = "  "


def read_printed_listing(file: Path, stdout: bytes) -> Listing | None:
    """Returns the printed cases, or None unless the outline in `file` bears them out."""
    outline = read_outline(file)
    if outline is None or not outline.cases:
        return None
    lines = io.TextIOWrapper(io.BytesIO(stdout), "utf-8", errors="replace", newline="\n")
    first = outline.cases[0]
    headings = {f"{suite}." for suite in outline.suites}

    def precedes_list(line: str) -> bool:
        return not (_heading(line) in headings and first.startswith(_heading(line)))

    names, is_last = _cases(dropwhile(precedes_list, lines), headings)
    # If the outline has all cases, `main` may have taken our variables to make only a part of them.
    if len(names) <= len(outline.cases) or names[: len(outline.cases)] != outline.cases:
        return None
    is_complete = len(names) == outline.total
    # Where a filter hides cases, no total confirms the list, so no other output may follow it.
    is_filtered = len(names) < outline.total and is_last
    may_end_in_message = " " in names[-1]
    if may_end_in_message or not (is_complete or is_filtered):
        return None
    return Listing(list(dict.fromkeys(names)), is_complete)


def _cases(lines: Iterator[str], headings: set[str]) -> tuple[list[str], bool]:
    """Returns the cases up to the first line of other output, and whether there is no such line."""
    names: list[str] = []
    heading = ""
    for line in lines:
        if line.startswith(INDENT) and line.endswith("\n"):
            names.append(heading + line[len(INDENT) : -1].partition("  # GetParam() = ")[0])
        elif (heading := _heading(line)) not in headings:
            return names, False
    return names, True


def _heading(line: str) -> str:
    return line[:-1].partition("  # TypeParam = ")[0]
