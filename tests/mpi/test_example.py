import re
import shlex
import shutil
from pathlib import Path

from harness import ROOT

EXAMPLE = "examples/ring"


def test_the_examples_one_command_builds_runs_and_reports_coverage(proctor, tmp_path):
    leftovers = shutil.ignore_patterns("build", "test_artifacts*")
    copy = shutil.copytree(ROOT / EXAMPLE, tmp_path / EXAMPLE, ignore=leftovers)
    command = re.search(r"^    proctor (.*)", (copy / "README.md").read_text(), re.MULTILINE)[1]

    run = proctor(*shlex.split(command), timeout=280)

    assert run.code == 0, run.output
    for name in ("one_rank", "two_ranks", "four_ranks"):
        assert re.search(rf"{name} +PASSED", run.stdout)
    assert "100.00% of functions" in run.stdout
    assert "(profiles: 14 merged)" in run.stdout, "a program and a library on each of 7 ranks"
    [lcov] = copy.glob("test_artifacts*/report/coverage.lcov")
    sources = re.findall(r"^SF:(.*)", lcov.read_text(), re.MULTILINE)
    assert [Path(source).name for source in sources] == ["ring.cpp"]
