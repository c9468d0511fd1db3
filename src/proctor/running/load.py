"""`--test-load`."""

import math
import os

AVERAGED_SECONDS = 60.0
"""Of the kernel's first load average."""


class LoadLimit:
    """The average lags, so our own share of it is replaced by what we run now."""

    def __init__(self, limit: int, now: float) -> None:
        self._limit = limit
        self._own = 0.0
        self._running = 0
        self._since = now

    def has_room(self, running: int, now: float) -> bool:
        """One process may always run, so that the run ends."""
        kept = math.exp((self._since - now) / AVERAGED_SECONDS)
        self._own = self._own * kept + self._running * (1 - kept)
        self._running, self._since = running, now
        others = max(0.0, os.getloadavg()[0] - self._own)
        return not running or round(others) + running < self._limit
