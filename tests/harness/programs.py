"""Makes the programs that proctor runs in tests."""

import fcntl
import hashlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
CACHE = ROOT / ".cache"


def compile_program(source, *flags, compiler="g++", libraries=("-lgtest", "-pthread")):
    """Compile a file of tests/programs once, however many test processes ask for it."""
    source = PROGRAMS / source
    recipe = repr((_with_headers(source), flags, compiler, libraries)).encode()
    program = CACHE / "programs" / hashlib.sha256(recipe).hexdigest()[:16] / source.stem
    program.parent.mkdir(parents=True, exist_ok=True)
    with open(program.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            unfinished = program.with_suffix(".new")
            subprocess.run([compiler, *flags, source, "-o", unfinished, *libraries], check=True)
            unfinished.rename(program)
    return program


def _with_headers(source):
    """Returns the text of a source, and of the headers that it includes from its own folder."""
    text = source.read_text()
    headers = re.findall(r'^#include "(.*)"', text, re.MULTILINE)
    return text + "".join(_with_headers(source.parent / header) for header in headers)


def gtest_puppet():
    # Loading libstdc++ would be a third of each of its thousands of starts.
    return compile_program("puppet.cpp", "-static-libstdc++", "-static-libgcc", "-Wl,--gc-sections")


def script(path, text):
    """Writes an executable script, for `sh` unless the text names another interpreter."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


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
        shutil.copy(program or gtest_puppet(), path)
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
