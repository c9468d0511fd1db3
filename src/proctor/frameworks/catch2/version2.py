"""Catch2 2 has one reporter at a time, and lists its cases only on standard output."""

import re
from pathlib import Path

from msgspec.structs import replace

from proctor.evidence import placeholders
from proctor.frameworks.base import Listing, Words
from proctor.frameworks.catch2.arguments import Argument, scan, values, words
from proctor.frameworks.catch2.framework import FOR_PEOPLE, REPORTING, TIMES, Catch2, unless_given
from proctor.frameworks.catch2.specs import SPACE
from proctor.frameworks.names import reported
from proctor.model.command import Command, Wrapper
from proctor.model.recipe import Watch

# High verbosity puts a place after each name, which sets it apart from a banner. The reporters
# come last, and so prove that the list is whole: the exit code is only a count that stops at 255.
_LISTING = ("--list-test-names-only", "--verbosity", "high", "--list-reporters")
_END_OF_LISTING = "Available reporters:\n"


class Version2(Catch2):
    has_one_reporter = True
    events_replace_console = True
    events_break_exit = True

    def best_watch(self, arguments: list[Argument]) -> Watch:
        reporters = set(values(arguments, "--reporter"))
        taken = values(arguments, "--out") or not reporters <= FOR_PEOPLE
        return Watch.REPORTS if taken else Watch.EVENTS

    def listing(self, command: Command, selection: Words, file: Path) -> Command:
        kept = words(scan(command.argv), REPORTING | {"--verbosity"})
        into_file = Wrapper(("/bin/sh", "-c", 'exec "$@" >"$0"', str(file)))
        return replace(
            command,
            argv=(command.argv[0], *kept, *selection, *_LISTING),
            launchers=(*command.launchers, into_file),
        )

    def read_listing(self, file: Path, code: int, selection: Words) -> Listing | None:
        try:
            text = file.read_bytes().decode(errors="surrogateescape")
        except OSError:
            return None
        text, end, _ = text.rpartition(_END_OF_LISTING)
        if not end or code < 0:
            return None
        names = map(_name, re.findall(r"(?m)^(.*)\t@.*:\d+$", text))
        return Listing(list(dict.fromkeys(names)))

    def observe(self, command: Command, watch: Watch, batch_size: int) -> Command:
        if watch is Watch.REPORTS:
            times = unless_given(scan(command.argv), TIMES) if batch_size > 1 else ()
            return replace(command, argv=command.argv + times)
        # The XML reporter refuses any verbosity but the normal one.
        kept = words(scan(command.argv), {*REPORTING, "--durations", "--verbosity"})
        ours = "--reporter", "xml", "--out", placeholders.EVENTS, *TIMES
        return replace(command, argv=(command.argv[0], *kept, *ours))


def _name(listed: str) -> str:
    is_quoted = listed.startswith('"#') and listed.endswith('"')
    return reported((listed[1:-1] if is_quoted else listed).strip(SPACE))
