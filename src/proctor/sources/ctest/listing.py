"""Asks ctest for the entries of a tree."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from proctor.frameworks.environment import NO_COVERAGE, child_environment
from proctor.model.command import Environment
from proctor.model.errors import ProctorError
from proctor.settings.parts import Sources
from proctor.sources.ctest.environment import difference
from proctor.sources.ctest.scripts import complaint, run_ctest, scratch_script
from proctor.support import tools
from proctor.support.limits import SizeLimit, read_bytes

# These scripts slow a listing down, so a tree gets them only if its files hold one of the words.
REVEALING_SCRIPTS = {
    "reveal_entries.cmake": (b"NOT_AVAILABLE",),
    "reveal_properties.cmake": (b"TIMEOUT_SIGNAL_", b"GENERATED_RESOURCE_SPEC_FILE"),
}
REVEALED_PREFIX = "proctor:"
NOT_AVAILABLE = ("/usr/bin/env", "NOT_AVAILABLE")
"""The command that reveal_entries.cmake gives an entry that this configuration lacks."""

DOCUMENT_START = b'{\n  "backtraceGraph"'
RELATIVE_FOLDER = re.compile(rb'"WORKING_DIRECTORY",\s*"value" : "[^/]')
MISSING_PROGRAM = (
    r"(?ms)^Could not find executable ([^\n]*)\nLooked in the following places:\n(.*?)"
    r"^ *Test +#\d+: ([^\n]*)"
)


class Property(Struct, gc=False):
    name: str
    value: Raw


class ListedEntry(Struct, gc=False):
    name: str
    command: tuple[str, ...] = ()
    """The command line, which is empty if the executable does not exist."""
    properties: list[Property] = []
    backtrace: int | None = None


class _Frame(Struct):
    file: int
    line: int | None = None
    parent: int | None = None


class _Backtraces(Struct):
    files: list[str] = []
    nodes: list[_Frame] = []


class TreeListing(Struct):
    entries: list[ListedEntry] = field(name="tests")
    backtraces: _Backtraces = field(name="backtraceGraph")
    env: Environment = ()
    """The variables that ctest and the tree's own files set, for every test to inherit."""
    resource_spec_file: str = ""

    def origin(self, entry: ListedEntry) -> str | None:
        """Returns the outermost call that made an entry, as `file:line`."""
        place, index = None, entry.backtrace
        while index is not None:
            frame = self.backtraces.nodes[index]
            if frame.line:
                place = f"{self.backtraces.files[frame.file]}:{frame.line}"
            index = frame.parent
        return place


class FailedSearch(Struct):
    """The places where ctest looked in vain for an entry's executable."""

    program: str
    places: list[str]


class Lister:
    def __init__(self, tree: Path, asked: Sources, env: Environment) -> None:
        SizeLimit.CTEST_SCRIPT.check_file(tree / "CTestTestfile.cmake")
        self._tree = tree
        self._config = ["-C", asked.build_config] if asked.build_config else []
        mode = asked.interactive_debug_mode
        self._flags = self._config + (["--interactive-debug-mode", mode] if mode else [])
        self._env = env
        self._revealing: set[str] = set()

    def entries(self) -> TreeListing:
        """Lists the tree, and once more if it needs a script to reveal what ctest hides."""
        with self._ask("--show-only=json-v1") as (finished, scratch):
            needed = _scripts_needed(finished.stdout, scratch)
            if needed <= self._revealing:
                return self._decode(finished, scratch)
        self._revealing |= needed
        return self.entries()

    def document(self, version: str) -> dict[str, Any]:
        """Returns the JSON listing as ctest prints it, with nothing revealed."""
        with self._ask(f"--show-only={version}", reveals=False) as (finished, _):
            if finished.code:
                raise self._failure(finished)
            start = max(finished.stdout.rfind(DOCUMENT_START), 0)
            return msgspec.json.decode(finished.stdout[start:], type=dict[str, Any])

    def searches(self) -> dict[str, FailedSearch]:
        """Returns where ctest looked for each missing executable, by the entry's name."""
        with self._ask("--show-only=human") as (finished, _):
            found = re.findall(MISSING_PROGRAM, os.fsdecode(finished.stdout))
        searches: dict[str, FailedSearch] = {}
        for program, places, name in found:
            searches.setdefault(name, FailedSearch(program, [])).places.extend(places.splitlines())
        return searches

    @contextmanager
    def _ask(self, flag: str, reveals: bool = True) -> Iterator[tuple[tools.Finished, Path]]:
        revealing = sorted(self._revealing) if reveals else []
        scripts = [*revealing, "listing.cmake"]
        preload = child_environment(self._env).get("LD_PRELOAD", "")
        variables = {"tree": str(self._tree), "preload": preload}
        with scratch_script("CTestTestfile.cmake", scripts, variables) as script:
            # The tree's scripts may start programs to discover their cases.
            finished = run_ctest([flag, *self._flags], script.parent, self._env + NO_COVERAGE)
            if not (script.parent / "environment").exists():
                raise self._failure(finished)
            yield finished, script.parent

    def _decode(self, finished: tools.Finished, scratch: Path) -> TreeListing:
        if finished.code:
            raise self._failure(finished)
        output = finished.stdout
        # The tree's own scripts may print before the document.
        document = memoryview(output)[max(output.rfind(DOCUMENT_START), 0) :]
        try:
            listing = msgspec.json.decode(document, type=TreeListing)
        except ValueError as error:
            raise ProctorError(
                f"cannot read ctest's listing of {self._tree}: {error}. "
                f"Try `ctest --show-only=json-v1` there.\n{tools.excerpt(output)}"
            ) from None
        initial = bytes.fromhex((scratch / "initial-environment").read_text())
        listing.env = difference(initial, (scratch / "environment").read_bytes())
        listing.resource_spec_file = os.fsdecode((scratch / "resource-spec").read_bytes())
        return listing

    def _failure(self, finished: tools.Finished) -> ProctorError:
        hint = "" if self._config else " A multi-config tree needs -C, such as -C Release."
        return ProctorError(
            f"ctest cannot list the tests of {self._tree}.{hint}\n{complaint(finished)}"
        )


def _scripts_needed(output: bytes, scratch: Path) -> set[str]:
    """Returns the revealing scripts that a listing or the tree's files call for."""
    needed = {"reveal_properties.cmake"} if RELATIVE_FOLDER.search(output) else set()
    for name in filter(os.path.isfile, set((scratch / "files").read_bytes().splitlines())):
        text = read_bytes(os.fsdecode(name), SizeLimit.CTEST_SCRIPT)
        for script, words in REVEALING_SCRIPTS.items():
            if any(word in text for word in words):
                needed.add(script)
    return needed
