"""Shows the progress of a run: a live bar on a terminal, and plain lines elsewhere."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from proctor.model.results import Report, Result, details_of
from proctor.model.test import FAILURES, Status, Test
from proctor.reports import summary, terminal
from proctor.reports.outcome import never_started, totals
from proctor.reports.text import counted, headline, one_line, span
from proctor.settings.parts import Reporting
from proctor.support.escaping import printable

if TYPE_CHECKING:
    from proctor.reports.following import LogFollower
    from proctor.reports.live import LiveView

SMALL_RUN = 200
"""The most tests for which plain output has a line each. Beyond it, quick passes get none."""
SLOW_SECONDS = 5.0
FAILURE_LINES = 500
UNSTARTED_LINES = 10
LOG_BYTES = 64_000
LOG_LINES = 100
LIVE_AFTER = 0.3
"""The seconds before the progress bar appears, so that a short run need not load it."""
FIRST_SIGN_OF_LIFE = 10.0
LONGEST_SILENCE = 60.0
RUNNING_SHOWN = 8


class Running(Struct, frozen=True):
    name: str
    seconds: float
    node: str | None = None


class Console:
    def __init__(self, reporting: Reporting, folder: Path) -> None:
        self._reporting = reporting
        self._quiet = reporting.quiet
        self._verbose = reporting.verbose and not reporting.quiet
        self._output_on_failure = reporting.output_on_failure
        self._folder = folder
        self._palette = terminal.Palette()
        self._on_terminal = terminal.is_terminal()
        self._live: LiveView | None = None
        self._began = time.monotonic()
        self._next_sign_of_life = FIRST_SIGN_OF_LIFE
        self._total = 0
        self._done = 0
        self._counts: Counter[Status] = Counter()
        self._provisional: dict[str, Status] = {}
        self._shown_logs: set[str] = set()
        self._following: LogFollower | None = None
        if self._verbose:
            from proctor.reports import following

            self._following = following.LogFollower(folder)
        self._failure_lines_left = FAILURE_LINES
        self._unstarted_lines_left = UNSTARTED_LINES

    def start(self, total: int, jobs: int) -> None:
        self._total = total
        self._began = time.monotonic()
        self.note(f"Running {counted(total, 'test')} with {counted(jobs, 'job')}")

    def expect(self, more: int) -> None:
        """Adds to the total of tests, after a fresh listing."""
        self._total += more

    def follow(self, number: int, label: str, tests: Sequence[Test]) -> None:
        """Starts to show the output of a process that is about to start, under `-V`."""
        if self._following:
            self._print(self._following.start(number, label, tests))

    def unfollow(self, number: int) -> None:
        if self._following:
            self._print(self._following.end(number))

    def results(self, results: list[Result]) -> None:
        results = self._count(results)
        if self._quiet:
            return
        lines = []
        passed = Status.PASSED
        every = self._verbose or (self._total <= SMALL_RUN and not self._on_terminal)
        for position, result in enumerate(results, self._done - len(results) + 1):
            if every or result.status is not passed or result.duration >= SLOW_SECONDS:
                lines += self._describe(result, position, every)
        self._print(lines)

    def retrying(self, result: Result) -> None:
        if not self._quiet and (self._verbose or self._take_line(result)):
            # Running a case alone to get its own log is no second chance.
            word = "RETRY  " if details_of(result).failed_in is None else "RECHECK"
            word = self._palette.paint(word, terminal.YELLOW)
            self._print([self._line(word, result, self._done), *self._output(result)])

    def show_log(self, title: str, log: str | None) -> None:
        if not (self._quiet or self._verbose):
            self._print([one_line(title), *self._log_once(log)])

    def note(self, text: str) -> None:
        if not self._quiet:
            self._print([printable(text)])

    def progress(self, running: list[Running], ended: int, seconds_left: float | None) -> None:
        """Shows new output, and how far the run has got if that is due."""
        if self._following:
            self._print(self._following.more())
        elapsed = time.monotonic() - self._began
        if self._quiet or elapsed < (LIVE_AFTER if self._on_terminal else self._next_sign_of_life):
            return
        done = self._done + ended
        state = f"{_roughly(elapsed)} elapsed"
        if seconds_left is not None:
            state += f", about {_roughly(seconds_left)} left"
        counts = totals({status.value: number for status, number in self._counts.items()})
        if ended:
            # A case has no verdict until its process has ended.
            counts += f", {ended:,} awaiting a verdict"
        longest = _longest_running(running)
        if not self._on_terminal:
            self._next_sign_of_life = elapsed + min(elapsed, LONGEST_SILENCE)
            still = [f"  still running: {line}" for line in longest]
            self._print([f"{self._position(done)} {counts}; {state}", *still])
            return
        if self._live is None:
            from proctor.reports.live import LiveView

            self._live = LiveView(self._palette.enabled)
        red = any(self._counts[status] for status in FAILURES)
        self._live.update(done, max(done, self._total), red, [counts, state], longest)

    def stop(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None
        if self._following:
            for lines in self._following.rest():
                self._print(lines)

    def print_summary(self, report: Report) -> None:
        summary.print_summary(report, self._reporting)

    def _count(self, results: list[Result]) -> list[Result]:
        """Counts results, and returns those that do not merely confirm a provisional verdict."""
        if self._provisional:
            results = [result for result in results if not self._confirms(result)]
        self._done += len(results)
        self._counts.update([result.status for result in results])
        self._provisional.update((one.id, one.status) for one in results if one.provisional)
        return results

    def _confirms(self, result: Result) -> bool:
        """Returns whether a result confirms a provisional one.

        One that it overturns is uncounted.
        """
        earlier = self._provisional.get(result.id)
        if earlier is not None and earlier is not result.status:
            del self._provisional[result.id]
            self._counts[earlier] -= 1
            self._done -= 1
        return earlier is result.status

    def _describe(self, result: Result, position: int, every: bool) -> list[str]:
        if result.status is Status.SKIPPED and not every:
            return []
        if result.status in FAILURES and not self._verbose and not self._take_line(result):
            return []
        line = self._line(self._palette.status(result.status), result, position)
        return [line, *self._output(result)]

    def _take_line(self, result: Result) -> bool:
        """Uses up one of the lines for failures, and returns whether one was left.

        The totals and the reports have all failures.
        """
        if never_started(result):
            self._unstarted_lines_left -= 1
            return self._unstarted_lines_left >= 0
        self._failure_lines_left -= 1
        return self._failure_lines_left >= 0

    def _line(self, word: str, result: Result, position: int) -> str:
        line = f"{self._position(position)} {word} {one_line(result.name)}"
        if not never_started(result):
            line += self._palette.paint(f" ({_timing(result.duration, result.node)})", terminal.DIM)
        if result.status in FAILURES:
            from proctor.reports.causes import cause_of

            line += f": {cause_of(result, self._folder).line}"
        elif result.message and result.status is not Status.PASSED:
            line += f": {headline(result.message)}"
        return line

    def _position(self, done: int) -> str:
        total = str(max(self._total, done))
        return f"[{done:>{len(total)}}/{total}]"

    def _output(self, result: Result) -> list[str]:
        if self._output_on_failure and result.status in FAILURES and not self._verbose:
            return self._log_once(result.log)
        return []

    def _log_once(self, log: str | None) -> list[str]:
        if log is None or log in self._shown_logs:
            return []
        from proctor.reports.logs import read_excerpt, shorten

        self._shown_logs.add(log)
        return terminal.quoted(shorten(read_excerpt(self._folder / log, LOG_BYTES), LOG_LINES))

    def _print(self, lines: list[str]) -> None:
        if lines and self._live:
            self._live.print(terminal.render(lines))
        elif lines:
            terminal.show(lines)


def _roughly(seconds: float) -> str:
    return f"{max(1, round(seconds))} s" if seconds < 59.5 else span(max(seconds, 60))


def _timing(seconds: float, node: str | None) -> str:
    return f"{span(seconds)} on {one_line(node)}" if node else span(seconds)


def _longest_running(running: list[Running]) -> list[str]:
    longest = sorted(running, key=lambda one: -one.seconds)[:RUNNING_SHOWN]
    lines = [f"{one_line(one.name)} ({_timing(one.seconds, one.node)})" for one in longest]
    if len(running) > len(longest):
        lines.append(f"{len(running) - len(longest):,} more")
    return lines
