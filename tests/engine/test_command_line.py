import pytest


def test_help_has_the_commands_and_examples(proctor):
    shown = proctor("--help")
    assert shown.code == 0
    for word in "run", "list", "check", "report", "merge", "history", "bisect", "doctor":
        assert f"\n  {word} " in shown.stdout
        assert proctor(word, "--help").code == 0
    assert "examples:" in shown.stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--shard", "0/2"], "I from 1 to N"),
        (["-j", "-3"], "whole number"),
        (["--timeout", "nan"], "seconds"),
        (["--repeat", "always:2"], "until-pass"),
        (["-R", "(?i)a"], "regular expression"),
        (["--jobs-per-gpu", "2"], "--gpus"),
        (["--emit-results"], "not supported"),
        (["--", "--gtest_list_tests"], "leave it out"),
        (["-o", "/dev/null/run"], "run folder"),
        (["missing"], "missing"),
    ],
)
def test_bad_usage_is_exit_2_with_its_cause(proctor, puppet, flags, cause):
    binary = puppet(["A.a"])
    run = proctor("run", binary, *flags)
    assert (run.code, binary.ran()) == (2, [])
    assert cause in run.stderr


def test_the_state_folder_comes_from_a_flag_before_a_variable(proctor, puppet, tmp_path):
    binary, env = puppet(["A.a"]), {"PROCTOR_STATE_DIR": "by-variable"}
    assert "by-variable" in proctor.run(binary, env=env).report["run"]["folder"]
    assert (
        "by-flag" in proctor.run(binary, "--state-dir", "by-flag", env=env).report["run"]["folder"]
    )
    assert not (tmp_path / ".proctor").exists()
