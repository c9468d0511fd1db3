"""`proctor completion`: a script that completes commands and flags in a shell."""

import argparse
import sys

import shtab

from proctor.cli.commands import COMMANDS
from proctor.cli.parser import add_flags
from proctor.model.errors import ExitCode
from proctor.settings.flags import flags_of
from proctor.settings.parts import Settings
from proctor.support import messages

COMPLETERS = {"file": shtab.FILE, "folder": shtab.DIRECTORY}


def execute(settings: Settings) -> int:
    whole = argparse.ArgumentParser(prog="proctor")
    whole.add_argument("--version", action="version", version="")
    commands = whole.add_subparsers(dest="command")
    for name, summary in COMMANDS.items():
        for flag, action in add_flags(commands.add_parser(name, help=summary), flags_of(name)):
            if flag.value.path:
                action.complete = COMPLETERS[flag.value.path]  # type: ignore[attr-defined]
    messages.write(sys.stdout, shtab.complete(whole, settings.query.shell))
    return ExitCode.OK
