"""Noticing a launcher of ranks in a command that we cannot see through."""

import os
import re
from contextlib import suppress
from functools import lru_cache

from proctor.launchers.base import locate
from proctor.launchers.known import LAUNCHERS, syntax_of
from proctor.model.command import Command, Wrapper, WrapperKind
from proctor.support import elf

_NAMES = "|".join(name for name, syntax in LAUNCHERS.items() if syntax.kind is None)
MENTION = rf"(?i)(?<![a-z])(?:{_NAMES})(?![a-z])"
"""Also matches $MPIEXEC, and a vendor's name such as mpiexec_mpt."""
COMMENT = r"(?m)(?:^|\s)#.*"
SHELLS = ("sh", "bash", "dash", "zsh")
SCRIPT_CHARACTERS = 1 << 18


def unseen_launcher(command: Command) -> str:
    """Returns the name of the program or script that may start the test program on other hosts.

    It is "" unless a launcher is named before the test program, or in the text of a script there.
    """
    fronts = [
        one.argv
        for one in command.launchers
        if isinstance(one, Wrapper) and one.kind is WrapperKind.OPAQUE
    ]
    words = fronts[0] if fronts else command.argv
    for word in words:
        name = os.path.basename(word)
        path = locate(word, command.cwd, dict(command.env).get("PATH"))
        if re.match(MENTION, name) or _calls_launcher(
            path or os.path.join(command.cwd or "", word)
        ):
            return name
    return ""


def launcher_within(command: Command) -> str:
    """Returns the name of what starts ranks in a command that shows no test program, or "".

    That is a launcher among its words, a shell whose `-c` names one, or a script that does.
    """
    argv, cwd, search_path = command.argv, command.cwd, dict(command.env).get("PATH")
    for place, word in enumerate(argv):
        syntax = syntax_of(argv[place : place + 2])
        if syntax and syntax.kind is None and (place == 0 or locate(word, cwd, search_path)):
            return os.path.basename(word)
    if not argv:
        return ""
    name = os.path.basename(argv[0])
    if name not in SHELLS:
        path = locate(argv[0], cwd, search_path)
        return name if path and _calls_launcher(path) else ""
    if "-c" in argv[:-1]:
        return name if re.search(MENTION, argv[argv.index("-c") + 1]) else ""
    return unseen_launcher(command)


@lru_cache(maxsize=1024)
def _calls_launcher(path: str) -> bool:
    if not (elf.is_script(path) or (path.endswith(".sh") and os.path.isfile(path))):
        return False
    with suppress(OSError), open(path, errors="replace") as script:
        return bool(re.search(MENTION, re.sub(COMMENT, "", script.read(SCRIPT_CHARACTERS))))
    return False
