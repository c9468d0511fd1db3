"""GoogleTest, watched through variables alone, so that no `main` can refuse them."""

import os
import re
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
from proctor.frameworks.gtest import filters
from proctor.frameworks.gtest.arguments import (
    EVERYTHING,
    FILTER_FLAG,
    ONE_CASE,
    OPAQUE_FLAGS,
    OUTPUT_FLAG,
    is_on,
    setting,
    without_flag,
)
from proctor.model.command import Command, Environment
from proctor.model.recipe import Watch

MOST_FILTER_COPYING = 1_000_000_000
"""GoogleTest copies the filter for each case that runs; this many bytes take about 0.2 s."""


class GoogleTest(Framework):
    title = "GoogleTest"
    listing_hint = "its GoogleTest may be older than 1.8.1, or its main() skips InitGoogleTest"
    adds_arguments = False
    can_be_held = True
    stop_at_failure = (("GTEST_FAIL_FAST", "1"),)
    own_temporary_folder = (("TEST_TMPDIR", placeholders.SCRATCH),)

    def parse(self, command: Command) -> Parsed | None:
        if any(word.startswith(OPAQUE_FLAGS) for word in command.argv):
            return None
        selects = setting(command, "filter")
        if selects is None:
            return Parsed(command.argv)
        argv = without_flag(command.argv, "filter")
        case = selects if ONE_CASE.fullmatch(selects) else None
        return Parsed(argv, (FILTER_FLAG + selects,), case)

    def listing(self, command: Command, selection: Words, file: Path) -> Command:
        """Returns one command for every filter, so that entries share their listing."""
        command = self.without_own_report(command)
        argv = without_flag(command.argv, "stream_result_to")
        # A `main` may hide cases by a default filter, which any filter that we give replaces.
        widened = [EVERYTHING] if selection not in ((), (FILTER_FLAG + "*",)) else []
        env = (*command.env, ("GTEST_FILTER", None), ("GTEST_OUTPUT", f"json:{file}"))
        # If `main` keeps our flag from GoogleTest, the cases must not run in place of the listing.
        env += (("GTEST_REPEAT", "0"),)
        flags = [f"{OUTPUT_FLAG}json:{file}"] if command.launchers else []
        return replace(command, argv=(*argv, "--gtest_list_tests", *flags, *widened), env=env)

    def read_listing(self, file: Path, code: int, selection: Words) -> Listing | None:
        from proctor.frameworks.gtest.report import read_listing

        return None if code else read_listing(file)

    def select(self, cases: Sequence[str], listed: Sequence[str]) -> CaseArguments:
        while True:
            flag = FILTER_FLAG + filters.filter_for(cases, listed)
            size = len(os.fsencode(flag))
            share = min((MOST_FILTER_COPYING / size / len(cases)) ** 0.5, LONGEST_ARGUMENT / size)
            if share >= 1 or len(cases) == 1:
                return CaseArguments((flag,), len(cases))
            cases = cases[: int(len(cases) * share) or 1]

    def observe(self, command: Command, watch: Watch, batch_size: int) -> Command:
        if command.unseen_launcher:
            return command  # GoogleTest crashes on a host that lacks the folder of our files.
        env: Environment = (("TEST_PREMATURE_EXIT_FILE", placeholders.MARKER),)
        if watch is Watch.EVENTS:
            env += (("GTEST_STREAM_RESULT_TO", placeholders.ADDRESS),)
        if self.own_report(command) is None:
            env += (("GTEST_OUTPUT", f"json:{placeholders.REPORT}"),)
        return replace(command, env=command.env + env)

    def reader(self, command: Command, watch: Watch, cases: Sequence[str]) -> Reader:
        if command.unseen_launcher:
            from proctor.frameworks.gtest.mixed_console import MixedConsole

            return MixedConsole()
        if watch is Watch.REPORTS:
            from proctor.frameworks.gtest.console import ConsoleEvidence

            return ConsoleEvidence(cases if len(cases) > 1 else ())
        from proctor.frameworks.gtest.evidence import Evidence

        return Evidence()

    def chosen(self, selection: Words, listed: list[str]) -> list[str]:
        if not selection or selection == (EVERYTHING,):
            return listed
        text = self.selection_text(selection)
        if not any(sign in text for sign in "*?:-"):
            return [text] if text in listed else []
        return list(filter(filters.matcher(text), listed))

    def selection_text(self, selection: Words) -> str:
        return selection[0].removeprefix(FILTER_FLAG)

    def selection_parts(self, selection: Words) -> list[Words]:
        positive = self.selection_text(selection).partition("-")[0]
        return [(FILTER_FLAG + pattern,) for pattern in positive.split(":") if pattern]

    def widened(self) -> Words:
        return (EVERYTHING,)

    def disabled(self, command: Command, cases: Sequence[str]) -> set[str]:
        found = set(filter(filters.is_disabled, cases))
        return set() if found and is_on(setting(command, "also_run_disabled_tests")) else found

    def comes_along(self, asked: str, other: str) -> bool:
        return filters.comes_along(asked, other)

    def may_share(self, command: Command) -> bool:
        return not setting(command, "total_shards")

    def own_report(self, command: Command) -> str | None:
        return setting(command, "output")

    def without_own_report(self, command: Command) -> Command:
        argv = without_flag(command.argv, "output")
        return replace(command, argv=argv, env=(*command.env, ("GTEST_OUTPUT", None)))

    def on_ranks(self, command: Command) -> Command:
        kind, _, path = (self.own_report(command) or "").partition(":")
        if not kind:
            return command
        stem, extension = os.path.splitext(path or f"test_detail.{kind}")
        path = (
            path + placeholders.RANK_FOLDER
            if path.endswith("/")
            else stem + placeholders.RANK + extension
        )
        command = self.without_own_report(command)
        return replace(command, env=(*command.env, ("GTEST_OUTPUT", f"{kind}:{path}")))

    def breaking_at_failure(self, command: Command) -> Command:
        wanted = {"GTEST_BREAK_ON_FAILURE": "1", "GTEST_CATCH_EXCEPTIONS": "0"}
        unset = [(name, value) for name, value in wanted.items() if name not in os.environ]
        return replace(command, env=(*unset, *command.env))

    def is_printed_listing(self, output: bytes) -> bool:
        return re.search(rb"(?m)^\S+\.(  #.*)?\n  \S", output) is not None

    def suite_of(self, case: str) -> str:
        return case.partition(".")[0]

    def start_line(self, case: str) -> bytes:
        return b"[ RUN      ] %s\n" % case.encode()
