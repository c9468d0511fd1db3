"""Which limit holds for a test: an override's, else its own, else `--timeout`, else the default.

The planner calls `overridden` last, with the `timeout` of the last override that names the test.
"""

from msgspec.structs import replace

from proctor.model.recipe import Limit


def of_test(declared: Limit, timeout: float | None) -> Limit:
    """Returns the limit of a test, given the value of `--timeout`."""
    if declared.own is not None:
        return declared
    return replace(declared, own=declared.default if timeout is None else timeout)


def of_split_cases(declared: Limit, timeout: float | None) -> Limit:
    """Returns the limit of a split entry's cases.

    The entry's limit becomes their budget, and `--timeout` holds for each.
    """
    by_default = declared.default if timeout is None else 0.0
    return Limit(
        own=timeout or 0.0,
        includes_startup=False,
        signal=declared.signal,
        grace=declared.grace,
        budget=by_default if declared.own is None else declared.own,
    )


def overridden(limit: Limit, seconds: float) -> Limit:
    """Returns the limit under an override's `timeout`, which also takes the place of a budget."""
    return replace(limit, own=seconds, budget=0.0)
