"""Launchers that a run adds to a test's command: a wrapper, a memory checker or a debugger."""

import os
import re
import shlex
import shutil

from msgspec.structs import replace

from proctor.frameworks.registry import framework_of
from proctor.launchers.base import is_system_tool, locate
from proctor.launchers.known import syntax_of
from proctor.model.command import Command, Wrapper, WrapperKind
from proctor.model.errors import ProctorError
from proctor.model.recipe import Recipe
from proctor.support import elf


def words_of(flag: str, text: str) -> tuple[str, ...]:
    """Returns a flag's command, split as by a shell.

    The program's path is made absolute, since tests have their own folders.
    """
    try:
        program, *arguments = shlex.split(text) or [""]
    except ValueError as error:
        raise ProctorError(f"{flag} {text!r}: {str(error).lower()}") from None
    if (found := shutil.which(program)) is None:
        raise ProctorError(
            f"{flag} {text!r}: there is no program {program!r} that can be run; install it, or "
            "give its path"
        )
    return (os.path.abspath(found), *arguments)


def wrapper_of(words: tuple[str, ...]) -> Wrapper:
    """Returns the wrapper with these words. An unknown one is taken to treat all cases alike."""
    kind = WrapperKind.SHARED
    for syntax in filter(None, (syntax_of(words[place:]) for place in range(len(words)))):
        if syntax.kind is None:
            raise ProctorError(
                f"--wrapper {shlex.join(words)} would start ranks, and a wrapper goes inside each "
                "rank; put MPI's launcher into the test's command, or use a suite config"
            )
        if syntax.kind is WrapperKind.SINGLE or any(re.match(syntax.single, w) for w in words):
            kind = WrapperKind.SINGLE
    return Wrapper(words, kind, is_added=True)


def inside(command: Command, wrapper: Wrapper) -> Command:
    """Returns the command with the wrapper as its innermost launcher.

    It never goes between a script and the program that the script takes as an argument.
    """
    launchers = command.launchers
    is_script = [isinstance(one, Wrapper) and one.kind is WrapperKind.OPAQUE for one in launchers]
    place = is_script.index(True) if any(is_script) else len(launchers)
    return replace(command, launchers=(*launchers[:place], wrapper, *launchers[place:]))


def is_own_program(recipe: Recipe) -> bool:
    """Returns whether the test directly runs the project's compiled code, not a script or tool."""
    command = recipe.command
    if not command.argv or command.has_wrapper(WrapperKind.OPAQUE):
        return False
    path = locate(command.argv[0], command.cwd, dict(command.env).get("PATH")) or ""
    is_test_program = bool(recipe.program) and framework_of(recipe).is_native
    return elf.is_elf(path) and (is_test_program or not is_system_tool(path))
