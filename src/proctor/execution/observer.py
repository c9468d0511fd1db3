"""Collecting evidence of what GoogleTest did in one process."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.execution.jobs import Job, Outcome, Watch
from proctor.execution.loop import Loop
from proctor.gtest import report
from proctor.gtest.arguments import FILTER_FLAG, setting
from proctor.gtest.trace import Ending, Trace

if TYPE_CHECKING:
    from proctor.execution.channel import Channel

LONGEST_FILTER_ARGUMENT = 100_000


class Observer:
    def __init__(self, job: Job, scratch: Path, loop: Loop) -> None:
        """`scratch` is a path of the job's own that only this user can reach."""
        self.channel: Channel | None = None
        self.flags: list[str] = []
        self.env: dict[str, str] = {}
        self._scratch = scratch
        self._report: Path | None = None
        scratch.mkdir()
        if job.filter is not None:
            self.flags.append(self._filter_flag(job.filter))
        if job.watch is Watch.EVENTS:
            self._watch_events(job, loop)
        else:
            self.env["TEST_PREMATURE_EXIT_FILE"] = str(scratch / "running")
        if job.watch is Watch.REPORTS and setting(job.recipe.command, "output") is None:
            self.env["GTEST_OUTPUT"] = f"json:{scratch}/"

    def finish(self, outcome: Outcome) -> None:
        if self.channel:
            self.channel.close()
            outcome.trace = self._confirmed_events(self.channel)
        else:
            outcome.trace = self._joined_reports()
            outcome.left_early = (self._scratch / "running").exists()
        if outcome.trace and outcome.trace.started and outcome.trace.passed is None:
            outcome.left_early = True
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _filter_flag(self, selects: str) -> str:
        flag = FILTER_FLAG + selects
        if len(os.fsencode(flag)) <= LONGEST_FILTER_ARGUMENT:
            return flag
        file = self._scratch / "flags"
        file.write_bytes(os.fsencode(flag + "\n"))
        return f"--gtest_flagfile={file}"

    def _watch_events(self, job: Job, loop: Loop) -> None:
        from proctor.execution.channel import Channel

        self.channel = Channel(loop)
        self.flags.append(f"--gtest_stream_result_to=127.0.0.1:{self.channel.port}")
        if setting(job.recipe.command, "output") is None:
            self._report = self._scratch / "report.json"
            self.flags.append(f"--gtest_output=json:{self._report}")

    def _confirmed_events(self, channel: Channel) -> Trace:
        trace = channel.events.finish() if channel.events else Trace()
        all_passed = trace.cases and not any(case.ending for case in trace.cases)
        if self._report is None or (channel.trusted and all_passed):
            return trace
        written = report.read_trace(self._report)
        if written is None:
            if not channel.trusted:
                trace.passed = None
            return trace
        # After a skip in the global set-up, only the report says which cases the filter held.
        ran_nothing = trace.passed and not trace.cases
        if ran_nothing or not (channel.trusted or report.agree(trace, written)):
            for case in written.cases:
                if ran_nothing and channel.trusted:
                    case.ending = Ending.SKIPPED
                if case.ending is Ending.SKIPPED:
                    case.message = trace.setup_message or ""
            return written
        report.confirm(trace, written)
        return trace

    def _joined_reports(self) -> Trace | None:
        traces = [t for path in self._scratch.glob("*.json") if (t := report.read_trace(path))]
        if not traces:
            return None
        cases = [case for trace in traces for case in trace.cases]
        return Trace(started=True, cases=cases, passed=all(trace.passed for trace in traces))
