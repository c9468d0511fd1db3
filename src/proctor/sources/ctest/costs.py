"""Reads how long a tree's tests have taken under CTest itself."""

import re
from pathlib import Path

from proctor.model.errors import ProctorError
from proctor.support.limits import SizeLimit
from proctor.support.text import read_text

COST_FILE = "Testing/Temporary/CTestCostData.txt"
TIMED_TEST = r"(?m)^(.+) [1-9]\d* (\d{1,9}(?:\.\d+)?(?:e-\d+)?) *$"
"""A name, its number of passes, and their mean seconds."""


def read_costs(tree: str) -> dict[str, float]:
    """Returns the seconds for each name. They only order tests, so what is damaged is left out."""
    try:
        text = read_text(Path(tree, COST_FILE), SizeLimit.CMAKE_SETTINGS, errors="replace")
    except ProctorError:
        return {}
    # The names of the tests that failed follow the rule.
    timed = text.partition("\n---\n")[0]
    return {name: float(seconds) for name, seconds in re.findall(TIMED_TEST, timed)}
