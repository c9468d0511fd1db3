"""Real suites, beside CTest or the program alone."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from xml.etree import ElementTree

import changed
import projects
from rows import PROCTOR, ROOT, Row, proctor, time_over
from timing import call, race
from trees import Tree, Way, batched, no_flag


@cache
def pytorch_tree() -> Tree:
    return Tree("PyTorch's entries, `-j2`", projects.pytorch())


def pytorch(rounds: int) -> Iterator[Row]:
    yield from pytorch_tree().after_ctest(batched(1 / 25, 1 / 25), min(rounds, 3))


def pytorch_pytest(_rounds: int) -> Iterator[Row]:
    """pytest-cpp starts a process for each case."""
    programs, peer = projects.pytorch_programs(), "pytest-cpp with pytest-xdist"
    # With no settings file of its own, pytest would find this repository's.
    Path("pytest.ini").touch()
    pytest = [ROOT / ".cache/pytest-cpp/bin/pytest", "-c", "pytest.ini", "-q", "-n2", *programs]
    ours = proctor(*programs, "-j2", history=False)
    times = race({"proctor": ours, peer: partial(call, pytest)}, 1)
    yield time_over("PyTorch's programs, `-j2`, first run", times["proctor"], peer, times[peer])


def highway(rounds: int) -> Iterator[Row]:
    tree = Tree("Highway, `-j2`", projects.highway())
    yield from tree.in_turns(no_flag(1.1) + batched(), rounds)


def libjpeg(rounds: int) -> Iterator[Row]:
    """`tjunittest` is left out, since it would take most of the time."""
    tree = Tree("libjpeg-turbo, `-j2`", projects.libjpeg_turbo(), ("-j2", "-E", "tjunittest"))
    yield from tree.in_turns(no_flag(1.08) + batched(), rounds)


def selftest(rounds: int) -> Iterator[Row]:
    tree = projects.self_test()
    entries = Tree("Catch2's SelfTest as entries, `-j2`", tree)
    yield from entries.in_turns(no_flag() + batched(), rounds)

    call([tree / "SelfTest", "--reporter", "xml::out=own.xml"], codes=(0, 42))
    call([PROCTOR, "run", tree / "SelfTest", "-j2", "--json", "cases.json"], codes=(0, 1))
    expected = {
        (case.get("name"), _catch2_status(case))
        for case in ElementTree.parse("own.xml").iter("TestCase")
    }
    differences = expected ^ {(test["name"], test["status"]) for test in _results("cases.json")}
    label, detail = "Catch2's SelfTest as a binary, `-j2`", f"{len(expected)} cases"
    yield Row(label, "verdicts unlike its own run's", detail, len(differences), 0)


def googletest(rounds: int) -> Iterator[Row]:
    tree = projects.googletest()
    label = "GoogleTest's own suite, `-j2`"
    yield from Tree(label, tree).in_turns([Way(changed.googletest_settings(), 1.03)], rounds)


def unittest(rounds: int) -> Iterator[Row]:
    program = projects.googletest() / "googletest" / "gtest_unittest"
    label, peer = "`gtest_unittest`, `-j2`", "a process for each case"
    run = [PROCTOR, "run", program, "-j2", "--json", "cases.json"]
    contenders = {
        peer: partial(call, [*run, "--isolate"], codes=(0, 1)),
        "proctor": partial(call, run, codes=(0, 1)),
    }
    times = race(contenders, rounds)
    yield time_over(label, times["proctor"], peer, times[peer])
    yield _counted(label, "cases.json")


def leveldb(_rounds: int) -> Iterator[Row]:
    """It takes minutes, so it gets one round, after one from which CTest learns its order."""
    tree = projects.leveldb_entries()
    call(["ctest", "--test-dir", tree, "-j2"], codes=(0, 8))
    entries, split = Tree("leveldb, `-j2`", tree), ("--split",)
    yield from entries.after_ctest([Way(), Way(split, first_run=True), Way(split)], 1)
    label = "its `db_test`, `-j2`, first run"
    program, env = projects.leveldb() / "db_test", {"GTEST_FILTER": projects.WITHOUT_RACY_CASE}
    ours = [PROCTOR, "run", program, "-j2", "--json", "db.json"]
    contenders = {
        "proctor": partial(call, ours, env, codes=(0, 1)),
        "the binary alone": partial(call, [program], env, codes=(0, 1)),
    }
    times = race(contenders, 1)
    yield time_over(label, times["proctor"], "the binary alone", times["the binary alone"])
    yield _counted(label, "db.json")


def rocfft(rounds: int) -> Iterator[Row]:
    program, seed = projects.rocfft_test(), ("--seed", "1")
    listing = {
        "proctor": partial(call, [PROCTOR, "list", program, *seed]),
        "own": partial(call, [program, "--gtest_list_tests", *seed]),
    }
    times = race(listing, min(rounds, 3))
    yield time_over("`rocfft-test`, listing", times["proctor"], "its own listing", times["own"], 2)
    accuracy = "--gtest_filter=*accuracy_test*", *seed
    ours = [PROCTOR, "run", program, "-j2", "--json", "fft.json", *accuracy, "--", "--smoketest"]
    contenders = {
        "proctor": partial(call, ours, codes=(0, 1)),
        "own": partial(call, [program, *accuracy, "--smoketest"], codes=(0, 1)),
    }
    times, label = race(contenders, min(rounds, 3)), "its accuracy cases, `--smoketest -j2`"
    yield time_over(label, times["proctor"], "the binary alone", times["own"])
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
