"""What a framework must tell proctor. Its defaults suit one that writes events to a file."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from proctor.evidence.collected import CollectedFiles
from proctor.model.command import Command, Environment
from proctor.model.evidence import CaseRun, Ending, Trace
from proctor.model.recipe import Recipe, Watch

Words = tuple[str, ...]

LONGEST_ARGUMENT = 100_000
"""Linux refuses one of more than 128 KiB."""
LAST_BYTES = 8 << 10
"""A reader is given this much of the end of the output."""


class Parsed(Struct, frozen=True):
    """A command, taken apart by its framework."""

    argv: Words
    """The program and its arguments, without those that select cases."""
    selection: Words = ()
    case: str | None = None
    """The name of the case, if the selection is just that. See `names_suites_as_cases`."""
    watch: Watch = Watch.EVENTS
    """The closest watching that leaves the command's meaning as it is."""


class Listing(Struct, frozen=True):
    names: list[str]
    """The cases in the order in which they run, each once."""
    is_complete: bool = False
    """The listing holds every case of the program, not only those of a selection or a default."""
    needs_ranks: bool = False
    """The program gave the listing only under its MPI launcher."""


class CaseArguments(Struct, frozen=True):
    """Arguments that select cases by name."""

    arguments: Words
    taken: int
    """How many of the cases they select, from the first. At least one."""


class Reader(ABC):
    """Follows the events of one process, or what it prints."""

    keywords: tuple[bytes, ...] = ()
    """Set if it reads what the process prints: each line that matters has one, or is near one."""

    def __init__(self) -> None:
        self.trace = Trace()
        self.steps = 0
        """How many cases and suites have started or ended: a sign of progress."""
        self._cleared = 0

    @abstractmethod
    def feed(self, data: bytes) -> None:
        """Takes the next piece of the events, which may end anywhere and may hold any bytes."""

    def unsettled(self) -> list[CaseRun]:
        """Returns the cases that may have failed, up to the first that did."""
        cases = self.trace.cases
        while self._cleared < len(cases) and cases[self._cleared].ending is not Ending.FAILED:
            self._cleared += 1
        return cases[self._cleared : self._cleared + 1]

    def finish(self, seen: CollectedFiles, last_output: bytes) -> Trace:
        """Returns the trace, once no more will come.

        `last_output` may cast doubt on the events, but is no evidence.
        """
        return self.trace


class Framework(ABC):
    """Reads and writes the command lines of one framework, and makes readers of its reports."""

    title: str
    listing_hint = "its main() may not pass its arguments on"
    """Why a program may end well and write no list."""
    is_native = True
    """Its programs are compiled, and take the arguments after `--`."""
    adds_arguments = True
    """Asking for its events adds arguments, which a `main` may refuse."""
    events_replace_console = False
    """With events, a process no longer prints what a regex of its test may look for."""
    events_break_exit = False
    """With events, a case that calls `exit` crashes, and so loses its skip code."""
    may_stop_early = False
    """After some failures, even allowed ones, a run may end in order and omit the other cases."""
    runs_dependencies = False
    """A selected case brings along those that it depends on, whatever their names."""
    names_suites_as_cases = False
    """Only a listing tells whether the one name in a selection is a case's or a suite's."""
    code_when_all_skip = 0
    """The exit code of a process of its own whose cases all skip."""
    can_be_held = False
    """Its programs write `placeholders.MARKER`, so a process can be made to wait there."""
    stop_at_failure: Environment = ()
    """Variables that make a process start no case after one has failed."""
    own_temporary_folder: Environment = ()
    """Variables that keep the temporary files of its cases from those of other processes."""

    @abstractmethod
    def parse(self, command: Command) -> Parsed | None:
        """Takes the selection out of a command.

        Returns None if the command runs no case, or selects in a way that we cannot see.
        """

    @abstractmethod
    def listing(self, command: Command, selection: Words, file: Path) -> Command:
        """Returns the command that lists at least the cases of `selection` into `file`."""

    @abstractmethod
    def read_listing(self, file: Path, code: int, selection: Words) -> Listing | None:
        """Returns the listing in `file`, or None if it has failed. `code` is its exit code."""

    @abstractmethod
    def select(self, cases: Sequence[str], listed: Sequence[str]) -> CaseArguments:
        """Returns arguments that select as many of the cases as fit.

        `listed` is every case of the program, sorted, or nothing if that is not known.
        """

    @abstractmethod
    def observe(self, command: Command, watch: Watch, batch_size: int) -> Command:
        """Returns the command, changed so that it reports to some of `evidence.placeholders`."""

    @abstractmethod
    def reader(self, command: Command, watch: Watch, cases: Sequence[str]) -> Reader:
        """Returns a reader for the command with its selection, before `observe` has changed it.

        `cases` are the names that it selects, unless it is a whole entry.
        """

    def events_may_change_verdict(self, recipe: Recipe) -> bool:
        """Returns whether asking for events could change what the test's own rules make of it."""
        return (
            (self.adds_arguments and recipe.rules.overrule_cases)
            or (self.events_replace_console and _reads_output(recipe))
            or (self.events_break_exit and bool(recipe.rules.skip_code))
        )

    def with_selection(self, argv: Words, selection: Words) -> Words:
        """Returns the program and its arguments with a selection among them."""
        return argv + selection

    def tightened(
        self, selection: CaseArguments, command: Command, are_listed: bool
    ) -> CaseArguments:
        """Returns the selection with arguments that fix the order of the cases, or their spelling.

        The spelling is known only of names that `are_listed` by the program.
        """
        return selection

    def chosen(self, selection: Words, listed: list[str]) -> list[str]:
        """Returns those cases of a listing that `selection` selects."""
        return listed

    def selection_text(self, selection: Words) -> str:
        """Returns the selection as a message shows it."""
        return " ".join(selection)

    def selection_parts(self, selection: Words) -> list[Words]:
        """Returns the parts of the selection that are each meant to select something."""
        return []

    def widened(self) -> Words:
        """Returns a selection for the user's own filter to choose from, where an entry has none."""
        return ()

    def disabled(self, command: Command, cases: Sequence[str]) -> set[str]:
        """Returns those of the cases that the command would not run, even by name."""
        return set()

    def comes_along(self, asked: str, other: str) -> bool:
        """Returns whether selecting the case `asked` selects `other` too."""
        return False

    def may_share(self, command: Command) -> bool:
        """Returns whether the command means the same for a case, whichever others run with it."""
        return True

    def own_report(self, command: Command) -> str | None:
        """Returns the report that the command itself asks for."""
        return None

    def without_own_report(self, command: Command) -> Command:
        """Returns the command without the arguments that ask for `own_report`."""
        return command

    def on_ranks(self, command: Command) -> Command:
        """Returns the command with the rank in the name of its own report."""
        return command

    def breaking_at_failure(self, command: Command) -> Command:
        """Returns the command, changed so that a failed assertion stops in a debugger."""
        return command

    def is_printed_listing(self, output: bytes) -> bool:
        """Returns whether this is the output of a program that lists its cases only for people."""
        return False

    def suite_of(self, case: str) -> str | None:
        """Returns the name of the suite whose set-up and tear-down serve the case."""
        return None

    def start_line(self, case: str) -> bytes | None:
        """Returns the line that the program prints as the case starts."""
        return None


def _reads_output(recipe: Recipe) -> bool:
    """Returns whether a regex can fail, skip or prolong the test by what it prints."""
    rules = recipe.rules
    return bool(rules.fail_patterns or rules.skip_patterns or recipe.limit.after_match_patterns)
