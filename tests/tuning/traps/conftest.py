"""After `tune --write`, a run with the file gives each test of a tricky suite its verdict.

The gains come from sleeps, and are so large that a busy machine cannot change the choice.
"""

import sys

import pytest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ONE_REFERENCE_RUN = ("--budget", 35)
"""With it, a run as declared of 2 s or more is not repeated."""
NO_THREAD_TRIAL = {"OMP_NUM_THREADS": "1"}


@pytest.fixture
def tune(proctor, tmp_path):
    """Tunes a target, and returns the console and the file that it wrote."""

    def run(*args, file="", env=NO_THREAD_TRIAL):
        (tmp_path / "proctor.toml").write_text(file)
        tuned = proctor(
            "tune", *ONE_REFERENCE_RUN, *args, "--write", "--json", "declared.json", env=env
        )
        assert tuned.code == 0, tuned.output
        return tuned.stdout, tomllib.loads((tmp_path / "proctor.toml").read_text())

    return run


@pytest.fixture
def as_tuned(proctor):
    """Returns what does not pass with the written file, which must be so in a later run too."""

    def run(*args):
        first, later = (proctor.run(*args, "--fail-on-flaky") for _ in range(2))
        assert first.statuses == later.statuses
        assert first.code == later.code == int("failed" in first.statuses.values()), first.output
        return first.not_passed

    return run
