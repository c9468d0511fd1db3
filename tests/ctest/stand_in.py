"""Calling `proctor-ctest`, and reading Test.xml."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from ctest.oracle import SYSTEM

from harness import ROOT, clean_environment
from harness.forking import ForkedProcess


@dataclass
class StandIn:
    path: Path

    @classmethod
    def install(cls, folder):
        """Writes the script that pip would, so that it does not matter where pip put it."""
        declared = (ROOT / "pyproject.toml").read_text()
        module, function = re.search(r'^proctor-ctest = "(.*):(.*)"', declared, re.M).groups()
        folder.mkdir()
        path = folder / "proctor-ctest"
        path.write_text(f"#!{sys.executable}\nfrom {module} import {function}\n{function}()\n")
        path.chmod(0o755)
        return cls(path)

    def __call__(self, *args, cwd, ctest=SYSTEM, env=None):
        """Runs the script in a fork, as `Proctor` does. Its clients in test_clients.py exec it."""
        arguments, environment = [*map(str, args)], clean_environment(**ctest.env | (env or {}))
        process = ForkedProcess(arguments, cwd, environment, script=str(self.path))
        try:
            stdout, stderr = process.communicate(timeout=200)
        finally:
            process.kill()
        assert "Traceback (most recent call last)" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def call(*argv, cwd, env=None):
    return subprocess.run(
        [*map(str, argv)],
        cwd=cwd,
        env=clean_environment(**env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=200,
    )


def results_file(tree):
    """Finds Test.xml as VS Code and colcon do."""
    tag = (tree / "Testing" / "TAG").read_text().splitlines()[0]
    return tree / "Testing" / tag / "Test.xml"


def reported(tree):
    """Returns the `Test` elements of Test.xml, by name."""
    site = ElementTree.parse(results_file(tree)).getroot()
    return {test.findtext("Name"): test for test in site.findall("Testing/Test")}


def statuses(tree):
    return {name: test.get("Status") for name, test in reported(tree).items()}


def measured(test):
    return {one.get("name"): one.findtext("Value") for one in test.iter("NamedMeasurement")}


def output_of(test):
    return test.findtext("Results/Measurement/Value")
