"""Builds the workloads, once."""

import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = HERE.parent / ".cache" / "workloads"
GOOGLETEST_SOURCES = Path("/usr/src/googletest")
CATCH2_DEBIAN_SUITE = "trixie"
"""It has Catch2 3.7.1."""

# Cases, milliseconds of start-up, and the scale of the cases' sleeps in microseconds.
SYNTHETIC = {
    "tiny": (2000, 0, 0),
    "device": (1000, 250, 5000),
    "huge": (200_000, 0, 0),
    "tenth": (20_000, 0, 0),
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
            ["g++", "-O1", *sizes, source, "-o", path, "-lgtest", "-pthread"], check=True
        )
    return path


def tree(name: str) -> Path:
    """One entry for each case, as `gtest_discover_tests` writes them."""
    path = binary(name)
    (path.parent / "CTestTestfile.cmake").write_text(
        "".join(
            f"add_test({case} [=[{path}]=] --gtest_filter={case} --gtest_also_run_disabled_tests)\n"
            f"set_tests_properties({case} PROPERTIES WORKING_DIRECTORY [=[{path.parent}]=] "
            "SKIP_REGULAR_EXPRESSION [==[\\[  SKIPPED \\]]==])\n"
            for case in case_names(name)
        )
    )
    return path.parent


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
        subprocess.run([fetch, folder, CATCH2_DEBIAN_SUITE, "catch2"], check=True)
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


def _built(source: Path, folder: Path, *options: str) -> Path:
    for step in ["-S", source, "-B", folder, "-GNinja", *options], ["--build", folder]:
        subprocess.run(["cmake", *step], check=True, stdout=subprocess.DEVNULL)
    return folder
