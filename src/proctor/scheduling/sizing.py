"""How much one process takes from a pool: few start-ups, and workers that end together."""

from math import ceil

from proctor.model.test import Test
from proctor.scheduling.pools import FIRST_DEAL, Pool

LONGEST_BATCH = 60.0
"""Passes are final only when their process ends, so an interruption costs this much at most."""
WORK_FOR_A_STARTUP = 20
"""Unless the start-up would then take more than one part in so many."""
MOST_CASES = 500_000
"""The report of each takes about a kilobyte, in its program and then in proctor."""
BLIND_CASES_FOR_A_SECOND = 400
"""Of start-up, while nothing is known of the cases."""
MOST_SCATTERED = 500
"""More cases from all over a pool would make its selections long, and slow to apply."""
BLIND_SHARE = 0.8
GUESSED_SHARE = 0.4
"""While durations are guesses, a batch takes this much of its fair share and leaves the rest."""
GUESSED_STARTUPS = 10
"""A share that is no longer than so many start-ups is not worth dividing."""
GROWTH_IN_ORDER = 8
TAIL_SLACK_SECONDS = 0.02


def blind_size(cases: int, workers: int, startup: float) -> int:
    share = ceil(cases / workers)
    worth_it = min(share * (BLIND_SHARE if workers > 1 else 1), BLIND_CASES_FOR_A_SECOND * startup)
    return min(share, max(FIRST_DEAL, ceil(worth_it)))


def cut_in_order(pool: Pool) -> list[Test]:
    """Takes the pool's next cases for one process.

    The next cases are no fair sample of the rest, so batches grow by steps.
    """
    most = max(blind_size(len(pool), 1, pool.startup), pool.sample_size * GROWTH_IN_ORDER)
    return pool.cut_in_order(most, _longest(pool))


def cut(pool: Pool, width: int, busy: list[float], seconds: float, blind: int) -> list[Test]:
    """Takes the cases for one process from the pool.

    Of `width` workers, some are `busy` for so long. `seconds` and `blind` cases await them.
    """
    idle = max(1, width - len(busy))
    if pool.is_blind:
        size = blind_size(blind, idle, pool.startup)
        return (
            pool.deal(size)
            if size <= MOST_SCATTERED or size >= len(pool)
            else pool.neighbours(size)
        )
    share = _fair_share(seconds, busy, idle)
    if pool.is_guessed and width > 1:
        share = max(share * GUESSED_SHARE, min(share, GUESSED_STARTUPS * pool.startup + 0.05))
    if idle == 1 and pool.seconds <= share + pool.startup + TAIL_SLACK_SECONDS:
        # What it left over would have to wait for a worker, and then for a start-up.
        share = pool.seconds
    # A process that runs less than a quarter of its start-up is not worth starting.
    return pool.cut(max(min(share, _longest(pool)), pool.startup / 4), MOST_CASES)


def _longest(pool: Pool) -> float:
    return max(min(LONGEST_BATCH, pool.longest_batch), WORK_FOR_A_STARTUP * pool.startup)


def _fair_share(work: float, busy: list[float], idle: int) -> float:
    """Returns the seconds of work that an idle worker takes, if all are to end together."""
    sharing = idle
    for left in sorted(busy):
        if left >= work / sharing:
            break
        work += left
        sharing += 1
    return work / sharing
