"""One test in the foreground under a debugger, between its fixtures' set-up and clean-up."""

import signal
import subprocess
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from proctor.backends.base import run_one
from proctor.backends.local import LocalBackend
from proctor.execution import guard
from proctor.execution.executor import Executor
from proctor.execution.jobs import Job
from proctor.frameworks.environment import child_environment
from proctor.judging.entries import judge_entry
from proctor.judging.ranks import combined
from proctor.launchers.variables import with_variables_enforced
from proctor.model.command import Environment
from proctor.model.errors import ProctorError
from proctor.model.recipe import Watch
from proctor.model.test import FAILURES, Status, Test
from proctor.model.work import Batch
from proctor.programs.commands import argv_of, command_line
from proctor.reports import terminal
from proctor.reports.logs import read_excerpt, shorten
from proctor.reports.text import headline, one_line
from proctor.running.artifacts import generated_spec
from proctor.running.plan_inputs import PlanInputs
from proctor.scheduling.capacity import Capacity
from proctor.sources.target import Target, resources_of
from proctor.time_limits.deadlines import for_process

LOG_BYTES = 16_000
LOG_LINES = 30


class DebugRunner:
    """Runs one process at a time, with the devices and resources that a run would give it."""

    def __init__(self, inputs: PlanInputs, targets: list[Target], folder: Path) -> None:
        self._inputs, self._folder = inputs, folder
        self._executor = Executor(folder, share_stdin=False)
        self._backend = LocalBackend(self._executor, jobs=1, jobs_per_gpu=1, gpus=inputs.gpus)
        self._capacity = Capacity(self._backend.nodes, resources_of(targets))
        self._numbers = count(1)

    def runnable(self, test: Test) -> Test:
        test = self._inputs.resolve(test) if test.is_unresolved else test
        if obstacle := test.obstacle or self._capacity.obstacle(test.recipe.needs):
            raise ProctorError(f"{test.name} cannot run: {obstacle.message}")
        return test

    def run_fixture(self, test: Test) -> bool:
        """Runs a set-up, clean-up or dependency. Returns whether it went well."""
        if test.is_disabled:
            return True
        test = self.runnable(test)
        recipe = test.recipe
        job = Job(
            number=next(self._numbers),
            label=test.name,
            recipe=recipe,
            argv=argv_of([test])[0],
            deadlines=for_process(recipe.limit),
            watch=min(recipe.cases.watch, Watch.REPORTS) if recipe.cases else Watch.EXIT_CODE,
        )
        outcome = run_one(job, self._backend, self._capacity)
        if outcome.fault:
            raise ProctorError(outcome.fault)
        if (spec := generated_spec(test, outcome)) is not None:
            self._capacity.set_spec(spec)
        verdict = judge_entry(test, combined(outcome, Batch([test])))
        status, message = verdict.status, verdict.message
        said = f": {headline(message)}" if message and status is not Status.PASSED else ""
        terminal.show([f"{terminal.Palette().status(status)} {one_line(test.name)}{said}"])
        if status in FAILURES and outcome.log:
            log = read_excerpt(self._folder / outcome.log, LOG_BYTES)
            terminal.show(terminal.quoted(shorten(log, LOG_LINES)))
        return status not in FAILURES

    def in_foreground(self, tests: list[Test]) -> int:
        """Runs one entry, or cases of one process, and returns the exit code as a shell would."""
        first, devices = tests[0], self._devices(tests[0])
        command = with_variables_enforced(first.recipe.command, devices)
        tests = [replace(first, recipe=replace(first.recipe, command=command)), *tests[1:]]
        env = child_environment(command.env + devices)
        # Ctrl-C is for the debugger. A handler, unlike SIG_IGN, is not inherited.
        for number in signal.SIGINT, signal.SIGQUIT:
            signal.signal(number, lambda *_: None)
        try:
            process = subprocess.Popen(command_line(tests), cwd=command.cwd, env=env)
        except OSError as error:
            raise ProctorError(f"cannot start {error.filename}: {error.strerror}") from None
        try:
            while process.poll() is None:
                # A fixture's daemon would block if nobody read its output.
                self._executor.loop.turn(1.0)
        finally:
            guard.on_stop(guard.interrupt)
            process.terminate()
        return process.returncode if process.returncode >= 0 else 128 - process.returncode

    def _devices(self, test: Test) -> Environment:
        grant = self._capacity.acquire(replace(test.recipe.needs, pinned=False), set())
        assert grant
        self._capacity.release(grant)
        claim, gpus = grant.claims[0], self._inputs.gpus
        return claim.env + (gpus.environment(claim.gpus) if gpus else ())
