"""The shapes of RCCL's and rocBLAS's suites, and growth."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import workloads
from rows import PROCTOR, Row, proctor, time_over
from timing import Contender, call, race
from trees import Tree, Way, no_flag

MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}
TWO_RANKS = "mpiexec", "-n", "2", "--oversubscribe", "--bind-to", "none"
"""With the options that a config's preset gives, so that all runners start the same command."""
FLOOR = "the program, once"


def _first_run(*arguments: str | Path) -> Contender:
    return proctor(*arguments, history=False, env=MPI)


def serial(_rounds: int) -> Iterator[Row]:
    config = "-c", workloads.config("serial", ranks=1), "-o", "serial"
    contenders = {
        FLOOR: partial(call, [workloads.binary("serial")]),
        "--split": _first_run(*config, "--split"),
        "--warm 8": _first_run(*config, "--warm", "8"),
    }
    times = race(contenders, 1)
    for flag in "--split", "--warm 8":
        yield time_over(f"`serial` config, `{flag}`", times[flag], FLOOR, times[FLOOR], 1.3)


def collective(_rounds: int) -> Iterator[Row]:
    config = "-c", workloads.config("collective", ranks=2), "-o", "collective"
    contenders = {
        FLOOR: partial(call, [*TWO_RANKS, workloads.binary("collective")], MPI),
        "--split": _first_run(*config, "--split"),
        "--warm 8": _first_run(*config, "--warm", "8"),
    }
    times = race(contenders, 1)
    for flag, target in ("--split", 1.3), ("--warm 8", 2.2):
        yield time_over(f"`collective` config, `{flag}`", times[flag], FLOOR, times[FLOOR], target)


@cache
def _collective_tree() -> Tree:
    return Tree("`collective` tree", workloads.tree("collective", " ".join(TWO_RANKS)), (), MPI)


def collective_tree(_rounds: int) -> Iterator[Row]:
    yield from _collective_tree().after_ctest([Way(("--batch",), 1 / 6, first_run=True)], 1)


def collective_declared(_rounds: int) -> Iterator[Row]:
    ours = _first_run("-c", workloads.config("collective", ranks=2), "-o", "collective")
    seconds, theirs = race({"proctor": ours}, 1)["proctor"], _collective_tree().ctest_seconds()
    yield time_over("`collective` config, no flag", seconds, "CTest", theirs, 1.05)


def ranks(rounds: int) -> Iterator[Row]:
    folder = workloads.plain("ranks", 10, launcher="mpiexec -n 4")
    tree = Tree("10 entries of `/bin/true` on 4 ranks", folder, (), MPI)
    yield from tree.in_turns(no_flag(1.05), rounds, verdicts=False)


def slowstart(_rounds: int) -> Iterator[Row]:
    """Both only sleep, so they are timed side by side."""
    binary, shard = workloads.binary("slowstart"), {"GTEST_TOTAL_SHARDS": "2"}
    contenders = {
        "proctor": _first_run(binary, "-j1", "--shard", "1/2"),
        "own": partial(call, [binary], shard | {"GTEST_SHARD_INDEX": "0"}),
    }
    with ThreadPoolExecutor() as pool:
        ours, own = pool.map(lambda name: race({name: contenders[name]}, 1)[name], contenders)
    label = "`slowstart`, `-j1`, shard 1/2, first run"
    yield time_over(label, ours, "one start-up and its cases", own, 1.16)


def vast(_rounds: int) -> Iterator[Row]:
    binary, label = workloads.binary("vast"), "`vast`, `-j2`, first run"
    ours, peaks = _first_run(binary, "-j2"), []
    times = race({"proctor": lambda: peaks.append(ours()), "own": partial(call, [binary])}, 1)
    yield time_over(label, times["proctor"], "the binary alone", times["own"], 4)
    yield Row(label, "MB in the largest process", "", peaks[0] / 1e6, 1000)


def growth(rounds: int) -> Iterator[Row]:
    run = [PROCTOR, "run", workloads.binary("failing"), "-j2", "--json", "failing.json"]
    call(run, codes=(1,))
    processes = len(json.loads(Path("failing.json").read_bytes())["processes"])
    yield Row("2,000 cases that all fail, `-j2`", "processes", "", processes, 100)
    sizes = {str(size): proctor(workloads.locks(size), "-j2") for size in (4000, 1000)}
    times, label = race(sizes, min(rounds, 3)), "4,000 entries with distinct sets of locks, `-j2`"
    yield time_over(label, times["4000"], "1,000", times["1000"], 5)
