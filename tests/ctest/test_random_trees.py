"""Seeded random trees get the real ctest's verdicts, and at -j1 its order."""

import random

import pytest
from ctest.oracle import VERSIONS, Pair, logged

FIXTURES = ["f0", "f1", "f2"]
SCRIPTS = [
    *["true"] * 4,
    *["echo ok", "echo BAD", "echo ok; exit 1", "exit 7", "kill -SEGV $$", 'test "$MODE" = on'],
    *["printf 'o\\r\\nk'", "echo skip me >&2; exit 1"],
]
PROPERTIES = {
    "WILL_FAIL": ["ON"],
    "DISABLED": ["ON", "OFF"],
    "PASS_REGULAR_EXPRESSION": ["ok", "^o.k", ["never", "BAD"], "(", "^$"],
    "FAIL_REGULAR_EXPRESSION": ["BAD", "o+k", "k*?"],
    "SKIP_REGULAR_EXPRESSION": ["skip"],
    "SKIP_RETURN_CODE": [7, 1],
    "ENVIRONMENT": ["MODE=on", "MODE=o"],
    "ENVIRONMENT_MODIFICATION": ["MODE=string_append:n", "MODE=unset:", "MODE=set:on"],
    "REQUIRED_FILES": ["CTestTestfile.cmake", "missing"],
    "RESOURCE_LOCK": ["x", ["x", "y"]],
    "RUN_SERIAL": ["ON"],
    "PROCESSORS": [2, 9],
    "COST": [1, 2, -1],
    "RESOURCE_GROUPS": ["gpus:1", "2,gpus:1", "gpus:2", "gpus:3"],
}
SPEC = '{"version":{"major":1,"minor":0},"local":[{"gpus":[{"id":"0","slots":2},{"id":"1"}]}]}'
SELECTIONS = [
    [],
    [],
    ["-R", "[0-5]$"],
    ["-E", "[1-4]$"],
    ["-L", "a"],
    ["-LE", "b"],
    ["-L", "b", "-FS", "f0"],
    ["-R", "t1", "-FC", "f[12]"],
]


def random_entries(chance, count):
    """Every tie points to a lower number, so there is no cycle. Declared order is shuffled."""
    spans = {fixture: sorted(chance.sample(range(2, count - 1), 2)) for fixture in FIXTURES}
    entries = []
    for number in range(count):
        properties = {k: chance.choice(v) for k, v in PROPERTIES.items() if chance.random() < 0.1}
        properties["LABELS"] = chance.sample(["a", "b", "c"], 2)
        if properties.get("DISABLED") == "ON":
            # CTest fails a disabled test whose resources cannot suffice; proctor skips it.
            properties.pop("RESOURCE_GROUPS", None)
        if number and chance.random() < 0.3:
            properties["DEPENDS"] = [f"t{chance.randrange(number)}" for _ in range(2)]
        for fixture, (start, end) in spans.items():
            role = "SETUP" if number < start else "REQUIRED" if number <= end else "CLEANUP"
            if chance.random() < (0.4 if role == "REQUIRED" else 0.15):
                properties.setdefault(f"FIXTURES_{role}", []).append(fixture)
        entries.append(logged(f"t{number}", chance.choice(SCRIPTS), **properties))
    chance.shuffle(entries)
    return entries


@pytest.mark.parametrize("seed", range(20))
def test_random_tree(proctor, tree, seed):
    chance = random.Random(seed)
    pair = Pair(chance.choice(list(VERSIONS.values())), proctor)
    folder = tree(*random_entries(chance, 24))
    (folder / "spec.json").write_text(SPEC)
    flags = chance.choice(SELECTIONS) + chance.choice([[], ["--resource-spec-file", "spec.json"]])
    flags += chance.choice([[], [], ["--repeat", "until-pass:2"], ["--repeat", "until-fail:2"]])
    if chance.random() < 0.5:
        pair.agree(folder, *flags, files=["order"])
    else:
        pair.agree(folder, *flags, "-j4")
