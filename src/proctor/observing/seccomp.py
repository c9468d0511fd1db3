"""Has the kernel hold certain system calls of a process tree until we have looked at them.

This is a seccomp filter with user notification. It needs no privileges, `ptrace` or preloading.
"""

import ctypes
import errno
import fcntl
import os
import re
import select
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

# The calls that name a file or a port, with their numbers on x86-64 and on AArch64, which lacks
# the old ones.
# fmt: off
CALLS: dict[str, tuple[int, int | None]] = {
    "open": (2, None), "creat": (85, None), "openat": (257, 56), "openat2": (437, 437),
    "execve": (59, 221), "execveat": (322, 281), "getdents": (78, None), "getdents64": (217, 61),
    "stat": (4, None), "lstat": (6, None), "newfstatat": (262, 79), "statx": (332, 291),
    "access": (21, None), "faccessat": (269, 48), "faccessat2": (439, 439),
    "readlink": (89, None), "readlinkat": (267, 78), "chdir": (80, 49), "truncate": (76, 45),
    "mkdir": (83, None), "mkdirat": (258, 34), "mknod": (133, None), "mknodat": (259, 33),
    "rmdir": (84, None), "unlink": (87, None), "unlinkat": (263, 35),
    "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276),
    "link": (86, None), "linkat": (265, 37), "symlink": (88, None), "symlinkat": (266, 36),
    "bind": (49, 200), "connect": (42, 203),
    "chroot": (161, 51), "pivot_root": (155, 41), "mount": (165, 40), "move_mount": (429, 429),
    "setns": (308, 268), "open_by_handle_at": (304, 265),
}
# fmt: on
FLAGS_OF_STAT = {"newfstatat": 3, "statx": 2}
"""Which argument holds the flags. With `AT_EMPTY_PATH` the call is only an `fstat`."""
IO_URING_SETUP = 425
FOREIGN = "foreign"
"""The name of every call of a program for another architecture, such as a 32-bit one."""
OLDEST_KERNEL = (5, 8)
"""Earlier ones do not tell when the last process of a filter has gone."""

AT_EMPTY_PATH = 0x1000
PATH_MAX = 4096
USUAL_PATH = 256
PR_SET_NO_NEW_PRIVS = 38
SET_MODE_FILTER = 1
SPEC_ALLOW, NEW_LISTENER, WAIT_KILLABLE_RECV = 1 << 2, 1 << 3, 1 << 5
RECEIVE, SEND, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
CONTINUE = SYNC_WAKE_UP = 1
ALLOW, NOTIFY, FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000
LOAD, JUMP_IF_EQUAL, JUMP_IF_SET, RETURN = 0x20, 0x15, 0x45, 0x06
NUMBER_AT, ARCHITECTURE_AT, ARGUMENTS_AT = 0, 4, 16

_NOTIFICATION = struct.Struct("QI4xiI8x6Q")
_BLANK = bytes(_NOTIFICATION.size)
_RESPONSE = struct.Struct("QqiI")
_libc = ctypes.CDLL(None, use_errno=True)
_copy_memory = ctypes.PyDLL(None, use_errno=True).process_vm_readv
"""It is too quick to be worth handing Python's lock to another thread."""


class _Machine(NamedTuple):
    column: int
    """Its column in `CALLS`."""
    audit_code: int
    seccomp_call: int


MACHINES = {"x86_64": _Machine(0, 0xC000003E, 317), "aarch64": _Machine(1, 0xC00000B7, 277)}


class Unavailable(Exception):
    """This machine does not let us observe."""


Call = tuple[str, int, tuple[int, ...]]
"""A held call's name, the id of its process, and its arguments."""


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


class Filter:
    def __init__(self) -> None:
        system = os.uname()
        if system.machine not in MACHINES:
            raise Unavailable(f"proctor does not know the system calls of {system.machine}")
        if tuple(map(int, re.findall(r"\d+", system.release)[:2])) < OLDEST_KERNEL:
            raise Unavailable(f"it needs Linux 5.8, and this is {system.release}")
        self._machine = MACHINES[system.machine]
        numbers = {name: row[self._machine.column] for name, row in CALLS.items()}
        self._names = {number: name for name, number in numbers.items() if number is not None}
        code = self._compile()
        self._program = _Program(len(code), b"".join(struct.pack("HBBI", *one) for one in code))

    def install(self) -> "Listener":
        """Filters the calling thread and what it starts, for good."""
        _libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        # With the first flag, which came with Linux 5.19, fewer signals interrupt a held call.
        for flag in WAIT_KILLABLE_RECV, 0:
            words = self._machine.seccomp_call, SET_MODE_FILTER, NEW_LISTENER | SPEC_ALLOW | flag
            listener: int = _libc.syscall(*map(ctypes.c_long, words), ctypes.byref(self._program))
            if listener >= 0:
                with suppress(OSError):
                    fcntl.ioctl(listener, SET_FLAGS, SYNC_WAKE_UP)  # Faster, from Linux 6.6.
                return Listener(listener, self._names, self._machine.audit_code)
        cause = os.strerror(ctypes.get_errno())
        raise Unavailable(f"the kernel or a sandbox refuses seccomp's notifications ({cause})")

    def _compile(self) -> list[tuple[int, int, int, int]]:
        """Returns BPF instructions: an operation, how far to jump if true and if false, a value."""
        code = [
            (LOAD, 0, 0, ARCHITECTURE_AT),
            (JUMP_IF_EQUAL, 1, 0, self._machine.audit_code),
            (RETURN, 0, 0, NOTIFY),
            (LOAD, 0, 0, NUMBER_AT),
            # A ring could open files unseen. Containers refuse it too, so programs do without.
            (JUMP_IF_EQUAL, 0, 1, IO_URING_SETUP),
            (RETURN, 0, 0, FAIL_WITH | errno.ENOSYS),
        ]
        for number, name in self._names.items():
            steps = [(RETURN, 0, 0, NOTIFY)]
            if name in FLAGS_OF_STAT:
                steps[:0] = [
                    (LOAD, 0, 0, ARGUMENTS_AT + 8 * FLAGS_OF_STAT[name]),
                    (JUMP_IF_SET, 0, 1, AT_EMPTY_PATH),
                    (RETURN, 0, 0, ALLOW),
                ]
            code += [(JUMP_IF_EQUAL, 0, len(steps), number), *steps]
        return [*code, (RETURN, 0, 0, ALLOW)]


class Listener:
    """Receives the held calls of one filter."""

    def __init__(self, descriptor: int, names: dict[int, str], audit_code: int) -> None:
        self.may_be_deserted = False
        """Whether the filter's last user may go. A bare wait for a call would then never end."""
        self._descriptor = descriptor
        self._names = names
        self._audit_code = audit_code

    def held_calls(self) -> Iterator[Call]:
        """Yields held calls until no process is left. Each goes on when the next is asked for.

        Unlike `epoll`, `poll` lets the kernel wake this thread on the CPU that the caller has left.
        """
        listener, names, native = self._descriptor, self._names, self._audit_code
        poll = select.poll()
        poll.register(listener, select.POLLIN)
        notification, response = bytearray(_NOTIFICATION.size), bytearray(_RESPONSE.size)
        while not (self.may_be_deserted and poll.poll()[0][1] & select.POLLHUP):
            try:
                notification[:] = _BLANK
                fcntl.ioctl(listener, RECEIVE, notification)
                fields = _NOTIFICATION.unpack(notification)
                call_id, pid, number, architecture = fields[:4]
                yield names[number] if architecture == native else FOREIGN, pid, fields[4:]
                _RESPONSE.pack_into(response, 0, call_id, 0, 0, CONTINUE)
                fcntl.ioctl(listener, SEND, response)
            except (FileNotFoundError, InterruptedError):
                pass  # The process has given the call up, or has gone.

    def close(self) -> None:
        os.close(self._descriptor)


class Memory:
    """Reads what the arguments of a held call point to. One thread may use it at a time."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(PATH_MAX + 1)
        self._ours = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), PATH_MAX)
        self._theirs = (ctypes.c_size_t * 2)()
        self._one, self._no_flags = ctypes.c_ulong(1), ctypes.c_ulong(0)

    def string(self, pid: int, address: int) -> bytes:
        self._read(pid, address, USUAL_PATH)
        if len(text := self._buffer.value) < USUAL_PATH:
            return text
        self._read(pid, address, PATH_MAX)
        return self._buffer.value

    def data(self, pid: int, address: int, size: int) -> bytes:
        size = min(size, PATH_MAX)
        self._read(pid, address, size)
        return ctypes.string_at(self._buffer, size)

    def _read(self, pid: int, address: int, size: int) -> None:
        self._theirs[0], self._theirs[1], one = address, size, self._one
        if _copy_memory(pid, self._ours, one, self._theirs, one, self._no_flags) < 0:
            raise OSError(ctypes.get_errno(), "cannot read the process's memory")
