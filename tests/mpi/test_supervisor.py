"""What the supervisor needs of a host, and what it loads before each rank."""

import os
import subprocess
import sys

import pytest

from harness import CACHE
from proctor.evidence import placeholders
from proctor.launchers.mpi.attempt import MpiAttempt
from proctor.model.command import Command, Mpi

SLOW_TO_IMPORT = {"json", "pathlib", "re", "runpy", "socket", "subprocess", "typing"}


@pytest.mark.parametrize("python", ["ours", "python-oldest", "python-newest"])
def test_any_python_runs_it_without_slow_imports(tmp_path, python):
    program = sys.executable if python == "ours" else CACHE / python / "bin" / "python"
    if not os.path.exists(program) and not os.environ.get("CI"):
        pytest.skip("install micromamba and run scripts/test to get other versions of Python")
    variables = {"MARKER": placeholders.MARKER, "REPORT": placeholders.REPORT}
    command = Command(("/bin/sh", "-c", 'echo printed; echo > "$REPORT"; exit 3'))
    attempt = MpiAttempt(Mpi(1), tmp_path / "ranks", command, variables, "", keywords=(b"x",))
    argv = [program, "-X", "importtime", *attempt.supervisor[1:]]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (3, "printed\n")
    assert [rank.code for rank in attempt.ranks()] == [3]
    assert len(attempt.collected()[0].reports) == 1
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "proctor.evidence.collector" in loaded
    assert loaded & SLOW_TO_IMPORT == set()
