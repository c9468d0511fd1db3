"""Real suites, beside CTest or the program alone."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import changed
import workloads
from rows import PROCTOR, Row, faster, slower
from timing import call, race

# It races with leveldb's own compaction, and fails now and then whoever runs it.
WITHOUT_RACY_CASE = {"GTEST_FILTER": "-DBTest.HiddenValuesAreRemoved"}


def real_tree(
    label: str, tree: Path, rounds: int, *flags: str, env: dict[str, str] | None = None
) -> Iterator[Row]:
    junit = Path("ctest.xml").absolute()
    ours = [PROCTOR, "run", tree, "-j2", "--json", "real.json", *flags]
    theirs = ["ctest", "--test-dir", tree, "-j2", "--output-junit", junit]
    contenders = {
        "proctor": partial(call, ours, env, codes=(0, 1)),
        "CTest": partial(call, theirs, env, codes=(0, 8)),
    }
    yield faster(label, race(contenders, rounds), "CTest")
    expected = {
        case.get("name"): case.get("status") != "fail"
        for case in ElementTree.parse(junit).iter("testcase")
    }
    passed: dict[str | None, bool] = {}
    for test in _results("real.json"):
        entry = test["name"] if test["name"] in expected else test["suite"]
        passed[entry] = passed.get(entry, True) and test["status"] in ("passed", "skipped")
    differences = len(expected.items() ^ passed.items())
    detail = f"{len(expected)} entries, {sum(expected.values())} green"
    yield Row(label, "verdicts unlike CTest's", detail, differences, None, 0)


def selftest(rounds: int) -> Iterator[Row]:
    tree = workloads.self_test()
    yield from real_tree("Catch2's SelfTest as entries, `-j2`", tree, rounds)

    call([tree / "SelfTest", "--reporter", "xml::out=own.xml"], codes=(0, 42))
    call([PROCTOR, "run", tree / "SelfTest", "-j2", "--json", "cases.json"], codes=(0, 1))
    expected = {
        (case.get("name"), _catch2_status(case))
        for case in ElementTree.parse("own.xml").iter("TestCase")
    }
    differences = expected ^ {(test["name"], test["status"]) for test in _results("cases.json")}
    label, detail = "Catch2's SelfTest as a binary, `-j2`", f"{len(expected)} cases"
    yield Row(label, "verdicts unlike its own run's", detail, len(differences), None, 0)


def real(rounds: int) -> Iterator[Row]:
    tree = workloads.googletest()
    label = "GoogleTest's own suite, `-j2`"
    Path("googletest.toml").write_text(changed.settings(tree))
    yield from real_tree(label, tree, rounds, "--settings", "googletest.toml")
    ours, theirs, _ = changed.unchanged(PROCTOR, tree, rounds)
    yield slower(f"{label}, `--changed`, no change", ours, "CTest", theirs, changed.TARGET)

    unittest, label = tree / "googletest" / "gtest_unittest", "its `gtest_unittest`, `-j2`"
    run = [PROCTOR, "run", unittest, "-j2", "--json", "cases.json"]
    contenders = {
        "a process for each case": partial(call, [*run, "--isolate"], codes=(0, 1)),
        "proctor": partial(call, run, codes=(0, 1)),
    }
    yield faster(label, race(contenders, rounds), "a process for each case")
    yield _counted(label, "cases.json")


def leveldb(_rounds: int) -> Iterator[Row]:
    """It takes minutes, so it gets one round, after one from which both runners learn."""
    tree, env = workloads.leveldb(), WITHOUT_RACY_CASE
    call(["ctest", "--test-dir", tree, "-j2"], env, codes=(0, 8))
    for flags in [], ["--split"]:
        call([PROCTOR, "run", tree, "-j2", *flags], env, codes=(0, 1))
        yield from real_tree(f"leveldb, `{' '.join([*flags, '-j2'])}`", tree, 1, *flags, env=env)
    label = "its `db_test`, `-j2`, first run"
    ours = [PROCTOR, "run", tree / "db_test", "-j2", "--json", "db.json"]
    contenders = {
        "proctor": partial(call, ours, env, codes=(0, 1)),
        "the binary alone": partial(call, [tree / "db_test"], env, codes=(0, 1)),
    }
    yield faster(label, race(contenders, 1), "the binary alone")
    yield _counted(label, "db.json")


def rocfft(rounds: int) -> Iterator[Row]:
    program, seed = workloads.rocfft_test(), ("--seed", "1")
    listing = {
        "proctor": partial(call, [PROCTOR, "list", program, *seed]),
        "own": partial(call, [program, "--gtest_list_tests", *seed]),
    }
    times = race(listing, min(rounds, 3))
    yield slower("`rocfft-test`, listing", times["proctor"], "its own listing", times["own"])
    accuracy = "--gtest_filter=*accuracy_test*", *seed
    ours = [PROCTOR, "run", program, "-j2", "--json", "fft.json", *accuracy, "--", "--smoketest"]
    contenders = {
        "proctor": partial(call, ours, codes=(0, 1)),
        "own": partial(call, [program, *accuracy, "--smoketest"], codes=(0, 1)),
    }
    times, label = race(contenders, min(rounds, 3)), "its accuracy cases, `--smoketest -j2`"
    yield slower(label, times["proctor"], "the binary alone", times["own"])
    yield _counted(label, "fft.json")


def _counted(label: str, path: str) -> Row:
    counts = Counter(test["status"] for test in _results(path))
    detail = ", ".join(f"{number} {status}" for status, number in counts.items())
    return Row(label, "cases with a verdict", detail, counts.total())


def _results(path: str) -> list[dict[str, str]]:
    return list(json.loads(Path(path).read_bytes())["tests"])


def _catch2_status(case: ElementTree.Element) -> str:
    result = case.findall("OverallResult")[0]
    if result.get("success") != "true":
        return "failed"
    failed_as_allowed = any(part.tag in ("Expression", "Failure") for part in case.iter())
    return "passed" if result.get("skips") == "0" or failed_as_allowed else "skipped"
