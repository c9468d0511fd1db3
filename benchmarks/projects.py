"""Fetches and builds the real suites, once."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from workloads import FOLDER, HERE, discovered_entries

SCRIPTS = HERE.parent / "scripts"
GOOGLETEST_SOURCES = Path("/usr/src/googletest")
DEBIAN_SUITE = "trixie"
"""It has Catch2 3.7.1, Highway 1.2.0, leveldb 1.23 and libjpeg-turbo 2.1.5."""
WITHOUT_RACY_CASE = "-DBTest.HiddenValuesAreRemoved"
"""It races with leveldb's own compaction, and fails now and then whoever runs it."""
PYTORCH_SUITE = "bookworm"
"""It has PyTorch 1.13.1."""
PYTORCH_PROGRAMS = (
    "op_registration_test", "List_test", "Dict_test", "ivalue_test", "tensor_iterator_test",
    "kernel_function_test",
)  # fmt: skip
HIGHWAY_PROGRAMS = (
    "arithmetic_test", "cast_test", "combine_test", "compare_test", "count_test", "div_test",
    "if_test", "logical_test", "mask_test", "memory_test", "reverse_test",
)  # fmt: skip


def pytorch_programs() -> list[Path]:
    """Returns Debian's builds, patched to use the loader and libraries unpacked beside them."""
    root, folder = FOLDER / "pytorch" / "root", FOLDER / "pytorch" / "programs"
    originals = root / "usr/lib/libtorch-test"
    if not originals.exists():
        fetch = [SCRIPTS / "from-debian", "--binary", root, PYTORCH_SUITE, "libtorch-test"]
        subprocess.run(fetch, check=True)
    base, libraries = root / "lib/x86_64-linux-gnu", root / "usr/lib/x86_64-linux-gnu"
    search = libraries, base, root / "usr/lib", libraries / "blas", libraries / "lapack"
    patch = ["patchelf", "--set-interpreter", base / "ld-linux-x86-64.so.2"]
    patch += ["--force-rpath", "--set-rpath", ":".join(map(str, search))]
    folder.mkdir(exist_ok=True)
    for name in PYTORCH_PROGRAMS:
        if not (folder / name).exists():
            subprocess.run([*patch, "--output", folder / name, originals / name], check=True)
            (folder / name).chmod(0o755)
    return [folder / name for name in PYTORCH_PROGRAMS]


def pytorch() -> Path:
    """Returns a CTest tree with an entry for each case of PyTorch's programs."""
    entries = FOLDER / "pytorch" / "entries" / "CTestTestfile.cmake"
    if not entries.exists():
        text = "".join(
            discovered_entries(program, _enabled_cases(program), prefix=f"{program.name}.")
            for program in pytorch_programs()
        )
        entries.parent.mkdir(exist_ok=True)
        entries.write_text(text)
    return entries.parent


def _enabled_cases(program: Path) -> list[str]:
    cases, suite = [], ""
    for line in subprocess.check_output([program, "--gtest_list_tests"], text=True).splitlines():
        name = line.partition("#")[0].strip()
        if line.startswith("  "):
            cases.append(suite + name)
        else:
            suite = name
    return [case for case in cases if "DISABLED_" not in case]


def highway() -> Path:
    """Returns a tree with Highway's own entries for some of its programs, on one vector target."""
    folder = FOLDER / "highway"
    options = (
        *("-DHWY_SYSTEM_GTEST=ON", "-DHWY_ENABLE_CONTRIB=OFF", "-DHWY_ENABLE_EXAMPLES=OFF"),
        *("-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_FLAGS=-O1 -DHWY_COMPILE_ONLY_STATIC"),
    )
    source = _source(folder, "highway", "highway-*")
    build = _built(source, folder / "build", *options, targets=HIGHWAY_PROGRAMS)
    includes = (f"include([=[{build}/{name}[1]_include.cmake]=])\n" for name in HIGHWAY_PROGRAMS)
    (folder / "entries").mkdir(exist_ok=True)
    (folder / "entries" / "CTestTestfile.cmake").write_text("".join(includes))
    return folder / "entries"


def libjpeg_turbo() -> Path:
    return build_libjpeg_turbo(libjpeg_turbo_source(), FOLDER / "libjpeg-turbo" / "build")


def libjpeg_turbo_source() -> Path:
    return _source(FOLDER / "libjpeg-turbo", "libjpeg-turbo", "libjpeg-turbo-*")


def build_libjpeg_turbo(source: Path, folder: Path) -> Path:
    options = "-DENABLE_STATIC=OFF", "-DWITH_SIMD=OFF", "-DCMAKE_BUILD_TYPE=None"
    return _built(source, folder, *options, "-DCMAKE_C_FLAGS=-O1")


def self_test() -> Path:
    """Catch2 3's own cases, as `catch_discover_tests` enters them. Building takes minutes."""
    folder = FOLDER / "self-test"
    source = _source(folder, "catch2", "Catch2-*")
    options = "-DCATCH_DEVELOPMENT_BUILD=ON", "-DCATCH_ENABLE_WERROR=OFF"
    return _catch2_entries(
        source, _built(source, folder / "build", *options) / "tests" / "SelfTest"
    )


def _catch2_entries(source: Path, program: Path) -> Path:
    """Catch2's tree has no entry for each case, so this runs the script that would write them."""
    folder = FOLDER / "self-test" / "entries"
    folder.mkdir(parents=True, exist_ok=True)
    link = folder / program.name
    link.unlink(missing_ok=True)
    link.symlink_to(program)
    settings = {
        "TEST_TARGET": program.name,
        "TEST_EXECUTABLE": link,
        "TEST_WORKING_DIR": folder,
        "TEST_PROPERTIES": "SKIP_RETURN_CODE;4",
        "TEST_LIST": "entries",
        "CTEST_FILE": folder / "CTestTestfile.cmake",
    }
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.run(["cmake", *flags, "-P", source / "extras" / "CatchAddTests.cmake"], check=True)
    return folder


def googletest() -> Path:
    """GoogleTest's own tests and samples. The first build takes minutes."""
    options = "-Dgtest_build_tests=ON", "-Dgtest_build_samples=ON"
    # The `python3` on PATH may be a version manager's script, which takes longer than most tests.
    python = f"-DPython_EXECUTABLE={os.path.realpath(sys.executable)}"
    return _built(GOOGLETEST_SOURCES, FOLDER / "googletest", *options, python)


def leveldb() -> Path:
    folder = FOLDER / "leveldb"
    source = _source(folder, "leveldb", "leveldb-*")
    shutil.copytree(GOOGLETEST_SOURCES, source / "third_party/googletest", dirs_exist_ok=True)
    benchmark = source / "third_party/benchmark/CMakeLists.txt"
    benchmark.parent.mkdir(exist_ok=True)
    benchmark.write_text(
        "add_library(benchmark INTERFACE)\ntarget_link_libraries(benchmark INTERFACE -lbenchmark)\n"
    )
    options = "-DLEVELDB_BUILD_BENCHMARKS=OFF", "-DCMAKE_CXX_STANDARD=14", "-DCMAKE_CXX_FLAGS=-O1"
    return _built(source, folder / "build", *options)


def leveldb_entries() -> Path:
    """Returns a tree with leveldb's own entries, which leaves out its racy case.

    The caller's GTEST_FILTER would do that too, but proctor takes it as a request for cases.
    """
    build, folder = leveldb(), FOLDER / "leveldb" / "entries"
    folder.mkdir(exist_ok=True)
    (folder / "CTestTestfile.cmake").write_text(
        f"subdirs([=[{build}]=])\n"
        f"set_tests_properties(db_test PROPERTIES ENVIRONMENT GTEST_FILTER={WITHOUT_RACY_CASE})\n"
    )
    return folder


def rocfft_test() -> Path:
    """Debian's, as `scripts/check-rocm` unpacks it."""
    root = FOLDER.parent / "rocm"
    if not (root / "ready").exists():
        subprocess.run([SCRIPTS / "check-rocm", "--collect-only"], check=True)
    return next(root.glob("usr/libexec/rocm/*/rocfft-test"))


def _source(folder: Path, package: str, pattern: str) -> Path:
    if not any(folder.glob(pattern)):
        subprocess.run([SCRIPTS / "from-debian", folder, DEBIAN_SUITE, package], check=True)
    return next(folder.glob(pattern))


def _built(source: Path, folder: Path, *options: str, targets: Sequence[str] = ("all",)) -> Path:
    configure = ["-S", source, "-B", folder, "-GNinja", *options]
    for step in configure, ["--build", folder, "--target", *targets]:
        subprocess.run(["cmake", *step], check=True, stdout=subprocess.DEVNULL)
    return folder
