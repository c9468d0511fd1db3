"""What a plain run loads, since that is most of a short run's time."""

import subprocess
import sys

from harness import clean_environment

NEVER = (
    "concurrent", "difflib", "jinja2", "json", "pynvml", "rich", "shtab", "tomli",
    "tomllib", "xml", "yaml", "zipfile", "proctor.backends.slurm", "proctor.bisecting",
    "proctor.checking", "proctor.coverage", "proctor.frameworks.catch2",
    "proctor.frameworks.doctest", "proctor.launchers.mpi", "proctor.reports.page",
    "proctor.sources.ctest", "proctor.sources.suite_config", "proctor.support.patterns",
)  # fmt: skip
MOST_OF_OUR_OWN = 160


def test_a_run_of_one_case_imports_only_what_it_uses(puppet, tmp_path):
    argv = [sys.executable, "-X", "importtime", "-m", "proctor", "run", puppet(["A.a"])]
    run = subprocess.run(
        argv, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True
    )
    assert run.returncode == 0
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert loaded.intersection(NEVER) == set()
    assert 50 < sum(name.startswith("proctor") for name in loaded) <= MOST_OF_OUR_OWN
