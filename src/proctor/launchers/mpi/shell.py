"""Ranks of plain programs on this host, which need no Python: a shell records each one's exit.

The rest of a keeper's work is done here, in proctor, which adopts what such a rank leaves behind.
The script, `rank.sh`, starts a supervisor after all if it finds that it is no descendant of ours.
"""

import os
import re
import resource
import shlex
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from proctor.frameworks.environment import child_environment
from proctor.launchers.base import locate, wrapped
from proctor.launchers.known import MPIEXEC
from proctor.launchers.mpi.launch import syntax_of_launcher
from proctor.launchers.mpi.libraries import LibraryCheck
from proctor.launchers.mpi.supervisor import GRACE_SECONDS
from proctor.launchers.variables import seen_by_program
from proctor.model.command import Command, Dialect, Mpi
from proctor.model.recipe import Rules
from proctor.support import elf, processes

SHELL = "/bin/sh"
SCRIPT = "rank.sh"
FELT_BY_SHELLS = {"IFS", "LD_PRELOAD", "OPTIND", "PPID", "RANDOM", "SHELLOPTS"}
"""Variables that would change the shell, or that it would change."""
LOWEST_CODE_OF_SHELLS = 126
"""From this exit code on, a shell tells of a program that could not start, or of a signal."""
RLIMIT_LOCKS = 10
FIRST_MARK = 1_000_000_000
"""A rank's processes are known by their RLIMIT_LOCKS, which is this plus the id of their shell.

Linux ignores that limit, and a daemon keeps it when it drops its session, files and variables.
"""


def can_be_judged_by(rules: Rules) -> bool:
    """Returns whether these rules cannot mistake a shell's own exit code or words for a rank's."""
    skips_on_shells_code = (rules.skip_code or 0) >= LOWEST_CODE_OF_SHELLS
    return not (rules.overrule_cases or rules.skip_patterns or skips_on_shells_code)


def can_start(command: Command, mpi: Mpi) -> bool:
    """Returns whether the ranks may be our descendants, and a shell would start them unchanged."""
    if mpi.hosts or syntax_of_launcher(mpi) is not MPIEXEC:
        return False
    declared = seen_by_program(command)
    env = child_environment(declared)
    # A shell may drop a variable that it cannot name, such as an exported function of bash.
    has_plain_names = all(name.isascii() and name.isidentifier() for name in env)
    inner = command.launchers[command.launchers.index(mpi) + 1 :]
    program = locate(wrapped(inner, command.argv)[0], command.cwd, env.get("PATH"))
    return (
        has_plain_names
        and FELT_BY_SHELLS.isdisjoint(env)
        and "PWD" not in dict(declared)
        and elf.is_elf_or_script(program or "")
        and re.fullmatch(r"[\w.-]+", os.uname().nodename, re.ASCII) is not None
    )


def write_script(
    mpi: Mpi, folder: Path, argv: Sequence[str], supervisor: Sequence[str]
) -> list[str]:
    """Writes the script that runs `argv` as a rank, and returns what the launcher is to start."""
    number = ""  # It becomes ${A:-${B:-}}: the first of the variables that is set.
    for variable in reversed(syntax_of_launcher(mpi).rank_variables.split()):
        number = f"${{{variable}:-{number}}}"
    lines = [
        f"set -- {shlex.join(argv)}",
        f"supervise() {{ exec {shlex.join(supervisor)}; }}",
        f"proctor_folder={shlex.quote(str(folder))} proctor_rank={number}",
        f"proctor_host={os.uname().nodename} proctor_pid={os.getpid()} proctor_marks={FIRST_MARK}",
    ]
    if mpi.dialect is not Dialect.AS_WRITTEN:
        _, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
        lines.append(f"ulimit -S -l {'unlimited' if hard < 0 else hard // 1024} 2>/dev/null")
    (folder / SCRIPT).write_bytes(os.fsencode("\n".join([*lines, _script()])))
    return [SHELL, str(folder / SCRIPT)]


class ShellRank:
    """Checks the library of one rank under a shell, and ends what it leaves behind."""

    def __init__(self, shell: int) -> None:
        self.has_ended = False
        self.error = ""
        self.leaked: list[str] = []
        """Command lines of the processes that outlived the shell."""
        self._shell = shell
        self._library: LibraryCheck | None = None
        self._kill_at: float | None = None
        self._warned: set[int] = set()

    def follow(self, must_stop: bool) -> None:
        """Checks the rank while it may run, and then takes the next step in ending it."""
        if self.has_ended:
            return
        is_running = self._is_marked(self._shell) and processes.is_running(self._shell)
        if is_running and not (must_stop or self.error):
            self._check_library()
        else:
            self._end_processes(is_running)

    def program(self) -> int | None:
        """Returns the id of the process that the shell has started, if that is running."""
        if not self._is_marked(self._shell):
            return None
        below = processes.with_descendants(processes.children(self._shell))
        return next((pid for pid in below if not processes.is_mere_fork(pid)), None)

    def start_helper(self, argv: list[str]) -> None:
        """Starts a process that ends with this rank, and that Ctrl-C does not reach."""
        _, hard = resource.getrlimit(RLIMIT_LOCKS)
        with suppress(OSError):
            helper = os.posix_spawn(argv[0], argv, os.environ, setpgroup=0)
            resource.prlimit(helper, RLIMIT_LOCKS, (FIRST_MARK + self._shell, hard))

    def _end_processes(self, is_running: bool) -> None:
        """Sends SIGTERM to the rank's processes, or SIGKILL once their grace is over."""
        orphans = {pid for pid in processes.own_children() if self._is_marked(pid)}
        members = processes.with_descendants(orphans | {self._shell} if is_running else orphans)
        if self._kill_at is None:
            self._kill_at = time.monotonic() + GRACE_SECONDS
            if not is_running:
                running = filter(processes.is_running, members)
                self.leaked = [processes.command_line(pid) for pid in running]
        if time.monotonic() >= self._kill_at:
            processes.send(members, signal.SIGKILL)
        else:
            processes.send((pid for pid in members if pid not in self._warned), signal.SIGTERM)
            self._warned.update(members)
        self.has_ended = not members

    def _check_library(self) -> None:
        if self._library is None and (program := self.program()):
            self._library = LibraryCheck(program, processes.variables(self._shell))
        try:
            if self._library:
                self._library.look()
        except OSError as error:
            self.error = str(error)

    def _is_marked(self, pid: int) -> bool:
        try:
            return resource.prlimit(pid, RLIMIT_LOCKS)[0] == FIRST_MARK + self._shell
        except OSError:
            return False


@cache
def _script() -> str:
    return Path(__file__).with_name(SCRIPT).read_text()
