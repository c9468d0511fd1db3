"""What `--changed` costs in a first run and saves in the next, and how both grow."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import projects
from rows import PROCTOR, Row, time_over
from timing import call, race

FIRST_RUN = 1.15
"""The most that an observed run may take, over a plain one."""
USUAL_SIZE = 200
FILES_FOR_A_TEST = 5
FAIL_ON_PURPOSE = ["gtest_stress_test", "gtest_repeat_test"]
RACY_CASE = "GetThreadCountTest.*"
"""It counts a thread that may have ended, and loses that race in one of seven observed runs."""


def googletest_settings() -> tuple[str, str]:
    """Writes the settings for GoogleTest's own suite, and returns the flag that names them."""
    text = f'[[override]]\nname = {json.dumps(FAIL_ON_PURPOSE)}\nverdict = "exit-code"\n'
    text += (
        f'[[override]]\nname = "googletest-port-test"\nenv = {{GTEST_FILTER = "-{RACY_CASE}"}}\n'
    )
    Path("googletest.toml").write_text(text)
    return "--settings", "googletest.toml"


class Suite:
    def __init__(self, label: str, tree: Path, *flags: str) -> None:
        self._label = f"{label}, `--changed`"
        self._run: Sequence[str | Path] = PROCTOR, "run", tree, "-j2", *flags
        self._state = Path()
        self._temporary_files = Path(tempfile.mkdtemp(dir=".")).absolute()

    def fill_temporary_folder(self) -> None:
        """Has each later run find the temporary files that one earlier run has left."""
        variables = {"TEST_TMPDIR": f"{self._temporary_files}/"}
        call([*self._run, "--state-dir", tempfile.mkdtemp(dir=".")], variables)

    def plain_run(self) -> None:
        self._call(Path(tempfile.mkdtemp(dir=".")))

    def first_run(self) -> None:
        self._state = Path(tempfile.mkdtemp(dir="."))
        self.next_run()

    def next_run(self, *flags: str) -> None:
        self._call(self._state, "--changed", *flags)

    def _call(self, state: Path, *flags: str) -> None:
        # GoogleTest's suite leaves more files in each run, and looks at all earlier ones.
        temporary = state.absolute() / "temporary"
        if not temporary.exists():
            shutil.copytree(self._temporary_files, temporary)
        call([*self._run, "--state-dir", state, *flags], {"TEST_TMPDIR": f"{temporary}/"})

    def history_size(self) -> int:
        return (self._state / "history.sqlite").stat().st_size

    def cost(self, rounds: int) -> Iterator[Row]:
        """Yields the time of a first run, and the number of tests that the next one selects."""
        times = race({"plain": self.plain_run, "first": self.first_run}, rounds)
        label = f"{self._label}, first run"
        yield time_over(label, times["first"], "a plain run", times["plain"], FIRST_RUN)
        self.next_run("--json", "changed.json")
        names = [test["name"] for test in json.loads(Path("changed.json").read_bytes())["tests"]]
        yield Row(
            f"{self._label}, no change", "tests selected", ", ".join(names[:3]), len(names), 0
        )


def changed_googletest(rounds: int) -> Iterator[Row]:
    label, tree = "GoogleTest's own suite, `-j2`", projects.googletest()
    suite = Suite(label, tree, *googletest_settings())
    suite.fill_temporary_folder()
    yield from suite.cost(rounds)
    ctest = partial(call, ["ctest", "--test-dir", tree, "-j2"])
    times = race({"proctor": suite.next_run, "CTest": ctest}, rounds)
    label += ", `--changed`, no change"
    yield time_over(label, times["proctor"], "CTest", times["CTest"], 0.1)


def changed_libjpeg(rounds: int) -> Iterator[Row]:
    """The whole suite, and then its short tests alone, on which observing weighs most."""
    tree = projects.libjpeg_turbo()
    yield from Suite("libjpeg-turbo, all of it, `-j2`", tree).cost(min(rounds, 3))
    yield from Suite("libjpeg-turbo, `-j2`", tree, "-E", "tjunittest").cost(rounds)


def changed_pytorch(rounds: int) -> Iterator[Row]:
    yield from Suite("PyTorch's entries, `-j2`", projects.pytorch()).cost(min(rounds, 3))


def changed_growth(rounds: int) -> Iterator[Row]:
    """Ten times the tests and files may cost ten times as much, and a fifth for noise."""
    small, large = (Suite("", _readers(size)) for size in (USUAL_SIZE, 10 * USUAL_SIZE))
    label = f"{10 * USUAL_SIZE:,} tests of {FILES_FOR_A_TEST} files each, `--changed`"
    for name, run in ("first run", Suite.first_run), ("no change", Suite.next_run):
        times = race({"small": partial(run, small), "large": partial(run, large)}, min(rounds, 3))
        yield time_over(f"{label}, {name}", times["large"], "a tenth of them", times["small"], 12)
    ours, theirs = large.history_size(), small.history_size()
    detail = f"{ours / 1000:.0f} kB, {theirs / 1000:.0f} kB"
    yield Row(label, "history over a tenth of them", detail, ours / theirs, 10)


def _readers(size: int) -> Path:
    """Returns a tree whose entries each read files of their own."""
    tree, lines = Path(tempfile.mkdtemp(dir=".")).absolute(), []
    for test in range(size):
        names = [f"data-{test}-{number}" for number in range(FILES_FOR_A_TEST)]
        for name in names:
            (tree / name).write_text(name)
        lines.append(f"add_test(reads_{test} /bin/cat {' '.join(names)})\n")
    (tree / "CTestTestfile.cmake").write_text("".join(lines))
    return tree
