"""Tuning suites in which some entries cannot be split."""

import pytest
from frameworks.builds import BUILDS
from tuning.traps.written import named

from harness import Puppet, cases


def test_whole_entries_whose_cases_affect_each_other_stay_whole(tune, as_tuned, puppet, tree):
    needy = puppet(["A.first mark=ready", "A.needs unless=ready fail"], "needy")
    broken = puppet(["A.first mark=bad", "A.victim if=bad fail", "A.fails fail"], "broken")
    slow = puppet([*cases(8, "sleep=500"), "A.fails fail"], "slow")
    folder = tree(*(f"add_test({one.path.name} {one})" for one in (needy, broken, slow)))
    console, written = tune(folder, "--warm", 0, file="[run]\nparallel = 8\n")
    assert written["run"] == {"parallel": 8, "split": True, "batch": True}, console
    assert named(written, split=False) == ["broken", "needy"], console
    assert as_tuned(folder) == {"broken": "failed", "A.fails": "failed"}


@pytest.mark.parametrize("build", ["catch2-newest", "doctest-debian"])
def test_frameworks_that_only_count_their_passes_are_compared_too(
    tune, as_tuned, tree, tmp_path, build
):
    program = BUILDS[build].program()
    broken = ["first mark=bad", "victim if=bad fail"]
    slow = [*cases(8, "sleep=500"), "skips skip" if BUILDS[build].can_skip else "passes"]
    binaries = [
        Puppet.create(tmp_path / name, lines, program)
        for name, lines in (("broken", broken), ("slow", slow))
    ]
    in_order = "" if BUILDS[build].is_doctest else "--order decl"
    folder = tree(*(f"add_test({one.path.name} {one} {in_order})" for one in binaries))
    console, written = tune(folder, "-j8")
    assert written["run"] == {"split": True, "batch": True}, console
    assert named(written, split=False) == ["broken"], console
    assert as_tuned(folder, "-j8")["broken"] == "failed"
