"""Starts one process as CTest would: no shell, default signals, and both outputs into one pipe."""

import ctypes
import errno
import os
import resource
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from proctor.execution import caller
from proctor.model.command import Command
from proctor.support.paths import which

POSIX_SPAWN_SETPGROUP = 2
POSIX_SPAWN_SETSIGDEF = 4
POSIX_SPAWN_SETSIGMASK = 8
ALL_SIGNALS = b"\xff" * 128
STRUCT_BYTES = 512
"""Enough for posix_spawnattr_t and for posix_spawn_file_actions_t."""

_libc = ctypes.CDLL(None)

Variables = dict[str, bytes]
"""Each name with its NAME=VALUE, so that processes can share the work of encoding them."""


def encoded(env: Mapping[str, str]) -> Variables:
    return {name: os.fsencode(f"{name}={value}") for name, value in env.items()}


class Refusal(Exception):
    """The process cannot be started."""


class MissingProgram(Refusal):
    """The program does not exist."""


class Spawner:
    def __init__(self, share_stdin: bool) -> None:
        self._home = os.open(".", os.O_PATH)
        self._null = os.open(os.devnull, os.O_RDONLY)
        self._share_stdin = share_stdin
        self._own_paths = {os.fsencode(f"_={path}") for path in (sys.argv[0], sys.executable)}

    def start(
        self,
        command: Command,
        argv: Sequence[str],
        env: Variables,
        output: int,
        cpus: Sequence[int] = (),
        group: int | None = 0,
    ) -> int:
        """Returns the new process's pid. A `group` of 0 is a new one, and None is ours."""
        descriptors = {1: output, 2: output}
        if not (command.inherits_stdin and self._share_stdin):
            descriptors[0] = self._null
        # posix_spawn is the fastest way, and the child takes its folder and CPUs from us.
        own_cpus = os.sched_getaffinity(0) if cpus else ()
        try:
            if command.cwd:
                _enter(command.cwd)
            if cpus:
                os.sched_setaffinity(0, cpus)
            return self._start(argv, env, descriptors, group)
        except (OSError, ValueError) as error:
            raise _refusal(argv[0], error) from None
        finally:
            os.fchdir(self._home)
            if cpus:
                os.sched_setaffinity(0, own_cpus)

    def _start(
        self,
        argv: Sequence[str],
        env: Variables,
        descriptors: Mapping[int, int],
        group: int | None,
    ) -> int:
        program = argv[0]
        if "/" not in program:
            search_path = os.fsdecode(env.get("PATH", os.defpath)).removeprefix("PATH=")
            program = which(program, path=search_path) or program
        if env.get("_") in self._own_paths:
            # A shell sets it to the program that it starts.
            env = env | encoded({"_": program})
        try:
            return _posix_spawn(program, argv, env, descriptors, group)
        except OSError as error:
            if error.errno != errno.ENOEXEC or not _is_script(program):
                raise
        # CTest, through execvp, hands a script without a #! line to the shell.
        return _posix_spawn("/bin/sh", ["/bin/sh", program, *argv[1:]], env, descriptors, group)


def _posix_spawn(
    program: str,
    argv: Sequence[str],
    env: Variables,
    descriptors: Mapping[int, int],
    group: int | None,
) -> int:
    """Calls the C function, since `os.posix_spawn` leaves glibc's own two signals ignored."""
    arguments = _c_strings([os.fsencode(word) for word in argv])
    variables = _c_strings(list(env.values()))
    attributes = _attributes(group)
    actions, pid = ctypes.create_string_buffer(STRUCT_BYTES), ctypes.c_int()
    _libc.posix_spawn_file_actions_init(actions)
    own_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        for theirs, ours in descriptors.items():
            _check(_libc.posix_spawn_file_actions_adddup2(actions, ours, theirs))
        resource.setrlimit(resource.RLIMIT_NOFILE, caller.FILE_LIMIT)
        path = os.fsencode(program)
        _check(
            _libc.posix_spawn(ctypes.byref(pid), path, actions, attributes, arguments, variables)
        )
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, own_limit)
        _libc.posix_spawn_file_actions_destroy(actions)
    return pid.value


@lru_cache(maxsize=1024)
def _attributes(group: int | None) -> Any:
    """Returns a posix_spawnattr_t for default signals, and for joining the group."""
    attributes = ctypes.create_string_buffer(STRUCT_BYTES)
    _libc.posix_spawnattr_init(attributes)  # Its signal mask is empty.
    _libc.posix_spawnattr_setsigdefault(attributes, ALL_SIGNALS)
    flags = POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK
    if group is not None:
        flags |= POSIX_SPAWN_SETPGROUP
        _libc.posix_spawnattr_setpgroup(attributes, group)
    _libc.posix_spawnattr_setflags(attributes, flags)
    return attributes


def _c_strings(strings: list[bytes]) -> Any:
    """Returns a C array of the strings that ends with a null pointer."""
    if b"\0" in b"".join(strings):
        raise ValueError("embedded null byte")
    return (ctypes.c_char_p * (len(strings) + 1))(*strings)


def _check(error: int) -> None:
    if error:
        raise OSError(error, os.strerror(error))


def _enter(folder: str) -> None:
    try:
        os.chdir(folder)
    except OSError as error:
        raise Refusal(f"cannot enter the working directory {folder}: {error.strerror}") from None


def _is_script(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(256)
    return bool(start) and b"\0" not in start


def _refusal(program: str, error: Exception) -> Refusal:
    if not isinstance(error, OSError):
        return Refusal(f"cannot start {program}: {error}")
    if error.errno == errno.ENOENT and os.path.exists(program):
        return Refusal(f"cannot start {program}: its interpreter is missing")
    if error.errno == errno.ENOENT:
        return MissingProgram(f"the executable {program} is missing; build or install it")
    return Refusal(f"cannot start {program}: {error.strerror}")
