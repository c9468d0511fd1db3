"""Drawn tests write, move, link and remove each other's files, and declare nothing.

Each notes what it sees. One that `--changed` leaves out must see under CTest what it saw last.
"""

import random
import shutil
import subprocess

import pytest
from ctest.oracle import shell
from settings.changed import changed

SOURCES = "x", "y", "z"
FILES = "a", "b", "d/a", "d/b", "e/a", "link", "link/a"
FOLDERS = "d", "e"
NOTES = "__pycache__"
"""A folder that is not observed."""
EDITS = 8


def draw_step(draw):
    (file, other), (folder, beside) = draw.sample(FILES, 2), draw.sample(FOLDERS, 2)
    source = f"../{draw.choice(SOURCES)}"
    return draw.choice(
        [
            *[f"cat {file}"] * 5,
            *[f"cat {source} >{file}"] * 4,
            *(
                f"cat {source} >>{file}",
                f"rm -f {file}",
                f"cp {file} {other}",
                f"mv {file} {other}",
            ),
            *(f"mkdir {folder}", f"rm -rf {folder}", f"ls {folder}", f"mv -T {folder} {beside}"),
            f"mv -T {folder} away; cat {file}; mv -T away {folder}",
            f"ln -sfn {draw.choice([*FOLDERS, 'a', source])} link",
            f"test -e {file} && echo there",
        ]
    )


def draw_test(draw, name):
    steps = "; ".join(draw_step(draw) for _ in range(draw.randint(1, 2)))
    return name, f"exec >../{NOTES}/{name} 2>/dev/null; {steps}; true"


def edit(draw, root, tests, number):
    place, kind = (
        draw.randrange(len(tests)),
        draw.choice(["source", "test", "order", "add", "drop"]),
    )
    if kind == "source":
        (root / draw.choice(SOURCES)).write_text(f"edit {number}\n")
    elif kind == "test":
        tests[place] = draw_test(draw, tests[place][0])
    elif kind == "order":
        tests.insert(draw.randrange(len(tests)), tests.pop(place))
    elif kind == "add" or len(tests) < 3:
        tests.insert(place, draw_test(draw, f"new{number}"))
    else:
        del tests[place]


@pytest.mark.parametrize("seed", range(12))
def test_a_test_that_is_left_out_would_see_nothing_new(proctor, tmp_path, seed):
    draw, root, copy = random.Random(seed), tmp_path / "root", tmp_path / "copy"
    for folder in NOTES, *(f"tree/{name}" for name in FOLDERS):
        (root / folder).mkdir(parents=True)
    for name in *SOURCES, "tree/d/a":
        (root / name).write_text(f"{name}\n")
    tests, left_out = [draw_test(draw, f"t{number}") for number in range(6)], []
    for number in range(EDITS):
        (root / "tree/CTestTestfile.cmake").write_text("\n".join(shell(*one) for one in tests))
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(root, copy, symlinks=True)
        subprocess.run(["ctest"], cwd=copy / "tree", capture_output=True, check=True)
        run = changed(proctor, root / "tree")
        assert run.code == 0
        for name in dict(tests).keys() - run.tests.keys():
            left_out.append(name)
            assert (root / NOTES / name).read_text() == (copy / NOTES / name).read_text(), tests
        edit(draw, root, tests, number)
    assert left_out
