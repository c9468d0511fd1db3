"""`--test-load`."""

import os
from collections.abc import Collection

UNSEEN_SECONDS = 30.0
"""The load average takes about this long to show most of a new process."""


def has_room(limit: int, ages: Collection[float]) -> bool:
    """`ages` are those of our running processes. One may always run, so that the run ends."""
    return not ages or os.getloadavg()[0] + sum(age < UNSEEN_SECONDS for age in ages) < limit
