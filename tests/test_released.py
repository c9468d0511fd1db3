"""What an earlier release stored still opens, whole. The samples in released/ never change."""

import json
import shutil

import pytest

from harness import ROOT

RELEASED = ROOT / "tests" / "released"
STATUSES = {
    "A.passes": "passed", "A.skips": "skipped", "A.flaky": "flaky", "B.fails": "failed",
    "C.crashes": "crashed", "D.hangs": "timeout",
}  # fmt: skip


def holds(new, old):
    """Fields may be added, and none may change or go."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("sample", ["run-1", "result-1.json"])
def test_a_journal_and_a_result_file_of_version_1(proctor, sample):
    report = json.loads(proctor("report", RELEASED / sample, "--json", "-").stdout)
    stored = json.loads((RELEASED / "result-1.json").read_text())
    del stored["run"]["folder"]
    assert {test["name"]: test["status"] for test in report["tests"]} == STATUSES
    assert holds(report, stored)


def test_a_history_of_version_1(proctor, tmp_path):
    shutil.copytree(RELEASED / "history-1", tmp_path / ".proctor")
    shown = proctor("history")
    assert (shown.code, shown.stderr) == (0, "")
    assert "A.flaky" in shown.stdout
    assert "D.hangs" in shown.stdout
