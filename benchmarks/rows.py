"""A figure beside its target, and the ways to time proctor and CTest."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import workloads
from timing import Contender, call, race

ROOT = workloads.HERE.parent
PROCTOR = Path(sys.executable).with_name("proctor")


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


def slower(
    workload: str, ours: float, peer: str, theirs: float, target: float | None = None
) -> Row:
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
