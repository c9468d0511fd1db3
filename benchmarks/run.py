"""Times proctor beside its peers, and prints the ratios beside their targets."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import changed
import edits
import shapes
import shared_gpu
import suites
import tuned
import workloads
from rows import PROCTOR, ROOT, TUNED_HEADING, Row, Tuned, proctor, time_over
from simulation import simulate
from timing import Contender, call, in_parallel, race
from trees import Tree, batched, no_flag

FIXED_BATCH = 500
DEVICE_FLOOR = 21.3 / 8 + 0.25


def fixed_batches(name: str, jobs: int) -> Contender:
    cases = workloads.case_names(name)
    batches = (cases[start : start + FIXED_BATCH] for start in range(0, len(cases), FIXED_BATCH))
    argvs = [(workloads.binary(name), "--gtest_filter=" + ":".join(batch)) for batch in batches]
    return partial(in_parallel, jobs, [partial(call, argv) for argv in argvs])


def tiny(rounds: int) -> Iterator[Row]:
    tree = Tree("`tiny` tree, `-j2`", workloads.tree("tiny"))
    yield from tree.in_turns(no_flag(1) + batched(later=1 / 25), rounds, verdicts=False)
    peer = "fixed batches"
    times = race(
        {"proctor": proctor(workloads.binary("tiny"), "-j2"), peer: fixed_batches("tiny", 2)},
        rounds,
    )
    yield time_over("`tiny` binary, `-j2`", times["proctor"], peer, times[peer])


def plain(rounds: int) -> Iterator[Row]:
    tree = Tree("`plain`, `-j2`", workloads.plain("plain", 2000))
    yield from tree.in_turns(no_flag(0.5), rounds, verdicts=False)


def frameworks(rounds: int) -> Iterator[Row]:
    for name in workloads.OTHER_FRAMEWORKS:
        tree = Tree(f"`{name}` tree, `-j2`", workloads.other_framework(name))
        yield from tree.in_turns(no_flag(1) + batched(later=1 / 6), rounds, verdicts=False)


def cmake4(rounds: int) -> Iterator[Row]:
    """The other parts use the `ctest` on PATH, which proctor also asks for its listing."""
    env = {"PATH": f"{ROOT}/.cache/cmake4/bin:{os.environ['PATH']}"}
    tree = Tree("`tiny` tree, `-j2`, CMake 4", workloads.tree("tiny"), env=env)
    yield from tree.in_turns(no_flag(1) + batched(later=1 / 25), rounds, verdicts=False)
    tree = Tree("`plain`, `-j2`, CMake 4", workloads.plain("plain", 2000), env=env)
    yield from tree.in_turns(no_flag(0.5), rounds, verdicts=False)


def device_tree(rounds: int) -> Iterator[Row]:
    tree = Tree("`device` tree, `-j8`", workloads.tree("device"), ("-j8",))
    yield from tree.after_ctest(batched(later=1 / 10), min(rounds, 3))


def device(rounds: int) -> Iterator[Row]:
    binary = workloads.binary("device")
    shard = [{"GTEST_TOTAL_SHARDS": "8", "GTEST_SHARD_INDEX": str(index)} for index in range(8)]
    static = "8 static shards"
    contenders = {
        "proctor": proctor(binary, "-j8"),
        "first run": proctor(binary, "-j8", history=False),
        static: partial(in_parallel, 8, [partial(call, [binary], env) for env in shard]),
        "fixed batches": fixed_batches("device", 8),
    }
    times, label = race(contenders, rounds), "`device` binary, `-j8`"
    yield time_over(label, times["proctor"], static, times[static], 0.8)
    yield time_over(label, times["proctor"], "fixed batches", times["fixed batches"])
    yield time_over(label, times["proctor"], "its floor", DEVICE_FLOOR, 1.15)
    yield time_over(f"{label}, first run", times["first run"], static, times[static], 1.08)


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
        yield time_over(label, times["proctor"], "the binary alone, with XML", times["own"], 3)
        yield time_over(label, times["proctor"], "a tenth of the cases", times["tenth"], 12)
        yield Row(label, "MB in the largest process", "", ours() / 1e6, 400)


def startup(rounds: int) -> Iterator[Row]:
    contenders = {
        "`proctor --help`": partial(call, [PROCTOR, "--help"]),
        "One entry of `/bin/true`": proctor(workloads.plain("single", 1)),
        "python": partial(call, [sys.executable, "-c", "pass"]),
    }
    times = race(contenders, 10 * rounds)
    for label, target in ("`proctor --help`", 4), ("One entry of `/bin/true`", 7):
        yield time_over(label, times[label], "`python -c pass`", times["python"], target)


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
    yield time_over(
        "`device`, 4 Slurm nodes, `-j2`", times["slurm"], "a local `-j8`", times["local"], 1.5
    )


def simulation(_rounds: int) -> Iterator[Row]:
    for history in True, False:
        label = "1,000,000 simulated cases, 1,000 workers" + ("" if history else ", first run")
        outcome = simulate(1_000_000, 1000, history)
        detail = f"{outcome.seconds:.0f} s, {outcome.processes:,} processes"
        target = 1.05 if history else None
        yield Row(label, "time over the ideal", detail, 1 / outcome.efficiency, target)
        yield Row(label, "seconds of the scheduler's CPU", "", outcome.cpu_seconds)


PARTS: dict[str, Callable[[int], Iterator[Row | Tuned]]] = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(suites.pytorch, suites.pytorch_pytest),
        *(suites.highway, suites.libjpeg, suites.googletest, suites.unittest),
        *(suites.selftest, suites.leveldb, suites.rocfft),
        *(tuned.tuned_pytorch, tuned.tuned_highway, tuned.tuned_libjpeg, tuned.tuned_googletest),
        *(tuned.tuned_selftest, tuned.tuned_leveldb, tuned.tuned_rocfft),
        *(changed.changed_googletest, changed.changed_libjpeg, changed.changed_pytorch),
        *(changed.changed_growth, edits.changed_edits),
        shared_gpu.shared_gpu,
        *(startup, tiny, frameworks, plain, cmake4, device, device_tree, huge, slurm, simulation),
        *(shapes.ranks, shapes.serial, shapes.collective, shapes.collective_tree),
        *(shapes.collective_declared, shapes.slowstart, shapes.vast, shapes.growth),
    )
}


def run_part(name: str, rounds: int, tuned_suites: list[Tuned]) -> bool:
    """Prints a part's rows, and collects its tuned suites.

    Returns whether it ran to its end and met every target.
    """
    began, met = time.monotonic(), True
    try:
        for row in PARTS[name](rounds):
            if isinstance(row, Tuned):
                tuned_suites.append(row)
                continue
            print(row, flush=True)
            met = met and not row.missed
    except subprocess.CalledProcessError as error:
        print(f"{name}: {error}", file=sys.stderr)
        met = False
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)} (all)")
    parser.add_argument("--rounds", type=int, default=5, help="the median of these counts (5)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    print("| Workload | Measure | Ours, theirs | Result | Target |\n|---|---|---|---|---|")
    tuned_suites: list[Tuned] = []
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        met = [run_part(name, arguments.rounds, tuned_suites) for name in arguments.parts or PARTS]
    if tuned_suites:
        print("", TUNED_HEADING, *tuned_suites, sep="\n")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
