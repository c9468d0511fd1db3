import shutil
from pathlib import Path

import pytest

from harness import compile_program
from proctor.errors import ProctorError
from proctor.rocfft import get_active_tests_tokens

LISTING = """\
@start print=Random+seed:+1 print=fake/accuracy_test. print=++vs_fftw/banner
manual.vs_fftw
pow2/accuracy_test.vs_fftw/real_len_16
pow2/accuracy_test.another_test
pow2/accuracy_test.vs_fftw/complex_len_8
pow2/accuracy_test.DISABLED_vs_fftw/disabled_test
DISABLED_offset/accuracy_test.vs_fftw/disabled_suite
not_DISABLED/accuracy_test.vs_fftw/half_len_4
again/accuracy_test.vs_fftw/real_len_16
pow2/speed_test.vs_fftw/other_suite
"""
TOKENS = ["complex_len_8", "half_len_4", "real_len_16"]


@pytest.fixture
def rocfft(tmp_path):
    return Path(shutil.copy(compile_program("sampling.cpp"), tmp_path / "rocfft-test"))


def take_seeds(binary):
    file = Path(f"{binary}.seeds")
    seeds = [line.split()[-1] for line in file.read_text().splitlines()]
    file.unlink()
    assert len(seeds) > 1
    return set(seeds)


def test_tokens_are_sorted_and_ignore_an_inherited_filter(proctor, puppet):
    run = proctor("list", "--tokens", puppet(LISTING), env={"GTEST_FILTER": "manual.*"})
    assert (run.code, run.stdout.splitlines()) == (0, TOKENS)


def test_a_selection_is_refused_rather_than_ignored(proctor, puppet):
    run = proctor("list", "--tokens", puppet(LISTING), "-R", "real")
    assert (run.code, run.stdout) == (2, "")


def test_the_drop_in_function_gives_bytes_and_looks_in_this_folder(puppet, tmp_path, monkeypatch):
    puppet(LISTING)
    monkeypatch.chdir(tmp_path)
    assert get_active_tests_tokens("puppet") == {token.encode() for token in TOKENS}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("@start print=no+device exit=3", "no device"),
        ("A.a", "no token"),
        ("@start hang", "within"),
    ],
)
def test_a_bad_listing_raises(puppet, monkeypatch, script, cause):
    if "hang" in script:
        monkeypatch.setenv("PROCTOR_LIST_TIMEOUT", "0.2")
    with pytest.raises(ProctorError, match=cause):
        get_active_tests_tokens(puppet(script))


def test_arguments_pin_the_tokens(proctor, rocfft):
    expected = sorted(token.decode() for token in get_active_tests_tokens(rocfft, ["--seed", "7"]))
    assert proctor("list", "--tokens", rocfft, "--", "--seed", "7").stdout.split() == expected
    assert proctor.list("--tokens", rocfft, "--seed", "7").report["tokens"] == expected


def test_misses_are_reported_and_do_not_fail(proctor, puppet, tmp_path):
    text = "Token: real_len_16\r\ndisabled_test\r\n\r\n  complex_len_8 \r\n"
    (tmp_path / "bench").write_text(text, encoding="utf-8-sig")
    run = proctor("list", "--tokens", puppet(LISTING), "--covers", "bench")
    assert (run.code, run.stdout) == (0, "disabled_test\n")
    assert "1 of 3" in run.stderr


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        ("half_len_4\nToken: \n", 1, "line 2: a benchmark failed"),
        ("\n", 2, "holds no token"),
        ("Execution gpu time: 3 ms\n", 2, "line 1"),
    ],
)
def test_a_benchmark_without_a_token_has_failed(proctor, puppet, tmp_path, text, code, cause):
    (tmp_path / "bench").write_text(text)
    run = proctor("list", "--tokens", puppet(LISTING), "--covers", "bench")
    assert (run.code, run.stdout) == (code, "")
    assert cause in run.stderr


@pytest.mark.parametrize("kind", ["binary", "entry", "category"])
def test_every_process_gets_one_seed(proctor, rocfft, tree, tmp_path, kind):
    (tmp_path / "c.yaml").write_text(
        "test_categories: {c: {test_patterns: ['*'], extra_args: --smoketest, labels: [standard]}}"
    )
    target = {
        "binary": [rocfft],
        "entry": [tree(f"add_test(all {rocfft})"), "--split"],
        "category": [rocfft, "--categories", "c.yaml"],
    }[kind]
    run = proctor.run(*target, "--isolate")
    assert (run.code, run.report["summary"]["passed"]) == (0, 12)
    [seed] = take_seeds(rocfft)
    assert f"--seed {seed}" in run.stdout
    assert run.report["run"]["pinned"][-2:] == ["--seed", seed]


def test_a_second_run_draws_other_cases_and_runs_them_all(proctor, rocfft):
    first, second = proctor.run(rocfft), proctor.run(rocfft)
    assert (second.code, len(second.tests)) == (0, 12)
    assert not set(first.tests) & set(second.tests)


@pytest.mark.parametrize("flags", [["--seed", "7"], ["--", "--seed", "7"]])
def test_the_users_seed_is_kept(proctor, rocfft, flags):
    assert proctor.run(rocfft, *flags).code == 0
    assert take_seeds(rocfft) == {"7"}


def test_shards_agree_on_the_seed(proctor, rocfft):
    runs = [proctor.run(rocfft, "--shard", f"{index}/2") for index in (1, 2)]
    assert len(take_seeds(rocfft)) == 1
    assert proctor("merge", *(run.json_file for run in runs)).code == 0


@pytest.mark.parametrize("flag", ["--last-failed", "--resume"])
def test_failures_are_repeated_with_their_seed(proctor, rocfft, flag):
    failed = proctor.run(rocfft, "--fail-fast", "-j1", "--isolate", env={"FAIL": "1"})
    [seed] = take_seeds(rocfft)
    [first, *_] = (test for test in failed.report["tests"] if test["status"] == "failed")
    assert f"--seed {seed}" in first["details"]["repeat"]
    again = proctor.run(rocfft, "--fail-fast", "-j1", "--isolate", flag)
    assert first["name"] in again.tests
    assert f"--seed {seed}" in again.stdout
