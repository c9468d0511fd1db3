"""Builds the workloads, once."""

import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDER = HERE.parent / ".cache" / "workloads"
GOOGLETEST_SOURCES = "/usr/src/googletest"

# Cases, milliseconds of start-up, and the scale of the cases' sleeps in microseconds.
SYNTHETIC = {
    "tiny": (2000, 0, 0),
    "device": (1000, 250, 5000),
    "huge": (200_000, 0, 0),
    "tenth": (20_000, 0, 0),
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


def googletest() -> Path:
    """GoogleTest's own tests and samples. The first build takes minutes."""
    folder = FOLDER / "googletest"
    options = ["-GNinja", "-Dgtest_build_tests=ON", "-Dgtest_build_samples=ON"]
    for step in ["-S", GOOGLETEST_SOURCES, "-B", str(folder), *options], ["--build", str(folder)]:
        subprocess.run(["cmake", *step], check=True, stdout=subprocess.DEVNULL)
    return folder
