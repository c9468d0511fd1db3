"""Many names in one argument."""

from collections.abc import Callable, Sequence

from proctor.frameworks.base import LONGEST_ARGUMENT
from proctor.frameworks.xml_events.names import spellings

MOST_COMPARISONS = 5_000_000
"""A program tries each name on each of its cases before it runs one. This takes it seconds."""
FEWEST_NAMES = 50


def joined(cases: Sequence[str], known: int, pattern: Callable[[str], str]) -> tuple[str, int]:
    """The patterns of the first cases, with commas between them, and the number of those cases."""
    most = max(FEWEST_NAMES, MOST_COMPARISONS // max(known, len(cases)))
    patterns: list[str] = []
    size = 0
    for case in cases[:most]:
        text = ",".join(map(pattern, spellings(case)))
        size += len(text.encode(errors="surrogateescape")) + 1
        if patterns and size > LONGEST_ARGUMENT:
            break
        patterns.append(text)
    return ",".join(patterns), len(patterns)
