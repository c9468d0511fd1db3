"""Tuning suites in which some entries cannot share a process."""

import json
import shutil

from tuning.traps.written import named

from harness import cases, generic_config, one_case_entries


def test_entries_that_pass_or_fail_only_after_another_are_isolated(
    tune, as_tuned, puppet, tree, tmp_path
):
    traps = ["A.victim if=ready fail", "A.skips unless=ready skip", "A.needs unless=ready fail"]
    lines = ["A.first mark=ready", *traps, *cases(16)]
    binary = puppet(["@main sleep=200", *lines])
    folder = tree(*one_case_entries(binary, [line.split()[0] for line in lines]))
    console, written = tune(folder, "-j1", "--warm", 0)
    assert written["run"] == {"batch": True}, console
    assert named(written, isolate=True) == ["A.needs", "A.skips", "A.victim"], console
    assert as_tuned(folder) == {"A.needs": "failed", "A.skips": "skipped"}
    declared = json.loads((tmp_path / "declared.json").read_text())
    assert len(declared["processes"]) == 20


def test_a_flaky_case_is_named_and_left_as_declared(tune, puppet, tree):
    binary = puppet(["@main sleep=200", "A.flaky first=1 fail", *cases(15)])
    folder = tree(*one_case_entries(binary, ["A.flaky", *cases(15)]))
    console, written = tune(folder, "-j1", "--warm", 0)
    assert written["run"] == {"batch": True}, console
    assert named(written, isolate=True, reason="flaky as declared") == ["A.flaky"]
    assert "Flaky as declared, and left so: A.flaky" in console


def test_an_entry_that_hangs_only_in_a_batch_is_isolated(tune, puppet, tree):
    lines = ["A.first mark=ready", "A.hangs if=ready hang", *cases(18)]
    binary = puppet(["@main sleep=250", *lines])
    folder = tree(*one_case_entries(binary, [line.split()[0] for line in lines]))
    console, written = tune(folder, "-j1", "--warm", 0, "--budget", 60)
    assert named(written, isolate=True) == ["A.hangs"], console


def test_mpi_entries_share_their_launches(tune, as_tuned, puppet, tree):
    lines = ["A.first mark=ready", "A.victim if=ready rank=1 fail", *cases(8)]
    binary = puppet(["@main sleep=700", *lines])
    launch = f"{shutil.which('mpiexec.mpich')} -n 2 {binary}"
    names = [line.split()[0] for line in lines]
    folder = tree(*(f"add_test({name} {launch} --gtest_filter={name})" for name in names))
    console, written = tune(folder, "-j1", "--warm", 0, "--budget", 70)
    assert written["run"] == {"batch": True}, console
    assert named(written, isolate=True) == ["A.victim"], console
    assert as_tuned(folder) == {}


def test_a_suite_config_is_tuned_by_the_names_of_its_tests(tune, as_tuned, puppet, tmp_path):
    lines = ["A.first mark=ready", "A.victim if=ready fail", *cases(14)]
    binary = puppet(["@main sleep=250", *lines])
    tests = [{"name": f"t{n}", "test_filter": line.split()[0]} for n, line in enumerate(lines)]
    config = generic_config({"binary": str(binary), "tests": tests})
    (tmp_path / "suite.json").write_text(json.dumps(config))
    console, written = tune("-c", "suite.json", "-j1", "--warm", 0)
    assert written["run"] == {"batch": True}, console
    assert named(written, isolate=True) == ["t1"], console
    assert as_tuned("-c", "suite.json") == {}
