"""Times proctor beside its peers, and prints the ratios beside their targets."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import shapes
import suites
import workloads
from rows import PROCTOR, ROOT, Row, against_ctest, faster, proctor, slower
from simulation import simulate
from timing import Contender, call, in_parallel, race

FIXED_BATCH = 500
DEVICE_FLOOR = 21.3 / 8 + 0.25


def fixed_batches(name: str, jobs: int) -> Contender:
    cases = workloads.case_names(name)
    batches = (cases[start : start + FIXED_BATCH] for start in range(0, len(cases), FIXED_BATCH))
    argvs = [(workloads.binary(name), "--gtest_filter=" + ":".join(batch)) for batch in batches]
    return partial(in_parallel, jobs, [partial(call, argv) for argv in argvs])


def tiny(rounds: int) -> Iterator[Row]:
    yield from against_ctest("`tiny` tree, `-j2`", workloads.tree("tiny"), "-j2", rounds, 25)
    peer = "fixed batches"
    times = race(
        {"proctor": proctor(workloads.binary("tiny"), "-j2"), peer: fixed_batches("tiny", 2)},
        rounds,
    )
    yield slower("`tiny` binary, `-j2`", times["proctor"], peer, times[peer])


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
    yield slower(f"{label}, first run", times["first run"], static, times[static], 1.08)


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


PARTS: dict[str, Callable[[int], Iterator[Row]]] = {
    part.__name__: part
    for part in (
        *(tiny, frameworks, device, plain, huge, startup, slurm, simulation),
        *(shapes.serial, shapes.collective, shapes.slowstart, shapes.vast, shapes.growth),
        *(suites.real, suites.selftest, suites.leveldb, suites.rocfft),
    )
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
