"""Draws a suite from a seed, and writes it down as real programs and entries."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Habit(NamedTuple):
    steps: str
    """For a puppet. At FAULT it writes into the ledger that the case has really failed."""
    alone: str
    """The status that is due to it in a process of its own."""
    weight: float
    only_gtest: bool = False


HABITS = {
    "passes": Habit("", "passed", 12),
    "skips": Habit("skip", "skipped", 3),
    "fails": Habit("FAULT fail", "failed", 1),
    "crashes": Habit("FAULT crash", "crashed", 1),
    "exits": Habit("FAULT exit=0", "failed", 1),
    "exits with 3": Habit("FAULT exit=3", "failed", 0.3),
    "leaks": Habit("FAULT mark=leak", "failed", 0.7),
    "fails once": Habit("unless=child first=1 FAULT fail", "failed", 1),
    "crashes once": Habit("unless=child first=1 FAULT crash", "crashed", 0.3),
    "poisons": Habit("FAULT mark=dirty fail", "failed", 1),
    "dirties": Habit("mark=dirty", "passed", 2.5),
    "fails if dirty": Habit("if=dirty FAULT fail", "passed", 2),
    "crashes if dirty": Habit("if=dirty FAULT crash", "passed", 0.5),
    "forks": Habit("unless=child fork if=child exit=0", "passed", 0.5),
    "forks and exits": Habit("fork unless=child FAULT exit=0", "failed", 0.5),
    "forks and fails": Habit("fork unless=child FAULT fail", "failed", 0.5),
    "closes descriptors": Habit("close", "passed", 0.5, only_gtest=True),
    "has a death test": Habit("death", "passed", 0.5, only_gtest=True),
    "starts a helper": Habit("run=HELPER", "passed", 0.7, only_gtest=True),
}
MAINS = {
    "stock": "",
    "returns 0": "@exit exit=0",
    "has no printer": "@main quiet",
    "writes no report": "@main unreported",
    "has a default filter": "@start filter=*.*",
}
PLACES_OUTSIDE_CASES = ["@setup", "@teardown", "@setup:S0", "@teardown:S0"]
OUTSIDE = "outside"
LAUNCHERS = ["", "", "", "env A=b", "cmake -E env A=b", "setsid", "timeout 100", "nice -n 1"]
FRAMEWORKS = {"gtest": 6, "catch2": 1.5, "catch2-v2": 1, "doctest": 1.5}
SHAPES = {"bare": 30, "one-case": 25, "whole": 15, "split": 17, "config": 10, "mpi": 3}
HISTORIES = {"none": 6, "same": 2, "other": 2}


def _pick(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


@dataclass
class Draw:
    framework: str
    main: str
    shape: str
    """Never "mpi": that is one of the others, with `mpi` set."""
    launcher: str
    mpi: bool
    jobs: int
    retries: int
    scripts: list[dict[str, str]]
    """For each run, the habit of each case. All but the last make the history."""
    fails_outside: str = ""
    flags: tuple[str, ...] = ()

    @classmethod
    def of(cls, seed):
        rng = random.Random(seed)
        shape, launcher = _pick(rng, SHAPES), rng.choice(LAUNCHERS)
        framework = "gtest" if shape == "config" else _pick(rng, FRAMEWORKS)
        if mpi := shape == "mpi":
            shape = rng.choice(["one-case", "whole", "split"])
            launcher = rng.choices(
                ["mpiexec.mpich -n 2", "mpiexec.openmpi --oversubscribe -n 2"], [9, 1]
            )[0]
        mains = list(MAINS) if framework == "gtest" else list(MAINS)[:2]
        main = rng.choice(["stock", *mains])
        launcher = "" if shape in ("bare", "config") else launcher
        draw = cls(framework, main, shape, launcher, mpi, rng.randint(1, 3), 0, [])
        draw.retries = int(rng.random() < 0.15)
        if framework == "gtest" and rng.random() < 0.06:
            draw.fails_outside = rng.choice(PLACES_OUTSIDE_CASES)
        draw.scripts.append(draw._script(rng))
        if (history := _pick(rng, HISTORIES)) != "none":
            draw.scripts.append(draw.scripts[0] if history == "same" else draw._script(rng))
        if rng.random() < 0.1:
            draw.flags += "--warm", "2"
        if shape == "config" and rng.random() < 0.5:
            draw.flags += ("--split",)
        if shape in ("bare", "config") and rng.random() < 0.2:
            draw.flags += "--wrapper", "env A=b"
        return draw

    @property
    def is_whole(self):
        """A time limit for one process cannot be divided."""
        return self.shape == "whole" or (self.shape == "split" and "timeout" in self.launcher)

    @property
    def is_shuffled(self):
        """Left to itself, a new Catch2 runs its cases in random order."""
        return self.is_whole and self.framework == "catch2"

    def _script(self, rng):
        is_kind = rng.random() < 0.4
        weights = {
            name: habit.weight
            for name, habit in HABITS.items()
            if self._can(name) and not (is_kind and habit.alone not in ("passed", "skipped"))
        }
        count = rng.randint(1, 3 if self.mpi else 6)
        return {f"S{index // 3}.c{index}": _pick(rng, weights) for index in range(count)}

    def _can(self, habit):
        if habit == "skips":
            return self.framework in ("gtest", "catch2")
        if habit == "leaks":
            return self.main != "returns 0"
        # The manual states these two limits.
        if habit == "forks and exits":
            return self.framework == "gtest" and self.main != "writes no report"
        if habit == "starts a helper" and self.is_whole and self.main == "writes no report":
            return False
        return self.framework == "gtest" or not HABITS[habit].only_gtest

    def write(self, script, program, helper, faults):
        """Puts the script and the entries beside `program`. Returns the arguments of the run."""
        lines = [MAINS[self.main], "@exit if=leak exit=23"]
        if self.fails_outside:
            lines.append(f"{self.fails_outside} touch={faults / OUTSIDE} fail")
        for case, habit in script.items():
            steps = HABITS[habit].steps.replace("HELPER", str(helper))
            is_one_rank = self.mpi and self.framework == "gtest" and "FAULT" in steps
            steps = steps.replace("FAULT", f"touch={faults / case}")
            lines.append(f"{case} {'rank=1' if is_one_rank else ''} {steps}")
        Path(f"{program}.cases").write_text("\n".join(lines) + "\n")
        flags = [f"-j{self.jobs}", *["--retries", "1"] * self.retries, *self.flags]
        if self.shape == "bare":
            return [str(program), *flags]
        if self.shape == "config":
            return ["-c", _write_config(script, program), "--no-build", *flags]
        selects = {"gtest": "--gtest_filter=", "doctest": "--test-case="}.get(self.framework, "")
        entries = {case: selects + case for case in script} if self.shape == "one-case" else {}
        (program.parent / "CTestTestfile.cmake").write_text(
            "".join(
                f"add_test({name} {self.launcher} {program} {selection})\n"
                for name, selection in (entries or {"whole": ""}).items()
            )
        )
        return [str(program.parent), *flags, *["--split"] * (self.shape == "split")]


def _write_config(script, program):
    tests = [{"name": case, "test_filter": case} for case in script]
    config = {
        "preset": "generic",
        "test_configurations": {"all": {"binary": str(program), "tests": tests}},
        "test_suites": [{"name": "suite", "config": "all"}],
    }
    file = program.with_name("suite.json")
    file.write_text(json.dumps(config))
    return str(file)
