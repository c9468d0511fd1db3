"""Builds the workloads, once."""

import json
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = HERE.parent / ".cache" / "workloads"
GOOGLETEST_SOURCES = Path("/usr/src/googletest")
DEBIAN_SUITE = "trixie"
"""It has Catch2 3.7.1 and leveldb 1.23."""

# Cases, milliseconds of start-up, and the scale of the cases' sleeps in microseconds.
SYNTHETIC = {
    "tiny": (2000, 0, 0),
    "device": (1000, 250, 5000),
    "huge": (200_000, 0, 0),
    "tenth": (20_000, 0, 0),
    "vast": (2_000_000, 0, 0),
    "slowstart": (1400, 15_000, 23_000),
    "serial": (60, 500, 25_000),
    "collective": (60, 500, 25_000),
    "failing": (2000, 0, 0),
}
COMPILERS = {
    "collective": ["mpicxx", "-DRANKS", "-DOMPI_SKIP_MPICXX"],
    "failing": ["g++", "-DFAILING"],
}

# The macro for a `main`, the header, and what goes before a case's name in its entry.
OTHER_FRAMEWORKS = {
    "catch2": ("CATCH_CONFIG_MAIN", "catch2/catch.hpp", ""),
    "doctest": ("DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN", "doctest/doctest.h", "--test-case="),
}


def case_names(name: str) -> list[str]:
    return [f"Suite{index // 50}.case_{index}" for index in range(SYNTHETIC[name][0])]


def binary(name: str) -> Path:
    path = FOLDER / name / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        cases, startup, scale = SYNTHETIC[name]
        sizes = [f"-DCASES={cases}", f"-DSTARTUP_MS={startup}", f"-DCASE_US={scale}"]
        source = HERE / "synthetic.cpp"
        subprocess.run(
            [
                *COMPILERS.get(name, ["g++"]),
                "-O1",
                *sizes,
                source,
                "-o",
                path,
                "-lgtest",
                "-pthread",
            ],
            check=True,
        )
    return path


def tree(name: str, launcher: str = "") -> Path:
    """One entry for each case, as `gtest_discover_tests` writes them."""
    path = binary(name)
    (path.parent / "CTestTestfile.cmake").write_text(
        "".join(
            f"add_test({case} {launcher}[=[{path}]=] --gtest_filter={case} "
            "--gtest_also_run_disabled_tests)\n"
            f"set_tests_properties({case} PROPERTIES WORKING_DIRECTORY [=[{path.parent}]=] "
            "SKIP_REGULAR_EXPRESSION [==[\\[  SKIPPED \\]]==])\n"
            for case in case_names(name)
        )
    )
    return path.parent


def config(name: str, ranks: int) -> Path:
    """A test for each case, as RCCL's configs have. Some have longer limits."""
    path, tests = binary(name), []
    for index, case in enumerate(case_names(name)):
        limit = 90 if index % 10 else 200 + index
        tests.append({"name": f"case_{index}", "test_filter": case, "timeout": limit})
    block = {"binary": str(path), "num_ranks": ranks, "num_gpus": 0, "tests": tests}
    document = {
        "preset": "generic",
        "build_configuration": {"enabled": False},
        "test_configurations": {"all": block},
        "test_suites": [{"name": name, "config": "all"}],
    }
    (path.parent / "suite.json").write_text(json.dumps(document))
    return path.parent / "suite.json"


def locks(size: int) -> Path:
    """Each entry has a lock of its own, and one that a tenth of them share."""
    folder = FOLDER / f"locks-{size}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "CTestTestfile.cmake").write_text(
        "".join(
            f"add_test(t{index} /bin/true)\n"
            f'set_tests_properties(t{index} PROPERTIES RESOURCE_LOCK "own{index};s{index % 10}")\n'
            for index in range(size)
        )
    )
    return folder


def plain() -> Path:
    folder = FOLDER / "plain"
    folder.mkdir(parents=True, exist_ok=True)
    entries = (f"add_test(true_{index} /bin/true)\n" for index in range(2000))
    (folder / "CTestTestfile.cmake").write_text("".join(entries))
    return folder


def other_framework(name: str) -> Path:
    """1,000 empty cases, with an entry for each."""
    macro, header, flag = OTHER_FRAMEWORKS[name]
    path, cases = FOLDER / name / name, [f"case {index}" for index in range(1000)]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        libraries = []
        if name == "catch2" and not Path("/usr/include", header).exists():
            header, libraries = "catch2/catch_test_macros.hpp", ["-lCatch2Main", "-lCatch2"]
        source = f"#define {macro}\n#include <{header}>\n"
        source += "".join(f'TEST_CASE("{case}") {{ CHECK(true); }}\n' for case in cases)
        argv = ["g++", "-xc++", "-", "-o", str(path), *libraries]
        subprocess.run(argv, input=source, text=True, check=True)
    entries = (f"add_test([=[{case}]=] [=[{path}]=] [=[{flag}{case}]=])\n" for case in cases)
    (path.parent / "CTestTestfile.cmake").write_text("".join(entries))
    return path.parent


def self_test() -> Path:
    """Catch2 3's own cases, as `catch_discover_tests` enters them. Building takes minutes."""
    folder = FOLDER / "self-test"
    if not any(folder.glob("Catch2-*")):
        fetch = HERE.parent / "scripts" / "from-debian"
        subprocess.run([fetch, folder, DEBIAN_SUITE, "catch2"], check=True)
    source = next(folder.glob("Catch2-*"))
    options = "-DCATCH_DEVELOPMENT_BUILD=ON", "-DCATCH_ENABLE_WERROR=OFF"
    return discovered(source, _built(source, folder / "build", *options) / "tests" / "SelfTest")


def discovered(source: Path, program: Path) -> Path:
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
    return _built(GOOGLETEST_SOURCES, FOLDER / "googletest", *options)


def leveldb() -> Path:
    folder = FOLDER / "leveldb"
    if not any(folder.glob("leveldb-*")):
        fetch = HERE.parent / "scripts" / "from-debian"
        subprocess.run([fetch, folder, DEBIAN_SUITE, "leveldb"], check=True)
    source = next(folder.glob("leveldb-*"))
    shutil.copytree(GOOGLETEST_SOURCES, source / "third_party/googletest", dirs_exist_ok=True)
    benchmark = source / "third_party/benchmark/CMakeLists.txt"
    benchmark.parent.mkdir(exist_ok=True)
    benchmark.write_text(
        "add_library(benchmark INTERFACE)\ntarget_link_libraries(benchmark INTERFACE -lbenchmark)\n"
    )
    options = "-DLEVELDB_BUILD_BENCHMARKS=OFF", "-DCMAKE_CXX_STANDARD=14", "-DCMAKE_CXX_FLAGS=-O1"
    return _built(source, folder / "build", *options)


def rocfft_test() -> Path:
    """Debian's, as `scripts/check-rocm` unpacks it."""
    root = FOLDER.parent / "rocm"
    if not (root / "ready").exists():
        subprocess.run([HERE.parent / "scripts" / "check-rocm", "--collect-only"], check=True)
    return next(root.glob("usr/libexec/rocm/*/rocfft-test"))


def _built(source: Path, folder: Path, *options: str) -> Path:
    for step in ["-S", source, "-B", folder, "-GNinja", *options], ["--build", folder]:
        subprocess.run(["cmake", *step], check=True, stdout=subprocess.DEVNULL)
    return folder
