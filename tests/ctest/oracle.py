"""Writing CTest trees, and asking the real ctest what it makes of them."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness import CACHE, clean_environment

STATUSES = {
    "Passed": "passed",
    "Failed": "failed",
    "Skipped": "skipped",
    "Not Run (Disabled)": "skipped",
    "Not Run": "not_run",
    "Timeout": "timeout",
    "Exception": "crashed",
}
RESULT_LINE = re.compile(
    rf"Test +#\d+: (.*?) \.+[\w ]*?(?:\*\*\*)?({'|'.join(map(re.escape, STATUSES))})"
)


def quote(word):
    return f"[==[{word}]==]"


def entry(name, *command, **properties):
    """The lines that declare a test. A list becomes a CMake list."""
    lines = [f"add_test({' '.join(map(quote, (name, *command)))})"]
    for key, value in properties.items():
        text = ";".join(map(str, value)) if isinstance(value, list) else value
        lines.append(f"set_tests_properties({quote(name)} PROPERTIES {key} {quote(text)})")
    return "\n".join(lines)


def shell(name, script="true", **properties):
    return entry(name, "/bin/sh", "-c", script, **properties)


def logged(name, script="true", **properties):
    """A test that first adds its name to the file `order`."""
    return shell(name, f"echo {name} >> order; {script}", **properties)


def take_lines(file):
    """What tests wrote there, leaving the place clean for the next run."""
    lines = file.read_text().splitlines() if file.exists() else []
    file.unlink(missing_ok=True)
    return lines


class Verdicts(NamedTuple):
    code: int
    statuses: dict[str, str]
    output: str


@dataclass
class CTest:
    folder: Path

    @property
    def env(self):
        """Makes proctor list with this ctest."""
        return {"PATH": f"{self.folder}:{os.environ['PATH']}"}

    def binary(self, program):
        """Returns the path of a program, past PyPI's script, which is slow and sets LC_CTYPE."""
        inside = self.folder.parent.glob(f"lib/python3*/site-packages/cmake/data/bin/{program}")
        return next(inside, self.folder / program)

    def call(self, program, *args, cwd=None, env=None):
        return subprocess.run(
            [self.binary(program), *map(str, args)],
            cwd=cwd,
            env=clean_environment(**self.env | (env or {})),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=200,
        )

    def cmake(self, *args):
        finished = self.call("cmake", *args)
        assert finished.returncode == 0, finished.stdout

    def run(self, tree, *args, env=None):
        # What it learned in an earlier run would change its order.
        shutil.rmtree(tree / "Testing", ignore_errors=True)
        finished = self.call("ctest", *args, cwd=tree, env=env)
        statuses = {name: STATUSES[word] for name, word in RESULT_LINE.findall(finished.stdout)}
        return Verdicts(finished.returncode, statuses, finished.stdout)


SYSTEM = CTest(Path(shutil.which("ctest")).parent)
NEWEST = CTest(CACHE / "cmake4" / "bin")
VERSIONS = {"system": SYSTEM, "ctest4": NEWEST}


class Pair:
    """Runs a tree under ctest and under proctor, and requires the same of both."""

    def __init__(self, ctest, proctor):
        self.ctest = ctest
        self.proctor = proctor

    def ours(self, tree, *args, env=None):
        return self.proctor.run(tree, *args, env=self.ctest.env | (env or {}))

    def agree(self, tree, *args, env=None, files=(), between=lambda: None, our_flags=()):
        """Returns proctor's run, which alone gets `our_flags`.

        `files` are those that the tests write. Their lines are left in `self.written`.
        """
        theirs = self.ctest.run(tree, *args, env=env)
        expected = {name: take_lines(tree / name) for name in files}
        between()
        ours = self.ours(tree, *args, *our_flags, env=env)
        self.written = {name: take_lines(tree / name) for name in files}
        # CTest calls a pass on a later attempt a pass.
        statuses = {name: word.replace("flaky", "passed") for name, word in ours.statuses.items()}
        assert theirs.statuses, theirs.output
        differing = sorted(statuses.items() ^ theirs.statuses.items())
        assert not differing, f"{differing}\n{ours.output}\n{theirs.output}"
        assert self.written == expected, f"proctor: {self.written}\nctest:   {expected}"
        assert ours.code == (1 if theirs.code else 0), ours.output + theirs.output
        return ours
