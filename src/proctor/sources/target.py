"""A target: the entries that a source yields, and the steps around them that only it knows."""

import os
from pathlib import Path

from msgspec import Struct

from proctor.model.command import Command
from proctor.model.errors import ProctorError
from proctor.model.evidence import FailedStep
from proctor.model.recipe import Limit, Recipe, ResourceSpec
from proctor.model.results import Report
from proctor.model.test import AnyRunnable, Entry, Ids, Role
from proctor.programs.commands import identify
from proctor.settings.parts import Resources, Settings


class CoverageScope(Struct, frozen=True):
    """The files and tools for a target's coverage report. Every field may be left out."""

    objects: tuple[str, ...] = ()
    """Absolute paths of libraries and programs, besides those that the tests load.

    Absent ones are passed over.
    """
    ignore: tuple[str, ...] = ()
    """Regexes, searched in each source file's path within `root`.

    The path starts with "/", so `/ext/` is a folder of that name, and a folder above `root`
    hides nothing. A file outside `root` is matched by its whole path.
    """
    root: str | None = None
    """The project's source folder."""
    tool_folders: tuple[str, ...] = ()
    """Folders to search for LLVM's tools, in order, before PATH."""
    profdata: str | None = None
    """The path of llvm-profdata, where the user named it."""
    cov: str | None = None
    """The path of llvm-cov, where the user named it."""
    title: str = "Coverage"
    profile_prefix: str = "tests"
    """Profiles are named `<prefix>_%h_%p_%m.profraw`."""
    workspaces: str | None = None
    """A glob for the folders of earlier runs, where `--skip-tests` looks for the last profiles."""


class Target:
    """The entries of one TARGET, with hooks for its source.

    It is no dataclass, whose imports would delay every listing.
    """

    default_jobs: int | None = 1
    """The number of jobs when there is no `-j`. None is all usable cores."""
    has_bare_program: bool = False
    """More than one job would divide the cases of a program, which is a departure."""
    serial: bool = False
    """Whether its tests are serial, so that `--gpus` does not raise the default `-j`."""
    ordered: bool = True
    """Whether its tests start in declared order at `-j1`."""
    resources: ResourceSpec | None = None
    builds: bool = False
    """Whether the flags for building apply to it."""
    reruns_with_variables: bool = False
    """Whether `--rerun-failed` is in its recipes, and does not mean `--last-failed`."""
    default_selection: set[str] | None = None
    """Ids of the entries in the chosen tier; the others run only as fixtures. None is all."""
    refusal: ProctorError | None = None
    """The error that keeps it from being run or listed as asked. It can still be checked."""
    coverage: CoverageScope | None = None

    def __init__(self, location: str, entries: list[Entry]) -> None:
        self.location = location
        """The target's absolute path."""
        self.history_key = location
        self.history_note: Path | None = None
        """A file in the target that names the state folder of its last run."""
        self.entries = entries
        """The entries, in declared order."""
        self.mistakes: list[str] = []
        """Faults that weaken the suite without stopping it. `check` fails, and a run warns."""
        self.pins: dict[str, str] = {}
        """Flags that pin what this run chose by itself, such as a seed."""
        self.notices: list[str] = []
        """Lines that tell the user of such a choice."""
        self.left_out: set[str] = set()
        """Ids of the tests that flags keep out of `entries`."""

    def audit(self) -> None:
        """Adds to `entries` and `mistakes` what `prepare` would find, for `proctor check`."""

    def workspace(self) -> Path | None:
        """Returns the run folder to use when there is no `-o`, if the target has its own."""
        return None

    def preview(self, selected: list[Entry]) -> list[Entry]:
        """Shows what `prepare` would do, for `--dry-run`, and returns the same entries."""
        return selected

    def prepare(self, selected: list[Entry], folder: Path) -> list[Entry]:
        """Checks, builds and sets up. Returns the same entries, with what is known only now."""
        return selected

    def resolve(self, entry: AnyRunnable) -> AnyRunnable:
        """Returns an entry, or its test, with the command that it lacked when it was loaded."""
        return entry

    def known_durations(self) -> dict[str, float]:
        """Returns the seconds that entries have taken outside proctor, by their ids."""
        return {}

    def tear_down(self, folder: Path) -> list[FailedStep]:
        """Runs the steps after the last test, and returns those that failed."""
        return []

    def conclude(self, report: Report) -> None:
        """Prints the target's own summary, after the console's."""


def jobs_wanted(targets: list[Target], asked: Resources) -> int | None:
    """Returns the job slots for a node. 0 is its usable cores, and None its GPU slots."""
    is_ignored = asked.jobs_only_for_entries and any(one.has_bare_program for one in targets)
    if asked.jobs is not None and not is_ignored:
        return asked.jobs
    if asked.gpus and not any(target.serial for target in targets):
        return None
    return min((target.default_jobs for target in targets if target.default_jobs), default=0)


def pinned_flags(targets: list[Target]) -> list[str]:
    pins = {flag: value for target in targets for flag, value in target.pins.items()}
    return [word for pin in pins.items() for word in pin]


def resources_of(targets: list[Target]) -> ResourceSpec | None:
    specs = [target.resources for target in targets if target.resources is not None]
    return {kind: devices for spec in specs for kind, devices in spec.items()} if specs else None


def program_target(path: Path, settings: Settings, ids: Ids, *, suite: str | None = None) -> Target:
    """Returns a bare test program as a target. The arguments after `--` are added later."""
    binary = os.path.abspath(path)
    if not os.access(binary, os.X_OK):
        raise ProctorError(f"{path} is not executable; run: chmod +x {path}")
    suite = suite or path.name
    entry = ids.make(suite)
    command = Command((binary,), inherits_stdin=True)
    recipe, _ = identify(Recipe(command, limit=Limit(includes_startup=False)))
    target = Target(binary, [Entry(entry, suite, suite, recipe, role=Role.BARE_PROGRAM)])
    target.has_bare_program = True
    if settings.resources.slurm:
        target.default_jobs = None
    return target
