"""Times proctor beside its peers, and prints the ratios beside their targets."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import workloads
from simulation import simulate
from timing import Contender, call, in_parallel, race

ROOT = workloads.HERE.parent
PROCTOR = Path(sys.executable).with_name("proctor")
FIXED_BATCH = 500
DEVICE_FLOOR = 21.3 / 8 + 0.25


class Row(NamedTuple):
    workload: str
    measure: str
    detail: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)

    def __str__(self) -> str:
        bounds = {"≥": self.at_least, "≤": self.at_most}
        target = "".join(f"{sign} {bound:g}" for sign, bound in bounds.items() if bound is not None)
        cells = self.workload, self.measure, self.detail, f"{self.value:.3g}", target
        return f"| {' | '.join(cells)}{' MISSED' if self.missed else ''} |"


def faster(workload: str, times: dict[str, float], peer: str, target: float | None = None) -> Row:
    ours, theirs = times["proctor"], times[peer]
    return Row(
        workload,
        f"times faster than {peer}",
        f"{ours:.2f} s, {theirs:.2f} s",
        theirs / ours,
        target,
    )


def slower(workload: str, ours: float, peer: str, theirs: float, target: float) -> Row:
    return Row(
        workload, f"time over {peer}", f"{ours:.3g} s, {theirs:.3g} s", ours / theirs, None, target
    )


def proctor(
    *args: str | Path, history: bool = True, env: dict[str, str] | None = None
) -> Contender:
    def run(state: str) -> int:
        return call([PROCTOR, "run", *args, "--state-dir", state], env)

    if not history:
        return lambda: run(tempfile.mkdtemp(dir="."))
    with_history = partial(run, tempfile.mkdtemp(dir="."))
    with_history()
    return with_history


def ctests() -> dict[str, dict[str, str]]:
    """Each CTest's name, and the PATH that selects it, for proctor's listing too."""
    found = {}
    for folder in "/usr/bin", ROOT / ".cache" / "cmake4" / "bin":
        version = subprocess.check_output([Path(folder, "ctest"), "--version"], text=True).split()[
            2
        ]
        found[f"CTest {version}"] = {"PATH": f"{folder}:{os.environ['PATH']}"}
    return found


def against_ctest(label: str, tree: Path, jobs: str, rounds: int, target: float) -> Iterator[Row]:
    for name, env in ctests().items():
        peer = partial(call, ["ctest", "--test-dir", tree, jobs], env)
        times = race({"proctor": proctor(tree, jobs, env=env), name: peer}, rounds)
        yield faster(label, times, name, target)


def fixed_batches(name: str, jobs: int) -> Contender:
    cases = workloads.case_names(name)
    batches = (cases[start : start + FIXED_BATCH] for start in range(0, len(cases), FIXED_BATCH))
    argvs = [(workloads.binary(name), "--gtest_filter=" + ":".join(batch)) for batch in batches]
    return partial(in_parallel, jobs, [partial(call, argv) for argv in argvs])


def tiny(rounds: int) -> Iterator[Row]:
    yield from against_ctest("`tiny` tree, `-j2`", workloads.tree("tiny"), "-j2", rounds, 15)
    peer = "fixed batches"
    times = race(
        {"proctor": proctor(workloads.binary("tiny"), "-j2"), peer: fixed_batches("tiny", 2)},
        rounds,
    )
    yield faster("`tiny` binary, `-j2`", times, peer)


def plain(rounds: int) -> Iterator[Row]:
    yield from against_ctest("`plain`, `-j2`", workloads.plain(), "-j2", rounds, 2)


def frameworks(rounds: int) -> Iterator[Row]:
    for name in workloads.OTHER_FRAMEWORKS:
        tree = workloads.other_framework(name)
        yield from against_ctest(f"`{name}` tree, `-j2`", tree, "-j2", rounds, 6)


def device(rounds: int) -> Iterator[Row]:
    binary, tree = workloads.binary("device"), workloads.tree("device")
    # CTest takes half a minute and hardly varies, so it gets one round.
    yield from against_ctest("`device` tree, `-j8`", tree, "-j8", 1, 10)
    shard = [{"GTEST_TOTAL_SHARDS": "8", "GTEST_SHARD_INDEX": str(index)} for index in range(8)]
    static = "8 static shards"
    contenders = {
        "proctor": proctor(binary, "-j8"),
        "first run": proctor(binary, "-j8", history=False),
        static: partial(in_parallel, 8, [partial(call, [binary], env) for env in shard]),
        "fixed batches": fixed_batches("device", 8),
    }
    times, label = race(contenders, rounds), "`device` binary, `-j8`"
    yield faster(label, times, static, 1.25)
    yield faster(label, times, "fixed batches")
    yield slower(label, times["proctor"], "its floor", DEVICE_FLOOR, 1.15)
    yield slower(f"{label}, first run", times["first run"], static, times[static], 1.35)


def huge(rounds: int) -> Iterator[Row]:
    binary, flags = workloads.binary("huge"), ("-j2", "--json", "huge.json")
    for history, label in (False, "`huge`, `-j2`, first run"), (True, "`huge`, `-j2`"):
        ours = proctor(binary, *flags, history=history)
        contenders = {
            "proctor": ours,
            "tenth": proctor(workloads.binary("tenth"), *flags, history=history),
            "own": partial(call, [binary, "--gtest_output=xml:huge.xml"]),
        }
        times = race(contenders, rounds)
        yield slower(label, times["proctor"], "the binary alone, with XML", times["own"], 3)
        yield slower(label, times["proctor"], "a tenth of the cases", times["tenth"], 12)
        yield Row(label, "MB in the largest process", "", ours() / 1e6, None, 400)


def startup(rounds: int) -> Iterator[Row]:
    commands = {"proctor": [PROCTOR, "--help"], "python": [sys.executable, "-c", "pass"]}
    times = race({name: partial(call, argv) for name, argv in commands.items()}, 10 * rounds)
    yield slower("`proctor --help`", times["proctor"], "`python -c pass`", times["python"], 4)


def real_tree(label: str, tree: Path, rounds: int) -> Iterator[Row]:
    junit = Path("ctest.xml").absolute()
    ours = [PROCTOR, "run", tree, "-j2", "--json", "real.json"]
    theirs = ["ctest", "--test-dir", tree, "-j2", "--output-junit", junit]
    contenders = {
        "proctor": partial(call, ours, codes=(0, 1)),
        "CTest": partial(call, theirs, codes=(0, 8)),
    }
    yield faster(label, race(contenders, rounds), "CTest")
    expected = {
        case.get("name"): case.get("status") == "run"
        for case in ElementTree.parse(junit).iter("testcase")
    }
    passed = {test["name"]: test["status"] == "passed" for test in _results("real.json")}
    differences = len(expected.items() ^ passed.items())
    detail = f"{len(expected)} entries, {sum(expected.values())} pass"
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
    yield from real_tree("GoogleTest's own suite, `-j2`", tree, rounds)

    unittest, label = tree / "googletest" / "gtest_unittest", "its `gtest_unittest`, `-j2`"
    run = [PROCTOR, "run", unittest, "-j2", "--json", "cases.json"]
    contenders = {
        "a process for each case": partial(call, [*run, "--isolate"], codes=(0, 1)),
        "proctor": partial(call, run, codes=(0, 1)),
    }
    yield faster(label, race(contenders, rounds), "a process for each case")
    counts = Counter(test["status"] for test in _results("cases.json"))
    detail = ", ".join(f"{number} {status}" for status, number in counts.items())
    yield Row(label, "cases with a verdict", detail, counts.total())


def slurm(rounds: int) -> Iterator[Row]:
    binary, cluster = workloads.binary("device"), ROOT / "scripts" / "local-cluster"
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:
        os.chmod(parent, 0o755)
        folder = f"{parent}/cluster"
        try:
            call([*as_root, cluster, "up", folder])
            words = Path(folder, "variables").read_text().split()
            env = dict(word.split("=", 1) for word in words if "=" in word)
            spread = proctor(binary, "--slurm", "4", "-j2", env=env)
            times = race({"slurm": spread, "local": proctor(binary, "-j8")}, rounds)
        finally:
            call([*as_root, cluster, "down", folder])
            call([*as_root, "rm", "-rf", folder])
    yield slower(
        "`device`, 4 Slurm nodes, `-j2`", times["slurm"], "a local `-j8`", times["local"], 1.5
    )


def simulation(_rounds: int) -> Iterator[Row]:
    for history in True, False:
        label = "1,000,000 simulated cases, 1,000 workers" + ("" if history else ", first run")
        outcome = simulate(1_000_000, 1000, history)
        detail = f"{outcome.seconds:.0f} s, {outcome.processes:,} processes"
        yield Row(
            label, "per cent of ideal", detail, 100 * outcome.efficiency, 95 if history else None
        )
        yield Row(label, "seconds of the scheduler's CPU", "", outcome.cpu_seconds)


def _results(path: str) -> list[dict[str, str]]:
    return list(json.loads(Path(path).read_bytes())["tests"])


def _catch2_status(case: ElementTree.Element) -> str:
    result = case.findall("OverallResult")[0]
    if result.get("success") != "true":
        return "failed"
    failed_as_allowed = any(part.tag in ("Expression", "Failure") for part in case.iter())
    return "passed" if result.get("skips") == "0" or failed_as_allowed else "skipped"


PARTS: dict[str, Callable[[int], Iterator[Row]]] = {
    part.__name__: part
    for part in (tiny, frameworks, device, plain, huge, startup, slurm, simulation, real, selftest)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (all)")
    parser.add_argument("--rounds", type=int, default=5, help="the median of these counts (5)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    print("| Workload | Measure | Ours, theirs | Result | Target |\n|---|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in arguments.parts or PARTS:
            for row in PARTS[name](arguments.rounds):
                print(row, flush=True)
                missed |= row.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
