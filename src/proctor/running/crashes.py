"""The stack of a crash, from a rerun under gdb, which comes after all verdicts and changes none."""

import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from proctor.backends.base import Backend, run_one
from proctor.execution.jobs import Job
from proctor.execution.output import log_name
from proctor.frameworks.environment import NO_COVERAGE
from proctor.frameworks.registry import framework_of
from proctor.launchers.added import inside, is_own_program
from proctor.model.command import Wrapper
from proctor.model.evidence import Outcome
from proctor.model.recipe import Recipe, Rules
from proctor.model.results import Result, details_of
from proctor.model.test import Test
from proctor.programs.commands import argv_of, with_causes
from proctor.reports.causes import cause_of
from proctor.running.recorder import Recorder
from proctor.scheduling.capacity import Capacity
from proctor.time_limits.deadlines import Deadlines

DEBUGGERS = ("gdb", "rocgdb")
GDB_SETTINGS = (
    "auto-load off",
    "disable-randomization off",
    "width 0",
    "print frame-info location",
)
MOST_RERUNS = 3
TIME_LIMIT = 30.0
"""For all reruns together."""
SLOWEST_TEST = 10.0
FRAMES = 30
FAULTS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGTRAP", "SIGSYS")
"""The signals that a program brings on itself."""
MARK = "[proctor: stack]"
STACK = re.compile(re.escape(MARK).encode() + rb"\n((?:#\d+ .*\n)+)")


class Crashes(Struct):
    backend: Backend
    capacity: Capacity
    recorder: Recorder
    must_stop: Callable[[], object]

    def add_stacks(self, crashed: list[Test]) -> None:
        """Runs a few of these tests again under gdb, and adds each stack to its test's log."""
        debugger = next(filter(None, map(shutil.which, DEBUGGERS)), None)
        if debugger is None:
            return
        state, deadline = self.recorder.state, time.monotonic() + TIME_LIMIT
        # A crash that has not said why needs its stack most.
        crashed = sorted(crashed, key=self._has_said_why)
        numbers = max(process.number for process in state.processes) + 1
        reruns = zip(
            range(numbers, numbers + MOST_RERUNS), self._worth_a_rerun(crashed), strict=False
        )

        def is_over() -> bool:
            return bool(self.must_stop()) or time.monotonic() >= deadline

        for number, (test, result, signal) in reruns:
            if is_over():
                return
            self.recorder.console.note(f"Running {test.name} under gdb for its stack")
            job = _job(number, test, result, (debugger, *_script(signal)))
            outcome = run_one(job, self.backend, self.capacity, is_over)
            if not outcome.refusal:
                self._add(result, self._stack(outcome))

    def _has_said_why(self, test: Test) -> bool:
        return bool(cause_of(self.recorder.state.results[test.id], self.recorder.folder).evidence)

    def _worth_a_rerun(self, crashed: list[Test]) -> Iterator[tuple[Test, Result, str]]:
        """Yields each quick test that may crash again, with its result and its signal.

        A fixture is gone by now, and a sanitizer or valgrind has printed a stack of its own.
        """
        state = self.recorder.state
        for test in crashed:
            result, links = state.results[test.id], test.links
            details, launchers = details_of(result), test.recipe.command.launchers
            startup = state.programs.startups.get(test.recipe.program, 0.0)
            if (
                details.signal in FAULTS
                and startup + result.duration <= SLOWEST_TEST
                and not (links.requires or links.sets_up or links.cleans_up)
                and not details.sanitizer
                and not any(isinstance(one, Wrapper) and one.is_added for one in launchers)
                and is_own_program(test.recipe)
            ):
                yield test, result, details.signal

    def _stack(self, outcome: Outcome) -> bytes:
        """Returns the text that tells of the rerun's stack.

        The rerun's own log goes, lest it pass for that of an attempt.
        """
        output = b""
        if outcome.log:
            with suppress(OSError):
                output = (self.recorder.folder / outcome.log).read_bytes()
                (self.recorder.folder / outcome.log).unlink()
        if found := STACK.search(output):
            return b"its stack, from a rerun under gdb]\n" + found[1]
        if outcome.stop:
            return b"no stack, since its rerun under gdb was cut short]\n"
        if b"ptrace" in output:
            return b"no stack, since this machine does not let gdb trace a process]\n"
        return b"no stack, since it did not crash again under gdb]\n"

    def _add(self, result: Result, stack: bytes) -> None:
        log = result.log or log_name(result.process or 0, result.name)
        with suppress(OSError), open(Path(self.recorder.folder, log), "ab") as file:
            title = b"[proctor: %s: " % result.name.encode(errors="replace")
            gap = b"\n" if result.log else b""
            file.write(gap + title + stack)
            if not result.log:
                self.recorder.amend(replace(result, log=log))


def _script(signal: str) -> list[str]:
    """Returns gdb's options to run a program and print its stack when it gets this signal."""
    words = ["-nx", "-batch"]
    for setting in GDB_SETTINGS:
        words += "-iex", f"set {setting}"
    steps = (
        "handle all nostop noprint pass",
        f"handle {signal} stop print",
        "run",
        f"echo \\n{MARK}\\n",
        f"backtrace {FRAMES}",
    )
    for step in steps:
        words += "-ex", step
    return [*words, "--args"]


def _job(number: int, test: Test, result: Result, debugger: tuple[str, ...]) -> Job:
    recipe, command = test.recipe, test.recipe.command
    if recipe.cases:
        # If it passes this time, it must not leave a green report.
        command = framework_of(recipe).without_own_report(command)
    command = replace(inside(command, Wrapper(debugger)), inherits_stdin=False)
    tests = [
        replace(one, recipe=replace(recipe, command=command)) for one in with_causes(test, result)
    ]
    env = (("SHELL", "/bin/sh"), ("DEBUGINFOD_URLS", ""), *NO_COVERAGE)
    plain = Recipe(command, recipe.needs, Rules(), cases=recipe.cases)
    return Job(number, f"{test.name}-stack", plain, argv_of(tests)[0], Deadlines(), env=env)
