"""What the scheduler and the judge are told before a run: history, isolation, order, retries."""

from collections import defaultdict

from proctor.judging.attempts import Policy
from proctor.model.errors import ProctorError
from proctor.model.test import Recipe, Test
from proctor.options import Options
from proctor.planning.listings import Listings
from proctor.planning.order import serial_order


def policy_for(options: Options) -> Policy:
    mode, times = options.repeat or ("", 1)
    if mode == "until-fail":
        return Policy(options.retries or 0, passes_wanted=times)
    if mode:
        return Policy(times - 1, only_after_timeout=mode == "after-timeout")
    return Policy(options.retries)


def cases_out_of_order(tests: list[Test], alone: set[str], listings: Listings) -> set[str]:
    """A binary runs cases in its own order, so a batch must end where the declared one differs."""
    groups: dict[Recipe, list[Test]] = defaultdict(list)
    for test in serial_order(tests):
        if test.case and test.entry == test.id and test.id not in alone and not test.obstacle:
            groups[test.recipe].append(test)
    shared = {recipe: group for recipe, group in groups.items() if len(group) > 1}
    listings.fetch(shared)
    found: set[str] = set()
    for recipe, group in shared.items():
        try:
            rank = {case: index for index, case in enumerate(listings.fresh(recipe).names)}
        except ProctorError:
            rank = {}
        previous = len(rank)
        for test in group:
            place = rank.get(test.case or "", len(rank))
            if place <= previous or place == len(rank):
                found.add(test.id)
            previous = place
    return found
