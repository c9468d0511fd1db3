"""Boost.Test, whose cases are named by their paths, as in `suite/case`."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from proctor.evidence import placeholders
from proctor.frameworks.base import (
    LONGEST_ARGUMENT,
    CaseArguments,
    Framework,
    Listing,
    Parsed,
    Reader,
    Words,
)
from proctor.frameworks.boost import tree
from proctor.frameworks.boost.arguments import (
    QUERIES,
    REPORTING,
    RUN_TEST,
    scan,
    values,
    variable_of,
    with_options,
    without,
)
from proctor.frameworks.boost.reader import REPORT_SUFFIX, BoostReader, FileReader
from proctor.frameworks.names import encoded, is_file, on_rank, reported, spellings
from proctor.model.command import Command
from proctor.model.recipe import Watch

SELECTS = f"--{RUN_TEST}="
PLAIN_PATH = re.compile(r"[^*,:@!+/]+(?:/[^*,:@!+/]+)*")
DETAILED = "--report_level=detailed"
"""With this the report gives the result of each case."""
FOR_PEOPLE = ("HRF", "CLF")
STREAMS = ("stdout", "stderr")


class BoostTest(Framework):
    title = "Boost.Test"
    events_replace_console = True
    events_break_exit = True
    may_stop_early = True
    runs_dependencies = True
    names_suites_as_cases = True

    def parse(self, command: Command) -> Parsed | None:
        arguments = scan(command.argv[1:])
        if any(one.option in QUERIES for one in arguments):
            return None
        filters = values(command, RUN_TEST)
        is_written = any(one.option == RUN_TEST for one in arguments)
        is_one_name = is_written and len(filters) == 1 and PLAIN_PATH.fullmatch(filters[0])
        return Parsed(
            without(command.argv, (RUN_TEST,)),
            tuple(SELECTS + text for text in filters),
            reported(filters[0]) if is_one_name else None,
            Watch.REPORTS if _chooses_its_output(command) else Watch.EVENTS,
        )

    def with_selection(self, argv: Words, selection: Words) -> Words:
        return with_options(argv, selection)

    def listing(self, command: Command, selection: Words, file: Path) -> Command:
        # The program ignores the selection, which only keeps apart the listings that it changes.
        ours = *selection, "--list_content=DOT", f"--report_sink={file}"
        command = _without_reporting(command)
        return replace(command, argv=with_options(command.argv, ours))

    def read_listing(self, file: Path, code: int, selection: Words) -> Listing | None:
        master = tree.read_tree(file.read_bytes()) if file.exists() and not code else None
        return Listing(tree.selected_cases(master, _filters(selection))) if master else None

    def select(self, cases: Sequence[str], listed: Sequence[str]) -> CaseArguments:
        by_suite: dict[str, list[str]] = defaultdict(list)
        size = taken = 0
        for case in cases:
            paths = [path.rpartition(tree.SEPARATOR) for path in spellings(case)]
            for suite, separator, name in paths:
                is_new = suite + separator not in by_suite
                size += len(os.fsencode(suite + separator + name if is_new else name)) + 1
            if taken and size > LONGEST_ARGUMENT:
                break
            for suite, separator, name in paths:
                by_suite[suite + separator].append(name)
            taken += 1
        filters = (suite + ",".join(names) for suite, names in by_suite.items())
        return CaseArguments((SELECTS + ":".join(filters),), taken)

    def tightened(
        self, selection: CaseArguments, command: Command, are_listed: bool
    ) -> CaseArguments:
        """Asks for the result of a listed case even alone, since nothing else shows a skip."""
        if (
            not are_listed
            or selection.taken > 1
            or without(command.argv, REPORTING) != command.argv
        ):
            return selection
        return CaseArguments((*selection.arguments, DETAILED), selection.taken)

    def observe(self, command: Command, watch: Watch, batch_size: int) -> Command:
        if watch is Watch.REPORTS and batch_size == 1:
            return command
        # From the level `test_suite` on, the log names each case as it starts and ends.
        level = "all" if values(command, "log_level") in (["all"], ["success"]) else "test_suite"
        ours: Words = (f"--log_level={level}", DETAILED, "--output_format=HRF")
        if watch is Watch.EVENTS:
            ours += (
                f"--log_sink={placeholders.EVENTS}",
                f"--report_sink={placeholders.EVENTS}{REPORT_SUFFIX}",
            )
        return replace(command, argv=with_options(without(command.argv, REPORTING), ours))

    def reader(self, command: Command, watch: Watch, cases: Sequence[str]) -> Reader:
        if watch is Watch.EVENTS:
            return FileReader(cases)
        prints_summary = len(cases) > 1 or _prints_summary(command)
        # A `main` often silences all ranks but one, after they have begun to print.
        return BoostReader(cases, prints_summary, owes_summary=prints_summary and not command.mpi)

    def chosen(self, selection: Words, listed: list[str]) -> list[str]:
        """Applies a single filter of names. `read_listing` has applied any other selection."""
        filters = _filters(selection)
        if len(filters) != 1 or filters[0].startswith(("@", "!", "+")):
            return listed
        return [name for name in listed if tree.selects(filters[0], name)]

    def selection_text(self, selection: Words) -> str:
        return ":".join(_filters(selection))

    def selection_parts(self, selection: Words) -> list[Words]:
        parts: list[Words] = []
        for text in _filters(selection):
            if not text.startswith(("@", "!", "+")):
                suite, separator, names = text.rpartition(tree.SEPARATOR)
                parts += [(SELECTS + suite + separator + name,) for name in names.split(",")]
        return parts

    def comes_along(self, asked: str, other: str) -> bool:
        return tree.is_within(other, asked)

    def own_report(self, command: Command) -> str | None:
        return next(iter(_report_files(command)), None)

    def without_own_report(self, command: Command) -> Command:
        return _without_reporting(command) if _report_files(command) else command

    def on_ranks(self, command: Command) -> Command:
        argv = [command.argv[0]]
        for one in scan(command.argv[1:]):
            value = one.value
            if one.option == "logger":
                value = ":".join(map(_logger_on_rank, value.split(":")))
            elif one.option in ("log_sink", "report_sink") and _is_file(value):
                value = on_rank(value)
            elif one.option == "report_sink":
                value = "stdout"
            argv += one.words if value == one.value else (f"--{one.option}={value}",)
        # Of what a rank prints, only the standard output is known to be that rank's.
        sink = () if values(command, "report_sink") else ((variable_of("report_sink"), "stdout"),)
        return replace(command, argv=tuple(argv), env=command.env + sink)

    def suite_of(self, case: str) -> str | None:
        return case.rpartition(tree.SEPARATOR)[0] or None

    def start_line(self, case: str) -> bytes:
        return b'Entering test case "%s"' % encoded(case.rpartition(tree.SEPARATOR)[2])


def _filters(selection: Words) -> list[str]:
    given = (one.value for one in scan(selection) if one.option == RUN_TEST)
    return [reported(text) for value in given for text in value.split(":") if text]


def _without_reporting(command: Command) -> Command:
    unset = tuple((variable_of(option), None) for option in REPORTING)
    return replace(command, argv=without(command.argv, REPORTING), env=command.env + unset)


def _is_file(sink: str) -> bool:
    return sink not in STREAMS and is_file(sink)


def _sink_of(logger: str) -> str:
    """Returns the sink of `FORMAT,LEVEL,SINK`, or nothing."""
    return "".join(logger.split(",")[2:3])


def _logger_on_rank(logger: str) -> str:
    sink = _sink_of(logger)
    return logger.removesuffix(sink) + on_rank(sink) if _is_file(sink) else logger


def _report_files(command: Command) -> list[str]:
    loggers = [logger for value in values(command, "logger") for logger in value.split(":")]
    sinks = *map(_sink_of, loggers), *values(command, "log_sink"), *values(command, "report_sink")
    return list(filter(_is_file, sinks))


def _has_other_format(command: Command, *options: str) -> bool:
    return any(value not in FOR_PEOPLE for option in options for value in values(command, option))


def _chooses_its_output(command: Command) -> bool:
    """Returns whether the command wants a log or a report that ours would replace."""
    has_format = _has_other_format(command, "log_format", "report_format", "output_format")
    return has_format or bool(values(command, "logger") or _report_files(command))


def _prints_summary(command: Command) -> bool:
    return not (
        values(command, "report_level") == ["no"]
        or any(map(_is_file, values(command, "report_sink")))
        or _has_other_format(command, "report_format", "output_format")
    )
