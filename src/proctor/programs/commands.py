"""Seeing the test program in a command, and writing the command that runs some of its cases."""

import os
import shlex
from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from proctor.frameworks.base import Parsed, Words
from proctor.frameworks.registry import framework, framework_of, recognise
from proctor.launchers.base import locate, unwrap, wrapped
from proctor.launchers.unseen import launcher_within, unseen_launcher
from proctor.model.command import Command, Wrapper, WrapperKind
from proctor.model.recipe import FrameworkUse, Recipe, Watch
from proctor.model.results import Result, details_of
from proctor.model.test import Test, WrittenSelection

CTESTS_OWN = ("CTEST_INTERACTIVE_DEBUG_MODE", "1")
"""Every entry has it, and next to none reads it."""


def identify(
    recipe: Recipe, declared: str | None = None, *, is_whole: bool = False
) -> tuple[Recipe, str | None]:
    """Returns the recipe with its launchers and framework told apart, and its one case.

    The case is None if the command selects several, or `is_whole`. `declared` is the framework that
    the test's source says it runs, even if it is a script.
    """
    command = unwrap(recipe.command)
    found = _program(command)
    if found is None:
        parsed = framework(declared).parse(command) if declared else None
        if not (declared and parsed):
            return replace(recipe, command=_noting_launcher(command)), None
        name, program = declared, None
    else:
        command, name, program = found
        if (parsed := framework(name).parse(command)) is None:
            return replace(recipe, command=unwrap(recipe.command)), None
    is_opaque = program is None or command.has_wrapper(WrapperKind.OPAQUE)
    case, must_run_cases = None if is_whole else parsed.case, bool(declared) or is_whole
    watch = _watch(recipe, command, name, parsed, is_opaque)
    cases = FrameworkUse(name, program, () if case else parsed.selection, watch, must_run_cases)
    if not is_opaque:
        command = Command(
            parsed.argv, command.cwd, command.env, command.inherits_stdin, command.launchers
        )
    elif framework(name).is_native and not command.mpi:
        command = replace(command, unseen_launcher=unseen_launcher(command))
    return replace(recipe, command=command, cases=cases), case


def selection_of(tests: Sequence[Test], listed: Sequence[str] = ()) -> tuple[Words, int]:
    """Returns arguments that select the first of these tests, and how many they select."""
    first, cases = tests[0], tests[0].recipe.cases
    if cases is None or first.recipe.is_opaque:
        return (), 1
    if first.case is None:
        return cases.selection, 1
    used = framework(cases.framework)
    selection = used.select([test.case or "" for test in tests], listed)
    selection = used.tightened(selection, first.recipe.command, first.is_split)
    return selection.arguments, selection.taken


def argv_of(tests: Sequence[Test], listed: Sequence[str] = ()) -> tuple[Words, int]:
    """Returns the program and arguments that run the first so many of these tests."""
    first = tests[0]
    if len(tests) == 1 and first.written_selection is not None:
        argv = list(first.recipe.command.argv)
        for place, word in first.written_selection:
            argv.insert(place, word)
        return tuple(argv), 1
    selection, taken = selection_of(tests, listed)
    if not selection:
        return first.recipe.command.argv, taken
    return framework_of(first.recipe).with_selection(first.recipe.command.argv, selection), taken


def declared_argv(recipe: Recipe) -> Words:
    """Returns the program and arguments that run all the cases of the recipe's selection."""
    assert recipe.cases
    return framework_of(recipe).with_selection(recipe.command.argv, recipe.cases.selection)


def written_selection(written: Words, command: Command) -> WrittenSelection | None:
    """Returns the words that `identify` took out of an entry's command, unless it respelt any."""
    kept = deque(command.argv)
    taken = []
    for place, word in enumerate(written[len(wrapped(command.launchers, ())) :]):
        if kept and kept[0] == word:
            kept.popleft()
        else:
            taken.append((place, word))
    return None if kept else tuple(taken)


def command_line(tests: Sequence[Test], listed: Sequence[str] = ()) -> list[str]:
    """Returns the command that runs these tests without proctor."""
    command = tests[0].recipe.command
    return wrapped(command.launchers, argv_of(tests, listed)[0], command.env if command.mpi else ())


def with_causes(test: Test, result: Result) -> list[Test]:
    """Returns the test, and the earlier cases that it is proved to fail after."""
    earlier = details_of(result).fails_after
    return [test, *(replace(test, case=case) for case in reversed(earlier))]


def shell_line(tests: Sequence[Test], listed: Sequence[str] = ()) -> str:
    """Returns a line for the user's shell, which runs the tests without proctor."""
    command = tests[0].recipe.command
    changes = [change for change in dict(command.env).items() if change != CTESTS_OWN]
    words = [word for name, value in changes if value is None for word in ("-u", name)]
    words += [f"{name}={value}" for name, value in changes if value is not None]
    argv = command_line(tests, listed)
    # `env` would take a program with = in its path for one more variable.
    if words and "=" in argv[0]:
        words += ["nice", "-n0"]
    line = shlex.join(["env", *words, *argv] if words else argv)
    return f"(cd {shlex.quote(command.cwd)} && {line})" if command.cwd else line


def _noting_launcher(command: Command) -> Command:
    """Returns the command, with a note if it holds a launcher that could not be taken off."""
    if not command.mpi and (name := launcher_within(command)):
        return replace(command, unseen_launcher=name)
    return command


def _program(command: Command) -> tuple[Command, str, str] | None:
    """Returns the command, framework and path of the test program in a command, if it has one.

    Behind an unknown program, a test program counts only if its cases are selected.
    """
    argv, cwd = command.argv, command.cwd
    if not argv:
        return None
    program = os.path.join(cwd or "", argv[0])
    if command.launchers and "/" not in argv[0]:
        program = locate(argv[0], cwd, dict(command.env).get("PATH")) or program
    if name := recognise(program):
        return command, name, program
    for place in range(1, len(argv) - 1):
        program = os.path.join(cwd or "", argv[place])
        if (name := recognise(program)) and not framework(name).adds_arguments:
            launchers = (*command.launchers, Wrapper(argv[:place], WrapperKind.OPAQUE))
            inner = replace(command, argv=argv[place:], launchers=launchers)
            parsed = framework(name).parse(replace(inner, env=()))
            return (inner, name, program) if parsed and parsed.selection else None
    return None


def _watch(recipe: Recipe, command: Command, name: str, parsed: Parsed, is_opaque: bool) -> Watch:
    """Returns the best way to watch the command if it were to share a process."""
    used = framework(name)
    # A script may start any number of programs, whose events cannot be told apart.
    is_script = is_opaque and used.is_native and not command.mpi
    if is_script or used.events_may_change_verdict(recipe):
        return min(parsed.watch, Watch.REPORTS)
    return parsed.watch
