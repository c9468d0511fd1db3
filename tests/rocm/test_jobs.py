"""TheRock's jobs that have a script of their own, on stand-ins laid out as its artifacts are."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from proctor.sources.rocm.presets import load_presets

WITH_PYTEST = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


@pytest.fixture
def job(proctor):
    def run(component, *flags, command=proctor.run, **more):
        given = {"TEST_COMPONENT": component, "THEROCK_BIN_DIR": "build/bin", "PATH": WITH_PYTEST}
        return command(*flags, env=given | more)

    return run


@pytest.fixture
def write(tmp_path):
    def file(path, *lines):
        path = tmp_path / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines) + "\n")
        path.chmod(0o755)

    return file


def project(*lines):
    return "cmake_minimum_required(VERSION 3.20)", "project(x NONE)", "enable_testing()", *lines


def test_every_built_in_condition_gives_a_valid_preset():
    presets = load_presets(None)
    for name, record in presets.components.items():
        for condition in record.get("when", ["tier="]):
            subject, _, globs = condition.partition("=")
            facts = {subject: globs.split(":")[0]}
            assert presets.component(name, lambda key, facts=facts: facts.get(key, "")).folder


@pytest.mark.parametrize(
    ("component", "tier", "expected"),
    [
        ("rocdecode", "ffm-quick", ["video_decodeRaw-a"]),
        ("rocdecode", None, ["video_decodeRaw-a", "rpp_sanity_test", "test_type_1"]),
        ("rpp", "quick", ["rpp_sanity_test"]),
        ("rpp", "ffm-full", ["video_decodeRaw-a", "video_decodePerf-a", "rpp_sanity_test"]),
        ("rocjpeg", "quick", None),
    ],
)
def test_jobs_that_configure_first(job, write, component, tier, expected):
    names = ["video_decodeRaw-a", "video_decodePerf-a", "rpp_sanity_test", "test_type_1"]
    lines = project(*(f"add_test({name} true)" for name in names))
    write(f"build/share/{component}/test/CMakeLists.txt", *lines)
    run = job(component, TEST_TYPE=tier)
    assert (run.code, list(run.tests)) == (0, expected or names)


@pytest.mark.parametrize(
    ("component", "source"),
    [
        ("rocprofiler-sdk", "build/share/rocprofiler-sdk/tests"),
        (
            "hipdnn_install",
            "build_tools/github_actions/test_executable_scripts/hipdnn_install_tests",
        ),
    ],
)
def test_jobs_that_build_first(proctor, job, write, tmp_path, component, source):
    lines = project("add_custom_target(made ALL env > made.txt)")
    write(f"{source}/CMakeLists.txt", *lines, "add_test(t grep -x HIP_PLATFORM=amd made.txt)")
    unbuilt = job(component, command=proctor.list)
    assert (unbuilt.code, "cmake --build" in unbuilt.stderr) == (2, True)
    assert not (tmp_path / f"build/{component}-test").exists()
    assert job(component).statuses == {"t": "passed"}

    write(f"{source}/CMakeLists.txt", *project("message(FATAL_ERROR [[no such package]])"))
    assert job(component, "--no-build").statuses == {"t": "passed"}
    broken = job(component)
    assert (broken.code, "no such package" in broken.stderr) == (2, True)


def test_hip_tests(job, tree, entry, write, variables, tmp_path):
    tree(
        entry("Unit_a", f"env > {tmp_path}/env", LABELS="smoke"),
        entry("Unit_hip_linker_spirv_input", "false"),
        entry("Unit_NonHost_Printf_loop", "false"),
        entry("Unit_hipVoteSync_All", "false"),
        name="build/share/hip/catch_tests",
    )
    assert job("hip-tests", TEST_TYPE="quick").statuses == {"Unit_a": "passed"}
    run = job("hip-tests", AMDGPU_FAMILIES="gfx94X-dcgpu")
    assert list(run.statuses.values()) == ["passed", "skipped", "skipped", "failed"]
    assert "gfx94X" in run.tests["Unit_NonHost_Printf_loop"]["message"]
    assert "HSA_ENABLE_SDMA" not in variables(tmp_path / "env")

    runtime = tmp_path / "libclang_rt.asan.so"
    runtime.touch()
    write("build/lib/llvm/bin/clang++", "#!/bin/sh", f'echo {tmp_path}/"${{1#*=}}"')
    run = job("hip-tests", AMDGPU_FAMILIES="gfx125X-dcgpu", BUILD_VARIANT="asan")
    assert list(run.statuses.values()) == ["passed", "skipped", "failed", "skipped"]
    seen = variables(tmp_path / "env")
    assert (seen["HSA_ENABLE_SDMA"], seen["LD_PRELOAD"]) == ("1", str(runtime))


def test_amdsmi_computes_its_exclusions(job, puppet, write):
    folder = "build/share/amd_smi/tests"
    binary = puppet(["GpuUnit.a", "ReadOnly.fan", "ReadWrite.power fail"], f"{folder}/amdsmitst")
    write(f"{folder}/amdsmitst.exclude", "declare -A FILTER=([mi300]='*.power')")
    write(f"{folder}/detect_asic_filter.sh", "echo found mi300", "GTEST_EXCLUDE=${FILTER[mi300]}")
    assert (job("amdsmi").code, binary.ran()) == (0, ["GpuUnit.a", "ReadOnly.fan"])

    write(f"{folder}/detect_asic_filter.sh", "echo no device; false")
    binary.forget()
    assert (job("amdsmi", TEST_TYPE="quick").code, binary.ran()) == (0, ["GpuUnit.a"])
    broken = job("amdsmi")
    assert (broken.code, "no device" in broken.stderr) == (2, True)


def test_a_computed_value_that_is_empty_sets_nothing(job, write, variables, tmp_path):
    write(
        "more.yaml",
        "components:",
        "  mine:",
        "    like: aqlprofile",
        "    computed: {some: 'echo \"$ROCM_PATH; x\"', none: 'true'}",
        "    env: {SOME: '{some}', KEPT: '{none}'}",
    )
    write("build/share/hsa-amd-aqlprofile/run_tests.sh", "#!/bin/sh", "env > env")
    assert job("mine", "--components=more.yaml", KEPT="own").statuses == {"run_tests": "passed"}
    seen = variables(tmp_path / "build/env")
    assert (seen["SOME"], seen["KEPT"]) == (f"{tmp_path}/build; x", "own")


def test_rccl(job, puppet, tmp_path):
    binary = puppet(["AllReduce.a"], "build/bin/rccl-UnitTests")
    shutil.copy("/bin/true", tmp_path / "build/bin/all_reduce_perf")
    run = job("rccl", "--gpus=0,1,2")
    assert [row.devices for row in binary.ledger()] == ["0,1"]
    assert (run.code, run.statuses["all_reduce_perf"], len(run.tests)) == (1, "passed", 12)
    assert job("rccl", "--gpus=0").statuses["rccl-UnitTests"] == "not_run"


def test_profiler_hub_must_find_its_own_libraries(job, write):
    write("build/bin/test_profiler-hub", "#!/bin/sh", '[ -z "$LD_LIBRARY_PATH" ]')
    assert job("profiler-hub", LD_LIBRARY_PATH="/x").statuses == {"test_profiler-hub": "passed"}


@pytest.mark.parametrize(
    ("component", "folder", "expected"),
    [
        ("hipfile", "share/hipfile/test", ["unit"]),
        ("origami", "bin/origami", ["unit", "quick", "multigpu_quick"]),
        ("rocfft-multi-gpu", "bin/rocfft", ["multigpu_quick"]),
        ("hipfft-multi-gpu", "bin/hipfft", ["multigpu_quick"]),
        ("hipkernelprovider", "bin/hip_kernel_provider", ["quick"]),
    ],
)
def test_jobs_that_select_in_their_own_way(job, tree, entry, component, folder, expected):
    labels = "unit", "quick", "multigpu_quick"
    tree(*(entry(label, LABELS=label) for label in labels), name=f"build/{folder}")
    run = job(component)
    assert (run.code, list(run.tests)) == (0, expected)


def test_a_presets_selection_that_is_empty_is_not_green(job, tree, entry):
    tree(entry("t", LABELS="system"), name="build/share/hipfile/test")
    run = job("hipfile")
    assert (run.code, "-L unit" in run.stderr) == (4, True)


PYTEST_CASES = """\
import os, pytest
def test_passes(): pass
@pytest.mark.parametrize("size", ["a b", "-k"])
def test_sizes(size): assert size != "-k", "wrong sum"
def test_skips(): pytest.skip("no device")
@pytest.mark.xfail(reason="known")
def test_known(): assert False
@pytest.fixture
def leaky(): yield; raise OSError("leak")
def test_leaks(leaky): pass
def test_leaves(): os._exit(0)
def test_quits(): pytest.exit("enough", 0)
def test_last(): pass
"""


def test_pytests_cases_are_tests(job, write):
    write("tests/test_a.py", PYTEST_CASES)
    run = job("sanity")
    assert {name.partition("::test_")[2]: status for name, status in run.statuses.items()} == {
        "passes": "passed",
        "sizes[a b]": "passed",
        "sizes[-k]": "failed",
        "skips": "skipped",
        "known": "skipped",
        "leaks": "failed",
        "leaves": "failed",
        "quits": "failed",
        "last": "passed",
    }
    assert "wrong sum" in run.tests["tests/test_a.py::test_sizes[-k]"]["message"]


def test_pytest_that_cannot_collect_is_an_error(job, write):
    write("tests/test_a.py", "def test_a(): pass")
    write("tests/test_b.py", "import absent_module")
    run = job("sanity")
    assert (run.code, "absent_module" in run.stderr) == (2, True)


TENSILE_CATEGORIES = """\
test_categories:
  standard:
    runs:
      - {name: unit, test_paths: [unit], pytest_markers: [gpu]}
      - {name: common, test_paths: [unit], pytest_markers: ["{AMDGPU_TARGETS}"]}
  hw-common: {test_paths: [unit], exclude_markers: [gpu], parallel_workers: 2}
execution_settings: {environment: {CLIENT: "{ROCM_PATH}/client"}}
"""
TENSILE_CASES = """\
import os, pytest
@pytest.mark.gpu
def test_gpu(): assert os.environ["CLIENT"].endswith("/build/client")
@pytest.mark.gfx942
def test_gemm(): pass
@pytest.mark.gpu
@getattr(pytest.mark, "skip-gfx94X")
def test_elsewhere(): assert False
def test_host(): assert False, "wrong sum"
"""


def test_tensilelite(job, write):
    write("build/share/hipblaslt/tensilelite/test_categories.yaml", TENSILE_CATEGORIES)
    write("build/share/hipblaslt/tensilelite/unit/test_a.py", TENSILE_CASES)
    gpu = {"AMDGPU_FAMILIES": "gfx94X-dcgpu", "AMDGPU_TARGETS": "gfx942"}
    run = job("tensilelite", TEST_TYPE="standard", **gpu)
    assert run.statuses == {f"unit/test_a.py::test_{name}": "passed" for name in ("gpu", "gemm")}

    whole = job("tensilelite-common", **gpu).tests["hw-common"]
    assert whole["status"] == "failed"
    assert "unit/test_a.py::test_host: " in whole["message"]
    assert whole["details"]["measurements"]["cases passed"] == "1"
