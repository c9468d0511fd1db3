"""Runs a command under supervision, and turns its errors into messages."""

import io
import os
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from proctor.execution import caller
from proctor.execution.guard import guarded
from proctor.model.errors import ExitCode, Interrupted, ProctorError
from proctor.support import messages

# These commands start no process, so there is nothing to clean up after them.
READ_ONLY_COMMANDS = ("report", "merge", "history", "completion")


def dispatch(command: str, given: Mapping[str, Any]) -> int:
    """Calls `execute(settings)` in the command's module, and returns the exit code."""
    caller.restore_variables()
    caller.reset_signals()
    for name in "stdin", "stdout", "stderr":
        if getattr(sys, name) is None:
            # It takes the closed descriptor's number, which a test's pipe must not get.
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if command in READ_ONLY_COMMANDS:
        return _execute(command, given)
    return guarded(lambda: _execute(command, given))


def _execute(command: str, given: Mapping[str, Any]) -> int:
    # After the guard's forks, since each process that holds them pays for the modules' memory.
    from proctor.cli.layers import settings_of

    try:
        module = import_module(f"proctor.cli.{command}")
        # No mistake in the settings may leave an earlier run's green report in place.
        on_error = getattr(module, "remove_old_reports", None)
        settings = settings_of(command, given, on_error)
        reporting = settings.reporting
        if {"-", "/dev/stdout"} & {reporting.json, reporting.junit, reporting.html}:
            messages.reserve_stdout()
        return int(module.execute(settings))
    except ProctorError as error:
        messages.error(str(error))
        return error.exit_code
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        messages.error(f"{place}{error.strerror or error}")
        return ExitCode.ERROR
    except MemoryError:
        messages.error("out of memory; raise the limit (ulimit -v), or use a smaller input")
        return ExitCode.ERROR
    except UnicodeEncodeError as error:
        messages.error(f"cannot pass on {error.object!r} in this locale; set LC_ALL=C.UTF-8")
        return ExitCode.ERROR
    except Interrupted as interruption:
        return interruption.exit_code
    except KeyboardInterrupt:
        return 130
