"""Collecting evidence of what GoogleTest did in one process."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.execution.jobs import Job, Outcome, Watch
from proctor.execution.loop import Loop
from proctor.frameworks.gtest import report
from proctor.frameworks.gtest.arguments import FILTER_FLAG, setting
from proctor.frameworks.gtest.trace import Ending, Trace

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
        # GoogleTest makes this file when it starts on its cases, and removes it when it is done.
        self._unfinished = scratch / "unfinished"
        self.env["TEST_PREMATURE_EXIT_FILE"] = str(self._unfinished)
        scratch.mkdir()
        if job.filter is not None:
            self.flags.append(self._filter_flag(job.filter))
        if job.watch is Watch.EVENTS:
            self._watch_events(job, loop)
        if job.watch is Watch.REPORTS and setting(job.recipe.command, "output") is None:
            self.env["GTEST_OUTPUT"] = f"json:{scratch}/"

    def finish(self, outcome: Outcome) -> None:
        if self.channel:
            self.channel.close()
            outcome.trace = self._confirmed_events(self.channel)
        else:
            outcome.trace = self._joined_reports()
            outcome.left_early = self._unfinished.exists()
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

        self._unfinished.touch()
        self.channel = Channel(loop)
        self.flags.append(f"--gtest_stream_result_to=127.0.0.1:{self.channel.port}")
        if job.wants_report and setting(job.recipe.command, "output") is None:
            self._report = self._scratch / "report.json"
            self.flags.append(f"--gtest_output=json:{self._report}")

    def _confirmed_events(self, channel: Channel) -> Trace:
        events = channel.events
        trace = events.finish() if events else Trace()
        if not channel.trusted and self._unfinished.exists():
            # Had GoogleTest finished, its own stream would be among those that came.
            trace.passed = None
            return (self._report and report.read_trace(self._report)) or trace
        all_passed = trace.cases and not any(case.ending for case in trace.cases)
        written = report.read_trace(self._report) if self._report and not all_passed else None
        if written is None:
            return trace
        if events is None:
            return written
        if trace.passed and not trace.cases:
            # After a skip in the global set-up, only the report says which cases the filter held.
            for case in written.cases:
                case.ending, case.message = Ending.SKIPPED, trace.setup_message or ""
            return written
        report.confirm(trace, written)
        return trace

    def _joined_reports(self) -> Trace | None:
        traces = [t for path in self._scratch.glob("*.json") if (t := report.read_trace(path))]
        if not traces:
            return None
        cases = [case for trace in traces for case in trace.cases]
        passed = all(trace.passed for trace in traces)
        return Trace(True, cases, setup_message=traces[0].setup_message, passed=passed)
