"""Each real suite after `proctor tune`. On a tree, every runner and `tune` are given `-j2`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import changed
import projects
import suites
from rows import PROCTOR, Row, Tuned
from timing import call, race
from trees import Tree
from tuning import tune


def tuned_pytorch(rounds: int) -> Iterator[Row | Tuned]:
    yield from suites.pytorch_tree().tuned(min(rounds, 3), first=1 / 35, later=1 / 50, is_slow=True)


def tuned_highway(rounds: int) -> Iterator[Row | Tuned]:
    yield from Tree("Highway, `-j2`", projects.highway()).tuned(rounds, later=0.5)


def tuned_libjpeg(rounds: int) -> Iterator[Row | Tuned]:
    tree = Tree("libjpeg-turbo, `-j2`", projects.libjpeg_turbo(), ("-j2", "-E", "tjunittest"))
    yield from tree.tuned(rounds)


def tuned_googletest(rounds: int) -> Iterator[Row | Tuned]:
    _, file = changed.googletest_settings()
    tree = Tree("GoogleTest's own suite, `-j2`", projects.googletest())
    yield from tree.tuned(rounds, own_settings=Path(file).read_text())


def tuned_selftest(rounds: int) -> Iterator[Row | Tuned]:
    yield from Tree("Catch2's SelfTest as entries, `-j2`", projects.self_test()).tuned(rounds)


def tuned_leveldb(_rounds: int) -> Iterator[Row | Tuned]:
    """CTest first gets a run from which it learns its order."""
    tree = projects.leveldb_entries()
    call(["ctest", "--test-dir", tree, "-j2"], codes=(0, 8))
    yield from Tree("leveldb, `-j2`", tree).tuned(1, is_slow=True)


def tuned_rocfft(rounds: int) -> Iterator[Row | Tuned]:
    """It is a bare program, so the binary alone takes CTest's place, and `-j` is tuned too."""
    program, accuracy = projects.rocfft_test(), ("--gtest_filter=*accuracy_test*", "--seed", "1")
    arguments = program, *accuracy, "--", "--smoketest"
    tuning, states = tune(arguments), []

    def run(settings: Path, has_history: bool = False) -> None:
        if not has_history:
            states.append(tempfile.mkdtemp(dir="."))
        flags = "--settings", settings, "--state-dir", states[-1]
        call([PROCTOR, "run", *flags, *arguments], codes=(0, 1))

    contenders = {
        "alone": partial(call, [program, *accuracy, "--smoketest"], codes=(0, 1)),
        "no flag": partial(run, tuning.untuned_file),
        "first run": partial(run, tuning.file),
        "later": partial(run, tuning.file, has_history=True),
    }
    times = race(contenders, min(rounds, 3))
    label = "rocFFT's accuracy cases, beside the binary alone"
    yield Tuned(label, *times.values(), tuning.chosen, tuning.seconds)
