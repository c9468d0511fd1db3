"""Dividing a selection into shards that every machine computes alike.

The division depends only on ids, links, a bare program's own order and the timings file.
Weights are whole microseconds, so that no rounding can differ between machines.
"""

import heapq
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from proctor.frameworks.registry import shard_variables
from proctor.model.policy import Expect
from proctor.model.results import Shard
from proctor.model.test import Role, Status, Test
from proctor.planning.digest import plan_digest
from proctor.planning.shards.groups import find_ties
from proctor.support import globs, messages
from proctor.support.names import some

# Up to this many tests are dealt one by one. More are dealt in blocks of neighbouring names,
# which a few prefix globs can select.
SINGLY_DEALT = 5000
BLOCKS_PER_SHARD = 48
CASE_OVERHEAD = 100
LONGEST_SECONDS = 1e7
DWARFING_SHARE = 1.5
SHORTEST_TO_DWARF = 1_000_000
DRIVER_ADVICE = "If it is a script that starts GoogleTest, give it the override driver = true"


class _Piece(Struct, frozen=True):
    """What goes to one shard together."""

    weight: int
    ids: list[str]
    copies: frozenset[str] = frozenset()


def divide(
    tests: list[Test], shard: tuple[int, int], timings: str | None, in_turn: bool = False
) -> tuple[list[Test], str, Shard]:
    """Returns this shard's tests in their given order, the whole plan's digest, and its record.

    With `in_turn`, few enough tests are dealt one to each shard in turn, as a program itself does.
    """
    index, count = shard
    ties = find_ties(tests)
    weights = _weights(tests, timings)
    drivers, common = _take_drivers(tests, ties.loose)
    weights |= dict.fromkeys(drivers, 0)
    fair_share = sum(weights.values()) // count
    grain = fair_share // BLOCKS_PER_SHARD if len(tests) > SINGLY_DEALT else 0
    pieces = [_Piece(_weigh(ids, weights), ids, copies) for ids, copies in ties.groups]
    for copies, ids in ties.loose.items():
        weight = _weigh(ids, weights)
        if copies - ties.everywhere and weight + _weigh(copies, weights) <= fair_share // 2:
            # Dividing the few users of a fixture would only repeat its set-up.
            pieces.append(_Piece(weight, ids, copies))
        else:
            pieces += (_Piece(*block, copies) for block in _blocks(sorted(ids), weights, grain))

    if in_turn and not (timings or ties.groups) and len(tests) <= SINGLY_DEALT:
        ids = [test.id for test in sorted(tests, key=attrgetter("is_disabled"))]
        shares = [set(ids[start::count]) for start in range(min(count, len(ids)))]
    else:
        shares = _deal(pieces, weights, count)
    _warn_of_giant(tests, pieces, fair_share, count, is_timed=bool(timings))
    own = common | (shares[index - 1] if index <= len(shares) else set())
    mine = [_part(test, shard) if test.id in drivers else test for test in tests if test.id in own]
    planned = [test.id for test in mine]
    copied = [test_id for test_id in planned if test_id in ties.copyable or test_id in drivers]
    digest = plan_digest(count, [*shares, common] if common else shares)
    return mine, digest, Shard(index, count, len(tests), planned, copied)


def _take_drivers(
    tests: list[Test], loose: dict[frozenset[str], list[str]]
) -> tuple[set[str], set[str]]:
    """Takes the drivers that can run in every shard out of `loose`.

    Returns their ids, and the same with the ids of their copies.
    """
    drivers = (test for test in tests if test.role is Role.DRIVER and not test.obstacle)
    # Of one that is expected to fail, most parts would pass.
    marked = {test.id for test in drivers if test.policy.expect is not Expect.FAIL}
    if not marked:
        return set(), set()
    common: set[str] = set()
    for copies, ids in list(loose.items()):
        if found := marked.intersection(ids):
            common |= found | copies
            loose[copies] = [test_id for test_id in ids if test_id not in found]
            if not loose[copies]:
                del loose[copies]
    return marked & common, common


def _part(driver: Test, shard: tuple[int, int]) -> Test:
    variables = shard_variables(*shard)
    command = replace(driver.recipe.command, env=driver.recipe.command.env + variables)
    # The first shard gets the first case, so only there does an empty part show a bad filter.
    policy = replace(driver.policy, allow_empty=True) if shard[0] > 1 else driver.policy
    return replace(driver, recipe=replace(driver.recipe, command=command), policy=policy)


def _warn_of_giant(
    tests: list[Test], pieces: list[_Piece], fair_share: int, count: int, is_timed: bool
) -> None:
    """Warns of entries that cannot be divided and unbalance the shards.

    Without timings, all that shows is that some shards get nothing.
    """
    if is_timed:
        least = max(DWARFING_SHARE * fair_share, SHORTEST_TO_DWARF)
        giants = {test_id for piece in pieces if piece.weight > least for test_id in piece.ids}
        effect = "it takes far longer than a shard should"
    else:
        giants = {i for piece in pieces for i in piece.ids} if len(pieces) < count else set()
        effect = f"{count - len(pieces)} of the {count} shards get none of these tests"
    if names := [t.name for t in tests if t.id in giants and not (t.case or t.obstacle)]:
        messages.warn(f"{cannot_divide(names)}, and {effect}. {DRIVER_ADVICE}")


def cannot_divide(names: list[str]) -> str:
    return f"{some(names)} cannot be divided"


def _weights(tests: list[Test], timings: str | None) -> dict[str, int]:
    """Returns each test's weight, by its id.

    A test that the timings lack weighs as much as the average of those that they have.
    """
    known = _durations(tests, timings) if timings else {}
    if timings and tests and not known:
        messages.warn(
            f"{timings} has a duration for none of the selected tests, so shards get equal numbers "
            "of tests; take timings from `proctor merge --json` of an earlier run of these shards"
        )
    usual = sum(known.values()) // len(known) if known else 1
    return {test.id: known.get(test.id, usual) for test in tests}


def _durations(tests: list[Test], path: str) -> dict[str, int]:
    """Returns the microseconds of each test that a timings file knows.

    A test is sought by id; else it has a share of its entry's time; else it is sought by name.
    """
    from proctor.support.result_file import read_report

    ran = [result for result in read_report(path).tests if result.status is not Status.NOT_RUN]
    by_id = {result.id: result.duration for result in ran}
    by_name = {result.name: result.duration for result in sorted(ran, key=attrgetter("duration"))}
    sizes = Counter(test.entry for test in tests)
    durations = {}
    for test in tests:
        if test.id not in by_id and test.entry in by_id:
            seconds: float | None = by_id[test.entry] / sizes[test.entry]
        else:
            seconds = by_id.get(test.id, by_name.get(test.name))
        if seconds is not None:
            durations[test.id] = round(min(max(seconds, 0), LONGEST_SECONDS) * 1e6) + CASE_OVERHEAD
    return durations


def _weigh(ids: Iterable[str], weights: dict[str, int]) -> int:
    return sum(map(weights.__getitem__, ids))


def _blocks(ids: list[str], weights: dict[str, int], grain: int) -> Iterator[tuple[int, list[str]]]:
    """Cuts sorted ids into runs that weigh about `grain`, where neighbours differ the most."""
    before = [0, *accumulate(map(weights.__getitem__, ids))]
    start = 0
    while start < len(ids):
        earliest = bisect_left(before, before[start] + grain // 2, start + 1)
        latest = max(earliest, bisect_left(before, before[start] + grain * 3 // 2, start + 1) - 1)
        end = len(ids) if latest >= len(ids) else globs.widest_gap(ids, earliest, latest)
        yield before[end] - before[start], ids[start:end]
        start = end


def _deal(pieces: list[_Piece], weights: dict[str, int], count: int) -> list[set[str]]:
    """Returns the ids of each shard's tests.

    Heaviest first, each to the lightest shard. Shards that get nothing are left off the end.
    """

    def rank(piece: _Piece) -> tuple[int, str]:
        return -piece.weight - _weigh(piece.copies, weights), min(piece.ids)

    shares: list[set[str]] = [set() for _ in range(min(count, len(pieces)))]
    loads = [(0, number) for number in range(len(shares))]
    for piece in sorted(pieces, key=rank):
        load, number = loads[0]
        new_copies = piece.copies - shares[number]
        shares[number].update(piece.ids, new_copies)
        heapq.heapreplace(loads, (load + piece.weight + _weigh(new_copies, weights), number))
    return shares
