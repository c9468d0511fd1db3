"""Starts one process as CTest would: no shell, default signals, and both outputs into one pipe."""

import ctypes
import errno
import os
import resource
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from proctor.execution import caller
from proctor.model.command import Command

POSIX_SPAWN_SETPGROUP = 2
POSIX_SPAWN_SETSIGDEF = 4
POSIX_SPAWN_SETSIGMASK = 8
ALL_SIGNALS = b"\xff" * 128
STRUCT_BYTES = 512
"""Enough for posix_spawnattr_t and for posix_spawn_file_actions_t."""

_libc = ctypes.CDLL(None)


class Variables:
    """An environment as C takes it. That is slow to make, so processes share one."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.given = env
        self.array = _c_strings([f"{name}={value}" for name, value in env.items()])
        self._places = {name: place for place, name in enumerate(env)}

    def change(self, name: str, value: str) -> None:
        """Gives one of the variables another value, for the processes that start from now on."""
        self.array[self._places[name]] = _c_string(f"{name}={value}")


class Refusal(Exception):
    """The process cannot be started."""


class MissingProgram(Refusal):
    """The program does not exist."""


class Spawner:
    def __init__(self, share_stdin: bool) -> None:
        self._home = os.open(".", os.O_PATH)
        self._null = os.open(os.devnull, os.O_RDONLY)
        self._share_stdin = share_stdin
        self._own_paths = sys.argv[0], sys.executable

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
        has_our_input = command.inherits_stdin and self._share_stdin
        actions = _file_actions(output, None if has_our_input else self._null)
        # posix_spawn is the fastest way, and the child takes its folder and CPUs from us.
        own_cpus = os.sched_getaffinity(0) if cpus else ()
        try:
            if command.cwd:
                _enter(command.cwd)
            if cpus:
                os.sched_setaffinity(0, cpus)
            return self._start(argv, env, actions, group)
        except (OSError, ValueError) as error:
            raise _refusal(argv[0], error) from None
        finally:
            os.fchdir(self._home)
            if cpus:
                os.sched_setaffinity(0, own_cpus)

    def _start(self, argv: Sequence[str], env: Variables, actions: Any, group: int | None) -> int:
        program = argv[0]
        if "/" not in program:
            program = shutil.which(program, path=env.given.get("PATH", os.defpath)) or program
        if env.given.get("_") in self._own_paths:
            env.change("_", program)  # A shell sets it to the program that it starts.
        try:
            return _posix_spawn(program, argv, env, actions, group)
        except OSError as error:
            if error.errno != errno.ENOEXEC or not _is_script(program):
                raise
        # CTest, through execvp, hands a script without a #! line to the shell.
        return _posix_spawn("/bin/sh", ["/bin/sh", program, *argv[1:]], env, actions, group)


def _posix_spawn(
    program: str, argv: Sequence[str], env: Variables, actions: Any, group: int | None
) -> int:
    """Calls the C function, since `os.posix_spawn` leaves glibc's own two signals ignored."""
    path, arguments, attributes = _c_string(program), _c_strings(argv), _attributes(group)
    pid = ctypes.c_int()
    own_limit = resource.prlimit(0, resource.RLIMIT_NOFILE, caller.FILE_LIMIT)
    try:
        _check(
            _libc.posix_spawn(ctypes.byref(pid), path, actions, attributes, arguments, env.array)
        )
    finally:
        resource.prlimit(0, resource.RLIMIT_NOFILE, own_limit)
    return pid.value


@cache
def _file_actions(output: int, stdin: int | None) -> Any:
    """Returns a posix_spawn_file_actions_t that gives the process these descriptors."""
    actions = ctypes.create_string_buffer(STRUCT_BYTES)
    _libc.posix_spawn_file_actions_init(actions)
    for ours, theirs in (output, 1), (output, 2), (stdin, 0):
        if ours is not None:
            _check(_libc.posix_spawn_file_actions_adddup2(actions, ours, theirs))
    return actions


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


def _c_strings(texts: Sequence[str]) -> Any:
    """Returns a C array of the texts that ends with a null pointer."""
    return (ctypes.c_char_p * (len(texts) + 1))(*map(_c_string, texts))


def _c_string(text: str) -> bytes:
    if "\0" in text:
        raise ValueError("embedded null byte")
    return os.fsencode(text)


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
