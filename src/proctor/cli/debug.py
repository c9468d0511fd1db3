"""`proctor debug`: one test under a debugger, with its folder, variables and fixtures."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from msgspec.structs import replace

from proctor.cli import loading
from proctor.cli.layers import settings_of
from proctor.cli.parser import parse
from proctor.frameworks.registry import framework
from proctor.launchers.added import inside, words_of
from proctor.launchers.mpi.debugging import on_rank
from proctor.model.command import Wrapper, WrapperKind
from proctor.model.errors import NothingSelected, ProctorError
from proctor.model.test import DISABLED, Runnable, Test
from proctor.planning.order import serial_order
from proctor.planning.selection import supporting
from proctor.programs.commands import shell_line
from proctor.reports import terminal
from proctor.running.debugging import DebugRunner
from proctor.running.plan_inputs import PlanInputs
from proctor.settings.flags import flags_of
from proctor.settings.parts import Selection, Settings
from proctor.sources.discovery import is_therock_job
from proctor.sources.target import Target
from proctor.state import folders, journal
from proctor.state.run_state import RunState
from proctor.support import messages, scratch
from proctor.support.escaping import pasteable

DEBUGGERS = ("gdb", "rocgdb", "lldb")


def execute(settings: Settings) -> int:
    if settings.query.all_ranks and settings.query.rank is not None:
        raise ProctorError("--rank cannot go with --all-ranks; leave one out")
    if not (settings.sources.targets or is_therock_job([])):
        settings = _as_in_the_last_run(settings)
    debugger = _debugger(settings.query.debugger)
    targets = loading.load(settings, messages.console_stream())
    with scratch.folder() as name:
        folder = Path(name)
        (folder / "logs").mkdir()
        try:
            return _debug(settings, targets, debugger, folder)
        finally:
            for target in targets:
                for failure in target.tear_down(folder):
                    messages.warn(failure.message)


def _last_run(settings: Settings) -> RunState | None:
    try:
        return journal.read(folders.last_run(Path(settings.reporting.state_dir)))
    except ProctorError:
        return None


def _as_in_the_last_run(settings: Settings) -> Settings:
    """Adds the last run's targets and those of its flags that `debug` has, if it ran this test."""
    if (last := _last_run(settings)) is None:
        return settings
    names = (name for test in last.planned.values() for name in (test.id, test.name))
    if last.run.cwd != os.getcwd() or settings.query.name not in names:
        return settings
    earlier = parse(["run", *last.run.pinned, *last.run.command[2:]])
    fields = {field for flag in flags_of("debug") for field in flag.fields}
    fields -= {"verbose", "quiet", "state_dir"}
    recalled = {field: value for field, value in earlier.items() if field in fields}
    given = parse(settings.argv)
    given["arguments"] = given["arguments"] or earlier["arguments"]
    return settings_of("debug", recalled | given)


def _debug(
    settings: Settings, targets: list[Target], debugger: tuple[str, ...], folder: Path
) -> int:
    """Runs the test under the debugger, between its set-up and clean-up tests."""
    name = settings.query.name
    # The name alone selects, whatever a preset, a settings file or a variable says.
    asked = Selection(only=_possible_ids(name, targets))
    inputs = PlanInputs(targets, replace(settings, selection=asked))
    planned: list[Test] = []
    with suppress(NothingSelected):
        planned = inputs.plan(lambda target, tests: target.prepare(tests, folder)).tests
    test = _the_one(name, planned, settings, targets)
    entries = [entry for target in targets for entry in target.entries]
    needed = supporting([test], entries, asked, with_dependencies=True)
    order = serial_order([one for one in planned if one is test or one.entry in needed])
    place = order.index(test)
    clean_ups = [one for one in order[place + 1 :] if one.links.cleans_up]
    runner = DebugRunner(inputs, targets, folder)
    try:
        for earlier in order[:place]:
            if not runner.run_fixture(earlier) and (earlier.links.sets_up or earlier.is_preflight):
                raise ProctorError(f"{test.name} cannot run, since {earlier.name} did not pass")
        test = runner.runnable(replace(test, obstacle=None) if test.obstacle is DISABLED else test)
        test = _under(debugger, test, _rank_to_debug(test, settings), folder)
        cases = [test, *(replace(test, case=case) for case in reversed(test.policy.after))]
        terminal.show([pasteable(shell_line(cases))])
        return runner.in_foreground(cases)
    finally:
        for later in clean_ups:
            runner.run_fixture(later)


def _debugger(given: str | None) -> tuple[str, ...]:
    """Returns the words that go before a program to run it under the debugger."""
    text = given or next(filter(shutil.which, DEBUGGERS), None)
    if text is None:
        raise ProctorError("no debugger is on PATH; install gdb, or name one with --debugger")
    words = words_of("--debugger", text)
    name = os.path.basename(words[0])
    if "gdb" in name and name != "gdbserver":
        divider = "--args"
    elif "lldb" in name:
        divider = "--"
    else:
        return words
    return words if divider in words else (*words, divider)


def _possible_ids(name: str, targets: list[Target]) -> list[str]:
    """Returns the ids that a name may stand for: of entries if any has it, else of their cases."""
    entries = [entry for target in targets for entry in target.entries]
    named = [entry.id for entry in entries if name in (entry.id, entry.name, entry.case)]
    wholes = [entry.id for entry in entries if entry.is_whole_program]
    is_id = any(name.startswith(f"{entry}::") for entry in wholes)
    return named or [name, *(f"{entry}::{name}" for entry in wholes if not is_id)]


def _the_one(name: str, planned: list[Test], settings: Settings, targets: list[Target]) -> Test:
    """Returns the planned test that has this id, else name, else case. It must be the only one."""
    found = [test for test in planned if test.id == name]
    found = found or [test for test in planned if test.name == name]
    found = found or [test for test in planned if test.case == name]
    if len(found) > 1:
        ids = ", ".join(test.id for test in found[:20])
        raise ProctorError(f"several tests are called {name}; give one of: {ids}")
    if found:
        return found[0]
    entries = [entry for target in targets for entry in target.entries]
    everything: Sequence[Runnable] = entries
    if any(entry.is_bare_program for entry in entries):
        whole = replace(settings, selection=Selection())
        everything = PlanInputs(targets, whole, is_preview=True).plan().tests
    near = get_close_matches(name, [test.name for test in everything[:20_000]], n=1)
    remedy = f"did you mean {near[0]}?" if near else "see `proctor list`"
    raise NothingSelected(f"no test is called {name}; {remedy}")


def _rank_to_debug(test: Test, settings: Settings) -> int | None:
    """Returns the one rank that gets the debugger, or None if every process does."""
    asked, mpi = settings.query, test.recipe.command.mpi
    if asked.rank is not None and not mpi:
        raise ProctorError(f"--rank: {test.name} has no ranks that proctor can tell apart")
    if asked.all_ranks or asked.rank is not None or not mpi:
        return asked.rank
    last = _last_run(settings)
    result = last and (last.results.get(test.id) or last.results.get(test.entry))
    failed = result.details.rank if result and result.details else None
    if not failed or 0 < mpi.ranks <= failed:
        return 0
    terminal.show([f"Rank {failed} failed in the last run, so it gets the debugger; see --rank"])
    return failed


def _under(debugger: tuple[str, ...], test: Test, rank: int | None, folder: Path) -> Test:
    """Returns the test with the debugger in its command, set to stop at a failed assertion."""
    recipe, command = test.recipe, test.recipe.command
    # A launcher such as `timeout` would end the session.
    launchers = tuple(
        one
        for one in command.launchers
        if not (isinstance(one, Wrapper) and (one.is_added or one.kind is WrapperKind.SINGLE))
    )
    if recipe.cases and not recipe.is_opaque:
        command = framework(recipe.cases.framework).breaking_at_failure(command)
    command = replace(command, launchers=launchers)
    if rank is None:
        command = inside(command, Wrapper(debugger))
    else:
        command = on_rank(command, debugger, rank, folder)
    return replace(test, recipe=replace(recipe, command=command))
