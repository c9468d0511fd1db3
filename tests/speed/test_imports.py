"""What a plain run loads, since that is most of a short run's time."""

import pytest

# msgspec itself loads `inspect` wherever typing_extensions is installed.
NEVER = (
    "asyncio", "concurrent", "dataclasses", "difflib", "jinja2", "json",
    "logging", "pynvml", "rich", "shtab", "tomli", "tomllib", "xml",
    "yaml", "zipfile", "proctor.backends.slurm", "proctor.bisecting", "proctor.changes",
    "proctor.observing", "proctor.checking", "proctor.coverage", "proctor.frameworks.catch2",
    "proctor.frameworks.doctest", "proctor.launchers.mpi", "proctor.planning.shards",
    "proctor.reports.page", "proctor.reports.causes", "proctor.reports.logs",
    "proctor.reports.savings", "proctor.sources.rocm", "proctor.sources.suite_config",
    "proctor.support.patterns",
)  # fmt: skip
MOST_OF_OUR_OWN = 180
MOST_BEFORE_FORKING = 25

# The work is done in a child that leaves by `os._exit`, so no exit handler would see its modules.
SITECUSTOMIZE = """
import os, sys

def note_modules_and_exit(code, leave=os._exit):
    with open({file!r}, "a") as file:
        print(*sys.modules, file=file)
    leave(code)

os._exit = note_modules_and_exit
"""


@pytest.fixture
def modules_of(proctor, tmp_path):
    """Returns the modules of the process that runs a target, and of the one that waits for it."""

    def run(target):
        file = tmp_path / "modules"
        (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE.format(file=str(file)))
        assert proctor("run", target, env={"PYTHONPATH": tmp_path}, real=True).code == 0
        lines = file.read_text().splitlines()
        return set(lines[0].split()), set(lines[-1].split())

    return run


def our_own(modules):
    return sum(name.startswith("proctor") for name in modules)


def test_a_run_of_one_case_imports_only_what_it_uses(modules_of, puppet):
    working, _ = modules_of(puppet(["A.a"]))
    assert "proctor.frameworks.gtest.framework" in working
    assert working.intersection([*NEVER, "proctor.sources.ctest"]) == set()
    assert our_own(working) <= MOST_OF_OUR_OWN


def test_a_run_of_one_entry_imports_only_what_it_uses(modules_of, tree):
    working, waiting = modules_of(tree("add_test(t /bin/true)"))
    assert "proctor.sources.ctest" in working
    assert working.intersection([*NEVER, "socket", "proctor.frameworks.gtest.framework"]) == set()
    assert our_own(working) <= MOST_OF_OUR_OWN
    assert "msgspec" not in waiting
    assert our_own(waiting) <= MOST_BEFORE_FORKING
