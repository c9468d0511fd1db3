"""`--changed` on GoogleTest's own suite, when nothing has changed."""

import json
import subprocess
from functools import partial
from pathlib import Path

from timing import call, race

TARGET = 0.2
"""At most this part of CTest's time."""
FAIL_ON_PURPOSE = ["gtest_stress_test", "gtest_repeat_test"]
HELPERS = ("*_", "gtest_skip_*test", "gtest_no_test_unittest")
"""The programs that its scripts start."""


def settings(tree: Path) -> str:
    listing = subprocess.check_output(["ctest", "--test-dir", tree, "--show-only=json-v1"])
    scripts = {
        test["name"]: Path(word)
        for test in json.loads(listing)["tests"]
        for word in test["command"]
        if word.endswith(".py")
    }
    inputs = sorted({f"{script.parent}/*.*" for script in scripts.values()})
    inputs += [str(tree.absolute() / "googletest" / name) for name in HELPERS]
    return (
        f"[[override]]\nname = {json.dumps([*scripts])}\ninputs = {json.dumps(inputs)}\n"
        f'[[override]]\nname = {json.dumps(FAIL_ON_PURPOSE)}\nverdict = "exit-code"\n'
    )


def unchanged(proctor: Path, tree: Path, rounds: int) -> tuple[float, float, list[str]]:
    """Our seconds, CTest's, and the tests that still run. It writes to the current folder."""
    Path("changed.toml").write_text(settings(tree))
    run = [proctor, "run", tree, "-j2", "--settings", "changed.toml", "--state-dir", "changed"]
    call(run, codes=(0, 1))
    contenders = {
        "proctor": partial(call, [*run, "--changed", "--json", "changed.json"], codes=(0, 1)),
        "CTest": partial(call, ["ctest", "--test-dir", tree, "-j2"], codes=(0, 8)),
    }
    times = race(contenders, rounds)
    still_run = json.loads(Path("changed.json").read_bytes())["tests"]
    return times["proctor"], times["CTest"], [test["name"] for test in still_run]
