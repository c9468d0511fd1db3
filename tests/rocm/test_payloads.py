import os
import subprocess

import pytest

from harness import ROOT

TESTS = "prefix/share/rocprofiler-systems/tests"
PREFLIGHT = "rocprofiler-systems-pytest-config"


@pytest.fixture
def payload(tree, entry):
    def make(*lines, preflight="echo set-up is fine"):
        return tree(*lines, entry(PREFLIGHT, preflight, FIXTURES_SETUP="config"), name=TESTS)

    return make


def test_the_example_is_installed_and_runs_each_tier(proctor, tmp_path):
    build, prefix = tmp_path / "build", tmp_path / "moved prefix"
    for step in (
        ["-S", ROOT / "examples/payload", "-B", build],
        ["--build", build],
        ["--install", build, "--prefix", tmp_path / "installed"],
    ):
        subprocess.run(["cmake", *step], check=True, capture_output=True)
    (tmp_path / "installed").rename(prefix)
    categories = prefix / "share/scan/tests/test_categories.yaml"
    untouched = {path: path.stat().st_mtime_ns for path in prefix.rglob("*")}

    for tier, cases in {"quick": 2, "standard": 8, "comprehensive": 11, "full": 12}.items():
        run = proctor.run(prefix, env={"TEST_TYPE": tier})
        names = ["scan-pytest-config", "scan-tool-sums", f"scan-test_{tier}_suite"]
        assert run.statuses == dict.fromkeys(names, "passed"), run.output
        assert (
            proctor.run(prefix, "--tier", tier, "--split").report["summary"]["passed"] == cases + 2
        )
        bare = proctor.list(build / "scan-test", "--categories", categories, "--tier", tier)
        assert len(bare.tests) == cases
    assert {path: path.stat().st_mtime_ns for path in prefix.rglob("*")} == untouched


def test_variables(proctor, payload, entry, variables, tmp_path):
    folder = payload(entry("t", f"env > {tmp_path}/env", LABELS="standard"))
    prefix = tmp_path / "prefix"
    (tmp_path / "link").symlink_to(folder)
    libraries = f"{prefix}/share/rocprofiler-systems/examples/lib"

    assert proctor.run("link", env={"ROCM_PATH": "rocm", "LD_LIBRARY_PATH": ""}).code == 0
    seen = variables(tmp_path / "env")
    assert seen["PATH"] == f"{prefix}/bin:{tmp_path}/rocm/bin:{os.environ['PATH']}"
    assert seen["LD_LIBRARY_PATH"] == libraries
    assert seen["ROCM_PATH"] == f"{tmp_path}/rocm"
    assert seen["ROCPROFSYS_INSTALL_DIR"] == str(prefix)
    assert seen["ROCPROFSYS_TEST_DIR"] == str(folder)

    proctor.run(prefix, env={"ROCM_PATH": "", "ROCM_BIN_DIR": "tools", "LD_LIBRARY_PATH": "/x"})
    seen = variables(tmp_path / "env")
    assert seen["PATH"].startswith(f"{prefix}/bin:{tmp_path}/tools:")
    assert seen["LD_LIBRARY_PATH"] == f"{libraries}:/x"
    assert seen["ROCM_PATH"] == os.path.realpath("/opt/rocm")


def test_listing_has_the_variables_too(proctor, payload):
    folder = payload(
        'get_filename_component(name "$ENV{ROCPROFSYS_INSTALL_DIR}" NAME)',
        "add_test(in_${name} /bin/true)",
        "set_tests_properties(in_${name} PROPERTIES LABELS standard)",
    )
    assert "in_prefix" in proctor.list(folder).tests


def test_preflight_runs_first_and_once_and_is_shown(proctor, payload, entry, tmp_path):
    order = tmp_path / "order"
    folder = payload(
        entry("free", f"echo free >> {order}", LABELS="standard"),
        entry("user", f"echo user >> {order}", LABELS="standard", FIXTURES_REQUIRED="config"),
        preflight=f"sleep 0.1; echo check >> {order}; echo set-up is fine",
    )
    run = proctor.run(folder, "-j4")
    assert run.code == 0
    assert order.read_text().split() in (["check", "free", "user"], ["check", "user", "free"])
    assert "set-up is fine" in run.stdout
    assert len(run.report["tests"]) == 3
    assert set(proctor.run(folder, "-R", "free").tests) == {"free", PREFLIGHT}
    assert proctor.run(folder, "-R", "no_such_test").code == 4


def test_failed_preflight_ends_the_run(proctor, payload, entry, tmp_path):
    order = tmp_path / "order"
    folder = payload(
        entry("t", f"echo t >> {order}", LABELS="standard"),
        preflight=f"echo check >> {order}; echo no driver; exit 1",
    )
    run = proctor.run(folder)
    assert run.code == 2
    assert "no driver" in run.output
    assert order.read_text() == "check\n"
    assert run.statuses == {PREFLIGHT: "failed", "t": "not_run"}


def test_only_rocprofiler_systems_must_have_a_preflight(proctor, tree, entry):
    lines = entry("t", LABELS="standard")
    run = proctor.run(tree(lines, name=TESTS))
    assert run.code == 2
    assert PREFLIGHT in run.stderr
    assert proctor.run(tree(lines, name="other/share/lib/tests")).statuses == {"t": "passed"}


def test_three_attempts_and_a_late_pass_is_flaky(proctor, payload, entry, tmp_path):
    third_time = f"echo >> {tmp_path}/count; test $(wc -l < {tmp_path}/count) = 3"
    folder = payload(
        entry("late", third_time, LABELS="standard"), entry("never", "false", LABELS="standard")
    )
    run = proctor.run(folder)
    assert (run.tests["late"]["status"], run.tests["late"]["attempts"]) == ("flaky", 3)
    assert (run.tests["never"]["status"], run.tests["never"]["attempts"]) == ("failed", 3)
    assert proctor.run(folder, "--retries", "0").tests["never"]["attempts"] == 1


def test_the_flag_beats_the_variable(proctor, payload, entry):
    folder = payload(*(entry(tier, LABELS=tier) for tier in ("quick", "standard", "full")))
    assert set(proctor.list(folder).tests) == {"standard", PREFLIGHT}
    assert set(proctor.list(folder, env={"TEST_TYPE": "FULL"}).tests) == {"full", PREFLIGHT}
    assert "quick" in proctor.list(folder, "--tier", "Quick", env={"TEST_TYPE": "typo"}).tests


@pytest.mark.parametrize(("tier", "code"), [("", 2), ("quik", 2), ("comprehensive", 4)])
def test_a_bad_or_empty_tier_is_never_green(proctor, payload, entry, tier, code):
    run = proctor.run(payload(entry("t", LABELS="standard")), env={"TEST_TYPE": tier})
    assert run.code == code
    assert "tier" in run.stderr


def test_several_payloads_are_listed(proctor, tree, entry):
    folders = [tree(entry("t"), name=f"prefix/share/{name}/tests") for name in ("one", "two")]
    run = proctor.run("prefix")
    assert run.code == 2
    assert all(str(folder) in run.stderr for folder in folders)


@pytest.mark.parametrize("target", ["prefix", TESTS])
def test_a_project_installed_without_tests_gets_the_hint(proctor, tmp_path, target):
    (tmp_path / TESTS).parent.mkdir(parents=True)
    run = proctor.run(target)
    assert run.code == 2
    assert "ROCPROFSYS_INSTALL_TESTING=ON" in run.stderr


def test_gpus_do_not_make_a_serial_project_parallel(proctor, payload, entry):
    run = proctor.run(payload(entry("t", LABELS="standard")), "--gpus", "0,1")
    assert run.report["run"]["jobs"] == 1
