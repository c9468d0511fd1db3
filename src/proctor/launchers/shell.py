"""A line for the user's shell, which runs tests without proctor."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from proctor.launchers.commands import command_line
from proctor.model.results import NO_DETAILS, Result
from proctor.model.test import Test

CTESTS_OWN = ("CTEST_INTERACTIVE_DEBUG_MODE", "1")
"""Every entry has it, and next to none reads it."""


def with_causes(test: Test, result: Result) -> list[Test]:
    """The test, and the earlier cases that it is proved to fail after."""
    earlier = (result.details or NO_DETAILS).fails_after
    return [test, *(replace(test, case=case) for case in reversed(earlier))]


def shell_line(tests: Sequence[Test], listed: Sequence[str] = ()) -> str:
    command = tests[0].recipe.command
    changes = [change for change in dict(command.env).items() if change != CTESTS_OWN]
    words = [word for name, value in changes if value is None for word in ("-u", name)]
    words += [f"{name}={value}" for name, value in changes if value is not None]
    argv = command_line(tests, listed)
    # `env` would take a program with = in its path for one more variable.
    words += ["nice", "-n0"] if words and "=" in argv[0] else []
    line = shlex.join(["env", *words, *argv] if words else argv)
    return f"(cd {shlex.quote(command.cwd)} && {line})" if command.cwd else line
