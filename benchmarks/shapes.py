"""The shapes of RCCL's and rocBLAS's suites, and growth."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import workloads
from rows import PROCTOR, Row, faster, proctor, slower
from timing import Contender, call, race

MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}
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
        yield slower(f"`serial` config, `{flag}`", times[flag], FLOOR, times[FLOOR], 1.3)


def collective(_rounds: int) -> Iterator[Row]:
    config = "-c", workloads.config("collective", ranks=2), "-o", "collective"
    tree = workloads.tree("collective", "mpiexec -n 2 ")
    contenders = {
        FLOOR: partial(call, ["mpiexec", "-n", "2", workloads.binary("collective")], MPI),
        "--split": _first_run(*config, "--split"),
        "--warm 8": _first_run(*config, "--warm", "8"),
        "no flag": _first_run(*config),
        "proctor": _first_run(tree),
        "CTest": partial(call, ["ctest", "--test-dir", tree], MPI),
    }
    times = race(contenders, 1)
    for flag, target in ("--split", 1.3), ("--warm 8", 2.2):
        yield slower(f"`collective` config, `{flag}`", times[flag], FLOOR, times[FLOOR], target)
    yield slower("`collective` config", times["no flag"], "CTest", times["CTest"], 1.05)
    yield faster("`collective` tree", times, "CTest", 6)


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
    yield slower(label, ours, "one start-up and its cases", own, 1.08)


def vast(_rounds: int) -> Iterator[Row]:
    binary, label = workloads.binary("vast"), "`vast`, `-j2`, first run"
    ours, peaks = _first_run(binary, "-j2"), []
    times = race({"proctor": lambda: peaks.append(ours()), "own": partial(call, [binary])}, 1)
    yield slower(label, times["proctor"], "the binary alone", times["own"], 4)
    yield Row(label, "MB in the largest process", "", peaks[0] / 1e6, None, 1000)


def growth(rounds: int) -> Iterator[Row]:
    run = [PROCTOR, "run", workloads.binary("failing"), "-j2", "--json", "failing.json"]
    call(run, codes=(1,))
    processes = len(json.loads(Path("failing.json").read_bytes())["processes"])
    yield Row("2,000 cases that all fail, `-j2`", "processes", "", processes, None, 100)
    sizes = {str(size): proctor(workloads.locks(size), "-j2") for size in (4000, 1000)}
    times, label = race(sizes, min(rounds, 3)), "4,000 entries with distinct sets of locks, `-j2`"
    yield slower(label, times["4000"], "1,000", times["1000"], 5)
