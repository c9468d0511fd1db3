"""Checks against ROCm's real test programs. scripts/check-rocm fetches them and runs this file.

The programs' own listings and reports are the oracle, so the checks hold with or without a GPU.
"""

import json
import os
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from harness import clean_environment

FFT = {"rocfft": "librocfft0-tests/rocfft-test", "hipfft": "libhipfft0-tests/hipfft-test"}
SAMPLE = ("--test_prob", "0.002")
ACCURACY = "*accuracy_test.vs_fftw/*"
CATEGORIES = f"""\
test_categories:
  quick:
    test_patterns: ["pow2*"]
    exclude: ["*_double_*"]
    extra_args: --test_prob 0.01
    labels: [quick]
  standard:
    test_patterns: ["{ACCURACY}"]
    exclude: ["*multi_gpu*"]
    extra_args: --test_prob 0.02
    labels: [standard]
"""
HOST_ONLY = "*distribution_tests*:rocrand_cpp_utils_tests.*"
PATIENCE = 1800


@pytest.fixture(scope="module")
def programs():
    return Path(os.environ["ROCM_TEST_PROGRAMS"])


@pytest.fixture(params=FFT)
def fft(request, programs):
    return programs / FFT[request.param]


@cache
def listed(program, *arguments):
    """From the text that it prints; proctor reads the JSON."""
    command = [program, "--gtest_list_tests", *arguments]
    text = subprocess.check_output(command, env=clean_environment(), text=True)
    cases, suite = [], None
    for line in text.splitlines():
        name = line.partition("#")[0].strip()
        if line.startswith("  ") and suite:
            cases.append(suite + name)
        else:
            suite = name if name.endswith(".") and " " not in name else None
    return cases


def verdicts(program, folder, *arguments):
    """What the program reports when it runs by itself."""
    report = folder / "own.json"
    command = [program, *arguments, f"--gtest_output=json:{report}"]
    subprocess.run(command, env=clean_environment(), cwd=folder, capture_output=True)
    return {
        f"{suite['name']}.{case['name']}": status_of(case)
        for suite in json.loads(report.read_text())["testsuites"]
        for case in suite["testsuite"]
    }


def status_of(case):
    if case.get("failures"):
        return "failed"
    return "passed" if case["result"] == "COMPLETED" else "skipped"


def rocrand_job(tree, programs, selects):
    """As upstream's CMake does, it gives one filter to every binary."""
    binaries = sorted(programs.glob("librocrand1-tests/test_*"))
    tree(
        *(
            f"add_test({one.name}_quick_suite {one} --gtest_filter={selects})\n"
            f"set_tests_properties({one.name}_quick_suite PROPERTIES LABELS quick)"
            for one in binaries
        ),
        name="build/bin/rocRAND",
    )
    return binaries, {"TEST_COMPONENT": "rocrand", "THEROCK_BIN_DIR": "build/bin"}


def test_an_fft_listing_is_the_programs_own(proctor, fft):
    run = proctor.list(fft, "--seed", 7, timeout=PATIENCE)
    assert len(run.tests) > 50_000
    assert set(run.tests) == set(listed(fft, "--seed", "7"))


def test_rocrands_listings_are_the_programs_own(proctor, programs):
    binaries = sorted(programs.glob("librocrand1-tests/test_*"))
    tests = proctor.list(*binaries, timeout=PATIENCE).report["tests"]
    assert len(binaries) > 30
    assert Counter((test["suite"], test["name"]) for test in tests) == Counter(
        (binary.name, case) for binary in binaries for case in listed(binary)
    )


def test_tokens(proctor, fft):
    run = proctor("list", "--tokens", fft, "--seed", 7, timeout=PATIENCE)
    enabled = (case for case in listed(fft, "--seed", "7") if not case.startswith("DISABLED_"))
    tokens = {case.partition("/accuracy_test.vs_fftw/")[2] for case in enabled} - {""}
    assert len(tokens) > 10_000
    assert run.stdout.split() == sorted(tokens)


@pytest.mark.parametrize(
    ("tier", "selects", "share"),
    [("quick", "pow2*-*_double_*", "0.01"), ("standard", f"{ACCURACY}-*multi_gpu*", "0.02")],
)
def test_tiers(proctor, tmp_path, fft, tier, selects, share):
    (tmp_path / "categories.yaml").write_text(CATEGORIES)
    flags = "--categories", "categories.yaml", "--tier", tier, "--seed", 7
    expected = listed(fft, f"--gtest_filter={selects}", "--test_prob", share, "--seed", "7")
    assert len(expected) > 10
    assert set(proctor.list(fft, *flags, timeout=PATIENCE).tests) == set(expected)


def test_two_shards_of_an_fft_job_merge_into_the_programs_own_verdicts(proctor, tree, fft):
    name, selects = fft.name.removesuffix("-test"), f"--gtest_filter={ACCURACY}"
    folder = tree(
        f"add_test(suite {fft} {selects} {' '.join(SAMPLE)})",
        "set_tests_properties(suite PROPERTIES LABELS quick)",
        name=f"build/bin/{name}",
    )
    job = {"TEST_COMPONENT": name, "THEROCK_BIN_DIR": "build/bin", "TOTAL_SHARDS": 2}
    shards = [proctor.run(env=job | {"SHARD_INDEX": n}, timeout=PATIENCE) for n in (1, 2)]
    merge = proctor("merge", *(shard.json_file for shard in shards), "--json", "all.json")
    merged = json.loads((proctor.folder / "all.json").read_text())
    expected = verdicts(fft, folder, selects, *SAMPLE, "--seed", "1")
    assert min(len(shard.tests) for shard in shards) > 20
    assert (merged["run"]["complete"], merged["run"]["errors"]) == (True, [])
    assert {test["name"]: test["status"] for test in merged["tests"]} == expected
    assert merge.code == int("failed" in expected.values())


def test_a_filter_that_suits_only_some_of_rocrands_binaries(proctor, tree, programs):
    binaries, job = rocrand_job(tree, programs, HOST_ONLY)
    run = proctor.run(env=job, timeout=PATIENCE)
    expected = [
        "passed" if listed(b, f"--gtest_filter={HOST_ONLY}") else "skipped" for b in binaries
    ]
    assert set(expected) == {"passed", "skipped"}
    assert (run.code, list(run.statuses.values())) == (0, expected)


def test_two_shards_of_rocrands_job(proctor, tree, programs):
    binaries, job = rocrand_job(tree, programs, HOST_ONLY)
    shards = [
        proctor.run(env=job | {"SHARD_INDEX": n, "TOTAL_SHARDS": 2}, timeout=PATIENCE)
        for n in (1, 2)
    ]
    assert proctor("merge", *(shard.json_file for shard in shards)).code == 0
    passed = [
        t["name"] for shard in shards for t in shard.report["tests"] if t["status"] == "passed"
    ]
    expected = [case for one in binaries for case in listed(one, f"--gtest_filter={HOST_ONLY}")]
    assert sorted(passed) == sorted(expected)


def test_a_filter_that_suits_none_of_them_is_red(proctor, tree, programs):
    _, job = rocrand_job(tree, programs, "misspelt*")
    run = proctor.run(env=job, timeout=PATIENCE)
    assert (run.code, set(run.statuses.values())) == (1, {"not_run"})
