"""Starting one process: no shell, a process group apart from ours, both outputs into one pipe."""

import errno
import os
import shutil
import signal
from collections.abc import Mapping, Sequence

from proctor.model.test import Command

# Python ignores these, and an ignored signal would stay so in the child.
RESTORED_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ)


class Refusal(Exception):
    """The process cannot be started."""


class Spawner:
    def __init__(self, share_stdin: bool) -> None:
        self._home = os.open(".", os.O_PATH)
        self._null = os.open(os.devnull, os.O_RDONLY)
        self._share_stdin = share_stdin

    def start(
        self,
        command: Command,
        argv: Sequence[str],
        env: Mapping[bytes, bytes],
        output: int,
        cpus: Sequence[int] = (),
        group: int = 0,
    ) -> int:
        actions = [(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, output, 2)]
        if not (command.inherits_stdin and self._share_stdin):
            actions.append((os.POSIX_SPAWN_DUP2, self._null, 0))
        # posix_spawn is the fastest way, and the child takes its folder and CPUs from us.
        own_cpus = os.sched_getaffinity(0) if cpus else ()
        try:
            if command.cwd:
                _enter(command.cwd)
            if cpus:
                os.sched_setaffinity(0, cpus)
            return _spawn(argv, env, actions, group)
        except (OSError, ValueError) as error:
            raise Refusal(_explain(argv[0], error)) from None
        finally:
            os.fchdir(self._home)
            if cpus:
                os.sched_setaffinity(0, own_cpus)


def _enter(folder: str) -> None:
    try:
        os.chdir(folder)
    except OSError as error:
        raise Refusal(f"cannot enter the working directory {folder}: {error.strerror}") from None


def _spawn(
    argv: Sequence[str], env: Mapping[bytes, bytes], actions: list[tuple[int, int, int]], group: int
) -> int:
    program = argv[0]
    if "/" not in program:
        search_path = os.fsdecode(env.get(b"PATH", os.defpath))
        program = shutil.which(program, path=search_path) or program
    try:
        return os.posix_spawn(
            program,
            list(argv),
            env,
            file_actions=actions,
            setpgroup=group,
            setsigdef=RESTORED_SIGNALS,
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC or not _is_script(program):
            raise
    # CTest, through execvp, hands a script without a #! line to the shell.
    return _spawn(["/bin/sh", program, *argv[1:]], env, actions, group)


def _is_script(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(256)
    return bool(start) and b"\0" not in start


def _explain(program: str, error: Exception) -> str:
    if not isinstance(error, OSError):
        return f"cannot start {program}: {error}"
    if error.errno == errno.ENOENT and os.path.exists(program):
        return f"cannot start {program}: its interpreter is missing"
    if error.errno == errno.ENOENT:
        return f"the executable {program} is missing; build or install it"
    return f"cannot start {program}: {error.strerror}"
