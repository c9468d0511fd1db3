"""Properties of the division into shards, on made-up selections."""

import random
from collections import Counter
from itertools import pairwise

import msgspec
import pytest

from proctor.model.command import Command
from proctor.model.recipe import Recipe
from proctor.model.results import Result, RunInfo, make_report
from proctor.model.test import Links, Role, Status, Test
from proctor.planning.shards.divide import divide

RECIPE = Recipe(Command(("true",)))


def make_test(name, entry=None, preflight=False, **links):
    links, role = Links(**links), Role.PREFLIGHT if preflight else Role.TEST
    return Test(name, name, "s", RECIPE, links=links, role=role, entry=entry or name)


def write_timings(path, durations):
    results = [
        Result(name, name, "s", Status.PASSED, time, 1, "") for name, time in durations.items()
    ]
    report = make_report(RunInfo(complete=True, exit_code=0, plan=""), results, [])
    path.write_bytes(msgspec.json.encode(report))
    return str(path)


def all_shards(tests, count, timings=None):
    return [divide(tests, (index, count), timings) for index in range(1, count + 1)]


def random_selection(draw):
    tests = []
    for number in range(draw.randint(1, 25)):

        def some(names, chance):
            return tuple(name for name in names if draw.random() < chance)

        links = {
            "depends": some([*(f"e{n}" for n in range(number)), "unselected"], 0.03),
            "requires": some("fgh", 0.15),
            "sets_up": some("fgh", 0.06),
            "cleans_up": some("fgh", 0.04),
        }
        preflight = number == 0 and draw.random() < 0.3
        cases = [f"::c{n}" for n in range(draw.randint(2, 9))] if draw.random() < 0.2 else [""]
        entry = f"e{number}"
        tests += [
            make_test(entry + c, entry, preflight, **({} if preflight else links)) for c in cases
        ]
    return tests


def must_accompany(test, other):
    links = test.links
    fixtures = {*other.links.sets_up, *other.links.cleans_up}
    cleans_up_after = set(links.cleans_up) & set(other.links.requires)
    return (
        other.is_preflight
        or (other.entry != test.entry and bool(fixtures & set(links.requires)))
        or (other.entry in links.depends and not cleans_up_after)
    )


def test_shards_partition_any_selection_exactly(tmp_path):
    for seed in range(400):
        draw = random.Random(seed)
        tests, count = random_selection(draw), draw.randint(1, 8)
        known = {test.id: draw.paretovariate(1) - 1 for test in tests[draw.randint(0, 1) :: 2]}
        timings = write_timings(tmp_path / "t.json", known) if known and seed % 2 else None
        shards = all_shards(tests, count, timings)

        times = Counter(test.id for mine, _, _ in shards for test in mine)
        assert times.keys() == {test.id for test in tests}, seed
        for test in tests:
            if not (test.links.sets_up or test.links.cleans_up or test.is_preflight):
                assert times[test.id] == 1, seed
        for mine, plan, record in shards:
            absent = [test for test in tests if test not in mine]
            assert not any(must_accompany(test, other) for test in mine for other in absent), seed
            assert mine == [test for test in tests if test in mine]
            assert (plan, record.total) == (shards[0][1], len(tests))
            assert record.planned == [test.id for test in mine]
            assert {name for name in record.planned if times[name] > 1} <= set(record.copies)

        draw.shuffle(tests)
        assert divide(tests, (1, count), timings)[1] == shards[0][1], seed


@pytest.mark.parametrize("timed", [False, True])
def test_a_large_selection_is_dealt_exactly_and_evenly_in_blocks(tmp_path, timed):
    draw = random.Random(1)
    names = sorted(f"Suite{n // 50}.case_{n}" for n in range(20_000))
    durations = {name: min(draw.paretovariate(1.2), 300) if timed else 1 for name in names}
    timings = write_timings(tmp_path / "t.json", durations) if timed else None
    shards = [record.planned for *_, record in all_shards(list(map(make_test, names)), 6, timings)]

    assert sorted(name for shard in shards for name in shard) == names
    loads = [sum(map(durations.get, shard)) for shard in shards]
    assert max(loads) <= 1.02 * sum(loads) / 6
    owner = {name: number for number, shard in enumerate(shards) for name in shard}
    assert sum(owner[one] != owner[other] for one, other in pairwise(names)) < 600


def test_timings_balance_a_heavy_tail(tmp_path):
    draw = random.Random(2)
    durations = {f"case{n}": 0.005 * min(draw.paretovariate(1.2), 300) for n in range(1000)}
    timings = write_timings(tmp_path / "t.json", durations)
    shards = all_shards(list(map(make_test, durations)), 6, timings)
    loads = [sum(map(durations.get, record.planned)) for *_, record in shards]
    assert max(loads) <= 1.05 * sum(loads) / 6


def test_a_fixture_with_few_users_is_not_repeated():
    tests = [make_test(f"run{n}", sets_up=(f"f{n}",)) for n in range(20)]
    tests += [make_test(f"check{n}{k}", requires=(f"f{n}",)) for n in range(20) for k in "ab"]
    assert [len(mine) for mine, _, _ in all_shards(tests, 4)] == [15] * 4


def test_the_plan_tells_selection_count_and_division(tmp_path):
    tests = list(map(make_test, "abcd"))
    timings = write_timings(tmp_path / "t.json", {"a": 9, "b": 1, "c": 1, "d": 1})
    plans = [
        divide(tests, (1, 1), None),
        divide(tests[1:], (1, 1), None),
        divide(tests, (1, 2), None),
        divide(tests, (1, 2), timings),
        divide(tests, (1, 5), None),
        divide(tests, (1, 6), None),
    ]
    assert len({plan for _, plan, _ in plans}) == len(plans)
