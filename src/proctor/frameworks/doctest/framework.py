"""doctest. Our flags carry the prefix `dt-`, which a `main` with options of its own passes over."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from proctor.evidence import placeholders
from proctor.frameworks.base import (
    CaseArguments,
    Framework,
    Listing,
    Parsed,
    Reader,
    Words,
)
from proctor.frameworks.doctest import filters
from proctor.frameworks.doctest.arguments import RANGE, Argument, scan, without
from proctor.frameworks.doctest.console import DoctestConsole
from proctor.frameworks.names import is_file, joined, on_rank
from proctor.frameworks.xml_events.tags import Tags, attribute
from proctor.model.command import Command
from proctor.model.recipe import Watch

_SELECTING = frozenset({"test-case", "test-case-exclude", *RANGE})
_OTHER_FILTERS = frozenset(
    f"{subject}{sense}"
    for subject in ("test-suite", "source-file", "subcase")
    for sense in ("", "-exclude")
)
"""These stay in the command, since a name alone would also select its namesakes elsewhere."""
_REPORTING = ("reporters", "out")

_TIMES = "--dt-duration=true"
"""With this the console names each case as it ends."""
_NAMES = "--test-case="
_NAMELESS = "--test-case-exclude=?*"


class Doctest(Framework):
    title = "doctest"
    events_replace_console = True
    may_stop_early = True

    def parse(self, command: Command) -> Parsed | None:
        arguments = scan(command.argv[1:])
        if any(one.runs_nothing for one in arguments):
            return None
        selection = tuple(one.word for one in arguments if one.sets(_SELECTING))
        # `select` writes no prefix, and a program that is given one may know no other spelling.
        has_prefix = any(word.lstrip("-").startswith("dt-") for word in selection)
        names = None if has_prefix else _names_filter(selection)
        return Parsed(
            (command.argv[0], *(one.word for one in arguments if not one.sets(_SELECTING))),
            selection,
            filters.name_in(names) if names else None,
            Watch.REPORTS if any(map(_takes_the_report, arguments)) else Watch.EVENTS,
        )

    def listing(self, command: Command, selection: Words, file: Path) -> Command:
        argv = *without(command.argv, _REPORTING), *selection, "--dt-list-test-cases"
        if not any(one.sets(RANGE) for one in scan(argv[1:])):
            argv += ("--dt-no-skip=true",)
        return replace(command, argv=(*argv, *_reporting_to(str(file))))

    def read_listing(self, file: Path, code: int, selection: Words) -> Listing | None:
        try:
            tags = [(name, found) for _, _, name, found, _ in Tags().feed(file.read_bytes())]
        except OSError:
            return None
        totals = [found for name, found in tags if name == b"OverallResultsTestCases"]
        if code or len(totals) != 1 or not attribute(totals[0], b"unskipped"):
            return None
        names = (attribute(found, b"name") for name, found in tags if name == b"TestCase")
        return Listing(list(dict.fromkeys(names)))

    def select(self, cases: Sequence[str], listed: Sequence[str]) -> CaseArguments:
        if not cases[0]:
            return CaseArguments((_NAMELESS,), 1)
        named = cases[: cases.index("")] if "" in cases else cases
        patterns, taken = joined(named, len(listed), filters.pattern_of)
        return CaseArguments((_NAMES + patterns,), taken)

    def tightened(
        self, selection: CaseArguments, command: Command, are_listed: bool
    ) -> CaseArguments:
        if not are_listed:
            return selection
        words = [word.replace("--", "--dt-", 1) for word in selection.arguments]
        # It would also change what the user's own filters match.
        if not any(one.sets(_OTHER_FILTERS) for one in scan(command.argv[1:])):
            words.append("--dt-case-sensitive=true")
        return CaseArguments(tuple(words), selection.taken)

    def observe(self, command: Command, watch: Watch, batch_size: int) -> Command:
        if watch is Watch.REPORTS:
            times = (_TIMES,) if batch_size > 1 else ()
            return replace(command, argv=command.argv + times)
        ours = *_reporting_to(placeholders.EVENTS), _TIMES, "--dt-no-skipped-summary=false"
        return replace(command, argv=(*without(command.argv, (*_REPORTING, "quiet")), *ours))

    def reader(self, command: Command, watch: Watch, cases: Sequence[str]) -> Reader:
        arguments = scan(command.argv[1:])
        if watch is Watch.REPORTS:
            return DoctestConsole(
                cases,
                prints_summary=not any(map(_hides_the_summary, arguments)),
                has_filters=any(one.sets(_SELECTING | _OTHER_FILTERS) for one in arguments),
                is_wrapped=bool(command.launchers),
            )
        from proctor.frameworks.doctest.events import DoctestReader

        return DoctestReader(filters.Filters(arguments))

    def selection_parts(self, selection: Words) -> list[Words]:
        names = _names_filter(selection)
        return [(_NAMES + part,) for part in filters.patterns_in(names)] if names else []

    def chosen(self, selection: Words, listed: list[str]) -> list[str]:
        """Applies `--test-case`. The program has applied any other selection to its listing."""
        names = _names_filter(selection)
        return list(filter(filters.matcher([names]), listed)) if names else listed

    def comes_along(self, asked: str, other: str) -> bool:
        return filters.also_selects(asked, other)

    def may_share(self, command: Command) -> bool:
        return not any(one.sets(("abort-after",)) for one in scan(command.argv[1:]))

    def own_report(self, command: Command) -> str | None:
        return next(filter(None, map(_report_file, reversed(scan(command.argv[1:])))), None)

    def without_own_report(self, command: Command) -> Command:
        if self.own_report(command) is None:
            return command
        return replace(command, argv=without(command.argv, _REPORTING))

    def on_ranks(self, command: Command) -> Command:
        argv = [command.argv[0]]
        for one in scan(command.argv[1:]):
            file = _report_file(one)
            argv.append(one.word.removesuffix(file) + on_rank(file) if file else one.word)
        return replace(command, argv=tuple(argv))


def _reporting_to(file: str) -> Words:
    return "--dt-reporters=xml", f"--dt-out={file}", "--dt-quiet=false"


def _names_filter(selection: Words) -> str | None:
    """Returns the value of `--test-case`, if that is all of the selection."""
    arguments = scan(selection)
    return arguments[0].value if [one.option for one in arguments] == ["test-case"] else None


def _report_file(argument: Argument) -> str | None:
    return argument.value if argument.option == "out" and is_file(argument.value or "") else None


def _hides_the_summary(argument: Argument) -> bool:
    if argument.sets(("reporters",)):
        return "console" not in (argument.value or "").split(",")
    return argument.sets(("out",)) or (argument.option in ("quiet", "minimal") and argument.is_on)


def _takes_the_report(argument: Argument) -> bool:
    """Returns whether the argument claims the one stream that all reporters write to."""
    if argument.sets(_REPORTING):
        return (argument.option, argument.value) != ("reporters", "console")
    # Only this spelling beats ours.
    return argument.word.lstrip("-").startswith("quiet=") and argument.is_on
