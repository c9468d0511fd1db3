"""Runs each trial in a process and a state folder of its own, so that none helps the next."""

import os
import resource
import shutil
import signal
import sys
import time
from collections.abc import Callable
from itertools import count
from math import inf
from pathlib import Path

from msgspec import msgpack
from msgspec.structs import replace

from proctor.execution import guard
from proctor.model.errors import ExitCode, Interrupted, NothingSelected, ProctorError
from proctor.model.results import make_report
from proctor.running.session import Session
from proctor.running.stopping import OutOfTime, watch_the_start
from proctor.settings.parts import Reporting, Settings
from proctor.sources.discovery import load_targets
from proctor.state import folders
from proctor.state.journal import Journal
from proctor.tuning.recording import Recording
from proctor.tuning.records import Request, Trial


class Trials:
    def __init__(
        self, settings_for: Callable[[Request], Settings], scratch: Path, *, is_shown: bool
    ) -> None:
        """With `is_shown`, each run prints its progress and its summary."""
        self._is_shown = is_shown
        self._settings_for = settings_for
        self._scratch = scratch
        self._numbers = count(1)
        self._first_folder: Path | None = None

    def run(self, request: Request) -> Trial:
        """Returns what the run showed. Raises `Interrupted` if a signal has come."""
        place = self._scratch / str(next(self._numbers))
        place.mkdir()
        self._first_folder = self._first_folder or place / "run"
        if request.after:
            shutil.copytree(request.after.state_dir, place / "state", symlinks=True)
        cpu_before = _cpu_seconds()
        code = _in_child(lambda: self._run_here(request, place))
        if guard.stop_requests:
            raise Interrupted(guard.stop_requests[0])
        try:
            trial = msgpack.decode((place / "trial").read_bytes(), type=Trial)
        except FileNotFoundError:
            said = (place / "console").read_text(errors="replace").strip()[-2000:]
            raise ProctorError(f"a trial ended with exit code {code}\n{said}".strip()) from None
        if place / "run" != self._first_folder:
            shutil.rmtree(place / "run", ignore_errors=True)  # Logs can fill a disk.
        return replace(
            trial, cpu_seconds=_cpu_seconds() - cpu_before, state_dir=str(place / "state")
        )

    def _run_here(self, request: Request, place: Path) -> int:
        console = os.open(place / "console", os.O_WRONLY | os.O_CREAT)
        if not self._is_shown:
            os.dup2(console, sys.stdout.fileno())
            os.dup2(console, sys.stderr.fileno())
        os.close(console)
        os.environ.pop("GITHUB_STEP_SUMMARY", None)
        settings = _for_trial(self._settings_for(request), request, place)
        began = time.monotonic()
        try:
            trial = _run(settings, place / "run")
        except OutOfTime:
            trial = Trial()
        except ProctorError as error:
            trial = Trial(error=str(error), selects_nothing=isinstance(error, NothingSelected))
        trial.seconds = time.monotonic() - began
        (place / "trial").write_bytes(msgpack.encode(trial))
        return ExitCode.OK


def _run(settings: Settings, folder: Path) -> Trial:
    watch_the_start(settings.execution)
    targets = load_targets(settings)
    folders.make(folder)
    Path(settings.reporting.state_dir).mkdir(exist_ok=True)
    recording = Recording()
    session = Session(targets, settings, Journal(folder, append=False), None, recording.note)
    code = session.run(lambda: None)
    signal.setitimer(signal.ITIMER_REAL, 0)
    state = session.state
    assert state
    is_broken = code == ExitCode.ERROR or (state.run.complete and state.run.errors)
    return Trial(
        is_complete=state.run.complete and not is_broken,
        entries=recording.entries(state),
        report=make_report(state.run, state.in_plan_order(), state.processes),
        error="\n".join(state.run.errors) if is_broken else None,
    )


def _for_trial(settings: Settings, request: Request, place: Path) -> Settings:
    """Returns the settings without what would end a run early, report it or build again."""
    execution = replace(
        settings.execution,
        isolate=settings.execution.isolate or request.isolates,
        deadline=None if request.limit == inf else time.time() + request.limit,
        run_timeout=None,
        stop_time=None,
        fail_fast=False,
        max_failures=0,
        min_passed=0,
        fail_on_skip=[],
        stop_on_rerun_failure=False,
        coverage_report=False,
        no_stacks=True,
    )
    selection = replace(
        settings.selection,
        only=list(request.only) or settings.selection.only,
        changed=False,
        last_failed=False,
        rerun_failed=False,
    )
    resources = settings.resources
    return replace(
        settings,
        execution=execution,
        selection=selection,
        resources=replace(resources, jobs=1) if request.has_one_job else resources,
        reporting=Reporting(quiet=not settings.reporting.verbose, state_dir=str(place / "state")),
        building=replace(settings.building, no_build=True),
    )


def _in_child(work: Callable[[], int]) -> int:
    """Runs `work` under a guard of its own, so that a server that a test leaves ends with it."""
    sys.stdout.flush()
    on_parent_death = signal.getsignal(guard.PARENT_DIED)
    try:
        return guard.guarded(work)
    finally:
        signal.signal(guard.PARENT_DIED, on_parent_death)
        guard.on_stop(guard.interrupt)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
