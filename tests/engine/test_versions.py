"""The oldest and the newest GoogleTest and Python, and installing outside the checkout."""

import json
import os
import subprocess

import pytest

from harness import CACHE, ROOMY_LIMIT, ROOT, Puppet, clean_environment, compile_program, divided
from proctor import __version__


def environment(name):
    """scripts/test makes these with micromamba, which only CI is sure to have."""
    prefix = CACHE / name
    if not prefix.exists() and not os.environ.get("CI"):
        pytest.skip(f"install micromamba and run scripts/test to get {name}")
    return prefix


@pytest.fixture(params=["gtest-oldest", "gtest-newest"])
def build(request):
    prefix = environment(request.param)
    libraries = f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lgtest", "-pthread"
    return lambda source: compile_program(source, f"-I{prefix}/include", libraries=libraries)


@pytest.mark.parametrize("env", [{}, {"QUIET": "1"}], ids=["printer", "quiet"])
def test_unruly_cases_get_their_status(proctor, build, env):
    run = proctor.run(build("unruly.cpp"), "--timeout", ROOMY_LIMIT, "-j2", env=env)
    assert len(run.statuses) == 15
    assert run.statuses == {name: name.rpartition("_")[2] for name in run.statuses}


@pytest.mark.parametrize(
    ("lines", "unusual"),
    [
        (["B.a skip", "B.b mark=x fail", "B.c if=x skip"], {"B.a": "skipped", "B.b": "failed"}),
        (["B.a mark=x", "B.b if=x fail"], {"B.b": "failed"}),
        (["B.a mark=x", "@exit if=x exit=1"], {"B.a": "failed"}),
        (["B.a", "@setup:B fail"], {"B.a": "failed"}),
        (["B.a", "@teardown:B fail"], {"B.a": "failed"}),
        (["B.a", "@setup:B crash"], {"B.a": "crashed"}),
        (["@teardown fail"], {"puppet": "failed"}),
        (["@setup fail"], {"A.a": "failed", "C.a": "failed", "puppet": "failed"}),
        (["@setup skip"], {"A.a": "skipped", "C.a": "skipped"}),
    ],
)
def test_the_rules_of_batching_hold(proctor, build, tmp_path, lines, unusual):
    binary = Puppet.create(tmp_path / "puppet", ["A.a", *lines, "C.a"], build("puppet.cpp"))
    assert proctor.run(binary, *divided(proctor)).not_passed == unusual


def test_a_listing_has_the_cases_of_a_plain_run_whatever_main_prints(proctor, build):
    run = proctor.run(build("listed.cpp"), "-j2")
    assert run.statuses == {"Größe.a b": "passed", "Unsharded.fails": "failed"}


def test_a_main_that_returns_0_hides_no_failure_outside_the_cases(proctor, build, tree, tmp_path):
    lines = []
    for place in "@setup", "@teardown", "@setup:A", "@teardown:A":
        script = ["A.a", f"{place} fail"]
        honest = Puppet.create(tmp_path / place, script, build("puppet.cpp"))
        # GoogleTest 1.10 itself overlooks a suite's failure.
        if subprocess.run([honest], capture_output=True).returncode:
            honest.rewrite([*script, "@exit exit=0"])
            lines.append(f"add_test({place} {honest})")
    assert len(lines) >= 2
    assert list(proctor.run(tree(*lines)).statuses.values()) == ["failed"] * len(lines)


@pytest.mark.parametrize(
    ("python", "source"), [("python-oldest", "wheel"), ("python-newest", "git")]
)
def test_it_installs_and_runs_outside_the_checkout(tmp_path, python, source):
    def call(*argv, **settings):
        return subprocess.run(argv, cwd=tmp_path, env=clean_environment(), text=True, **settings)

    interpreter = environment(python) / "bin" / "python"
    call(interpreter, "-m", "venv", "--without-pip", "venv", check=True)
    pip = interpreter, "-m", "pip", "-q", "--disable-pip-version-check", "--python", "venv"
    package = f"git+file://{ROOT}"
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", ROOT, check=True)
        (package,) = tmp_path.glob("proctor-*.whl")
    call(*pip, "install", "--no-compile", package, check=True)

    proctor = "venv/bin/proctor"
    assert call(proctor, "--version", capture_output=True).stdout == f"proctor {__version__}\n"
    flags = f"--timeout {ROOMY_LIMIT} --json - --html report.html --junit junit.xml".split()
    finished = call(proctor, "run", compile_program("unruly.cpp"), *flags, capture_output=True)
    tests = json.loads(finished.stdout)["tests"]
    assert (finished.returncode, len(tests)) == (1, 15)
    assert all(test["name"].endswith(test["status"]) for test in tests)
    assert "raw_bytes_failed" in (tmp_path / "junit.xml").read_text()
    assert (tmp_path / "report.html").stat().st_size > 0
