"""`proctor completion`: a script that completes commands and flags in a shell."""

import argparse
import sys

import shtab

from proctor.cli import parser
from proctor.model.errors import ExitCode
from proctor.settings.parts import Layer
from proctor.support import messages

PATHS = {"FILE": shtab.FILE, "TARGET": shtab.FILE, "RESULT.json": shtab.FILE,
         "DIR": shtab.DIRECTORY, "RUN": shtab.FILE}  # fmt: skip


def execute(flags: Layer) -> int:
    whole = argparse.ArgumentParser(prog="proctor")
    whole.add_argument("--version", action="version", version="")
    commands = whole.add_subparsers(dest="command")
    for name, summary in parser.COMMANDS.items():
        own = parser.command_parser(name)
        for action in own._actions:
            if action.metavar in PATHS:
                vars(action)["complete"] = PATHS[str(action.metavar)]
        commands.add_parser(name, help=summary, parents=[own], add_help=False)
    messages.write(sys.stdout, shtab.complete(whole, flags["shell"]))
    return ExitCode.OK
