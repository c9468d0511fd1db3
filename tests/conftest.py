import gc
import sys

import pytest
from hypothesis import HealthCheck, settings

from harness import Proctor, Puppet

# Each worker collects all tests, and should read what another has compiled.
sys.dont_write_bytecode = False

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The order in which workers take files. Those that mostly wait come first, and then those that
# compute for long, so that no core idles at the end of a parallel run.
FIRST = (
    "tests/tuning/traps/",
    "tests/slurm/test_losses.py",
    "tests/engine/test_batching.py",
    "tests/engine/test_versions.py",
    "tests/verdicts/test_draws.py",
    "tests/test_manual.py",
    "tests/slurm/",
    "tests/tuning/test_command.py",
    "tests/mpi/",
    "tests/engine/",
    "tests/verdicts/",
    "tests/rocm/test_check_gpu.py",
    "tests/speed/",
    "tests/reports/",
    "tests/frameworks/",
    "tests/suite_config/",
    "tests/settings/test_changed",
    "tests/test_patterns.py",
)


def place_in_order(item):
    places = (place for place, prefix in enumerate(FIRST) if item.nodeid.startswith(prefix))
    return next(places, len(FIRST))


def pytest_collection_modifyitems(items):
    items.sort(key=place_in_order)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Spares the garbage collector its passes over modules and tests, which all stay."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_addoption(parser):
    parser.addoption(
        "--draws", default="0:80", metavar="FIRST:END", help="the seeds of the differential test"
    )


@pytest.fixture
def proctor(tmp_path):
    return Proctor(tmp_path)


@pytest.fixture
def puppet(tmp_path):
    """Makes a GoogleTest binary from a script; see programs/puppet.cpp."""
    return lambda script, name="puppet": Puppet.create(tmp_path / name, script)


@pytest.fixture
def tree(tmp_path):
    """Makes a CTest tree from the lines of its CTestTestfile.cmake."""

    def make(*lines, name="tree"):
        folder = tmp_path / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "CTestTestfile.cmake").write_text("\n".join(lines) + "\n")
        return folder

    return make
