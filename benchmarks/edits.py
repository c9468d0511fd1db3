"""Whether `--changed` selects every test that an edit to libjpeg-turbo breaks, and what else."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import projects
from rows import PROCTOR, Row
from timing import call

SOURCES = (
    "jdmarker.c", "jcarith.c", "rdppm.c", "transupp.c", "turbojpeg.c", "wrbmp.c", "wrppm.c",
    "rdswitch.c", "jpegtran.c", "tjunittest.c", "tjbench.c", "rdjpgcom.c", "djpeg.c",
)  # fmt: skip
IMAGES = (
    "testorig.ppm", "testorig.jpg", "testimgari.jpg", "testimgint.jpg", "test1.icc", "test2.icc",
    "test.scan", "vgl_6434_0018a.bmp",
)  # fmt: skip
TIMEOUT = "--timeout", "60"
CTEST_IS_RED = 8


def changed_edits(_rounds: int) -> Iterator[Row]:
    """Makes each edit to a project that has just passed. CTest runs all tests in a second build."""
    project = Path("project").absolute()
    source = Path(shutil.copytree(projects.libjpeg_turbo_source(), project / "source"))
    ours, theirs = project / "observed", project / "whole"
    projects.build_libjpeg_turbo(source, theirs)
    total = len(_selected(projects.build_libjpeg_turbo(source, ours)))
    _selected(ours)  # Two tests copy a file only if it is missing, and so have run differently.
    shutil.copytree(project, "passed", symlinks=True)
    missed = 0
    for name in *SOURCES, *(f"testimages/{image}" for image in IMAGES):
        shutil.rmtree(project)
        shutil.copytree("passed", project, symlinks=True)
        file = source / name
        clean = file.read_bytes()
        file.write_bytes(_with_faults(clean) if name in SOURCES else _with_damage(clean))
        selected = _selected(projects.build_libjpeg_turbo(source, ours))
        failing = _failing_under_ctest(projects.build_libjpeg_turbo(source, theirs))
        missed += len(failing - selected)
        detail = f"{len(selected)} of {total}, and {len(failing)} fail"
        share = round(100 * len(selected) / total)
        yield Row(f"libjpeg-turbo, `{name}` edited", "percent selected", detail, share)
    label = f"libjpeg-turbo, {len(SOURCES) + len(IMAGES)} edits, `--changed`"
    yield Row(label, "failing tests missed", "", missed, 0)


def _with_faults(code: bytes) -> bytes:
    """Turns the last three tests for equality around."""
    return b" != ".join(code.rsplit(b" == ", 3))


def _with_damage(image: bytes) -> bytes:
    """Flips a bit in each byte of the second half."""
    middle = len(image) // 2
    return image[:middle] + bytes(byte ^ 1 for byte in image[middle:])


def _selected(tree: Path) -> set[str]:
    state = tree.with_name("state")
    flags = "-j2", *TIMEOUT, "--changed", "--state-dir", state, "--json", "selected.json"
    call([PROCTOR, "run", tree, *flags], codes=(0, 1))
    return {test["name"] for test in json.loads(Path("selected.json").read_bytes())["tests"]}


def _failing_under_ctest(tree: Path) -> set[str]:
    report = tree / "junit.xml"
    flags = "-j2", *TIMEOUT, "--output-junit", report
    call(["ctest", "--test-dir", tree, *flags], codes=(0, CTEST_IS_RED))
    cases = ElementTree.parse(report).iter("testcase")
    return {case.attrib["name"] for case in cases if case.get("status") != "run"}
