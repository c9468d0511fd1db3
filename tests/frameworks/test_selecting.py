"""Selecting Catch2 and doctest cases from outside their entries."""

from ctest.oracle import entry
from frameworks.builds import only

from harness import Puppet


@only("catch2-debian", "doctest-debian")
def test_an_inherited_filter_drops_none_of_their_cases(proctor, puppet, tree, build, tmp_path):
    binary, google = puppet(["a", "b fail"]), Puppet.create(tmp_path / "google", ["S.a", "S.b"])
    lines = [entry(name, google, f"--gtest_filter={name}") for name in ("S.a", "S.b")]
    folder = tree(*lines, entry("one", binary, build.selecting("b")), entry("whole", binary))
    run = proctor.run(folder, binary, env={"GTEST_FILTER": "S.a"})
    failed = dict.fromkeys(["one", "whole", "b"], "failed")
    assert (run.statuses, run.stderr) == ({"S.a": "passed", "a": "passed"} | failed, "")
    assert proctor.run(binary, "--gtest_filter=a").statuses == {"a": "passed"}


@only("catch2-debian", "doctest-debian")
def test_their_own_selection_may_follow_the_dashes(proctor, puppet, build):
    binary = puppet(["a", "b", "c", "d fail"])
    run = proctor.run(binary, "--isolate", "--", build.selecting("a,b,c"))
    assert (run.statuses, run.stderr) == (dict.fromkeys("abc", "passed"), "")
    assert sorted(binary.ran()) == list("abc")


@only("catch2-debian", "doctest-debian")
def test_a_crash_holds_up_only_the_case_that_cannot_go_without_it(proctor, puppet, build):
    run = proctor.run(puppet(["Twin crash", "twin", "other"]), "-j1")
    twin = "passed" if build.is_doctest else "not_run"
    assert run.statuses == {"Twin": "crashed", "twin": twin, "other": "passed"}
