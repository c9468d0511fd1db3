"""Helpers for tests that drive the real command against real programs."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
CACHE = ROOT / ".cache"
AS_ROOT = [] if os.geteuid() == 0 else ["sudo", "-n"]
PROCTOR = [sys.executable, "-m", "proctor"]

# Seconds: a time limit that a hang must reach, and in which healthy cases fit on a loaded machine.
ROOMY_LIMIT = 3

# The tests must give the same results inside CI, a Slurm job or a GPU machine.
FOREIGN_PREFIXES = (
    "AMDGPU_", "CTEST_", "GITHUB_", "GTEST_", "HSA_", "PROCTOR_", "RCCL_", "ROCM_", "SHARD_INDEX",
    "SLURM_", "TEST_", "THEROCK_", "TOTAL_SHARDS",
)  # fmt: skip


def clean_environment(**changes):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(FOREIGN_PREFIXES) and not name.endswith("_VISIBLE_DEVICES")
    }
    # Compiling proctor anew for each call would take most of the tests' time.
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    # A crash's rerun under gdb takes a second, and would show in the ledgers.
    kept["PROCTOR_NO_STACKS"] = "1"
    return {name: str(value) for name, value in (kept | changes).items() if value is not None}


def compile_program(source, *flags, compiler="g++", libraries=("-lgtest", "-pthread")):
    """Compile a file of tests/programs once, however many test processes ask for it."""
    source = PROGRAMS / source
    recipe = repr((source.read_bytes(), flags, compiler, libraries)).encode()
    program = CACHE / "programs" / hashlib.sha256(recipe).hexdigest()[:16] / source.stem
    program.parent.mkdir(parents=True, exist_ok=True)
    with open(program.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            unfinished = program.with_suffix(".new")
            subprocess.run([compiler, *flags, source, "-o", unfinished, *libraries], check=True)
            unfinished.rename(program)
    return program


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Ran(NamedTuple):
    case: str
    pid: int
    devices: str


@dataclass
class Puppet:
    """A copy of programs/puppet.cpp, which explains the script."""

    path: Path

    @classmethod
    def create(cls, path, script, program=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(program or compile_program("puppet.cpp"), path)
        puppet = cls(path)
        puppet.rewrite(script)
        return puppet

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def rewrite(self, script):
        text = script if isinstance(script, str) else "\n".join(script)
        Path(f"{self.path}.cases").write_text(text + "\n")

    def ledger(self):
        """The cases that really ran, in order."""
        file = Path(f"{self.path}.ledger")
        rows = [line.split() for line in file.read_text().splitlines()] if file.exists() else []
        return [Ran(case, int(pid), devices) for case, pid, devices in rows]

    def ran(self):
        return [row.case for row in self.ledger()]

    def processes(self):
        return len({row.pid for row in self.ledger()})

    def forget(self):
        Path(f"{self.path}.ledger").unlink(missing_ok=True)


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str
    json_file: Path

    @property
    def output(self):
        return self.stdout + self.stderr

    @cached_property
    def report(self):
        assert self.json_file.exists(), self.output
        return json.loads(self.json_file.read_text())

    @property
    def tests(self):
        return {test["name"]: test for test in self.report["tests"]}

    @property
    def statuses(self):
        return {test["name"]: test["status"] for test in self.report["tests"]}

    def log(self, name):
        return (Path(self.report["run"]["folder"]) / self.tests[name]["log"]).read_bytes()


class Proctor:
    """Runs `proctor` in a test's own folder. `run` and `list` also ask for a JSON report."""

    def __init__(self, folder):
        self.folder = folder
        self._calls = 0

    def __call__(self, *args, env=None, cwd=None, timeout=120):
        return self.finish(self.start(*args, env=env, cwd=cwd), timeout)

    def run(self, *args, **settings):
        return self("run", "--json", self._next_json_file(), *args, **settings)

    def list(self, *args, **settings):
        return self("list", "--json", self._next_json_file(), *args, **settings)

    def start_run(self, *args, **settings):
        return self.start("run", "--json", self._next_json_file(), *args, **settings)

    def start(self, *args, env=None, cwd=None, **popen):
        process = subprocess.Popen(
            [*PROCTOR, *map(str, args)],
            cwd=cwd or self.folder,
            env=clean_environment(**(env or {})),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            **popen,
        )
        process.json_file = self.folder / f"result-{self._calls}.json"
        return process

    def finish(self, process, timeout=120):
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        assert "Traceback (most recent call last)" not in stderr, stderr
        return Run(process.returncode, stdout, stderr, process.json_file)

    def _next_json_file(self):
        self._calls += 1
        return self.folder / f"result-{self._calls}.json"
