"""Says what each system call does to the files that it names."""

import errno
import os
import re
import struct
import sys
from collections.abc import Callable, Iterable
from ctypes import c_int, c_uint

from proctor.observing.accesses import Accesses
from proctor.observing.files import IN_CACHE
from proctor.observing.programs import header_of
from proctor.observing.seccomp import FOREIGN, Call, Memory

FAILS_ANYWAY = (errno.EFAULT, errno.ESRCH, errno.ENOENT)
"""The call has a bad pointer or descriptor, or its process has gone."""
AF_UNIX, AF_INET, AF_INET6 = 1, 2, 10
"""As in `socket`, which a run has no other reason to import."""
AT_FDCWD = -100
AT_REMOVEDIR = 0x200
RENAME_EXCHANGE = 2
NOT_ONLY_READING = os.O_ACCMODE | os.O_CREAT | os.O_DIRECTORY | os.O_PATH
TEMPORARY_MODES = (0o600, 0o700)
"""Those of `mkstemp` and `mkdtemp`."""
REMOTE_STARTERS = (
    b"ssh", b"rsh", b"srun", b"sbatch", b"blaunch", b"jsrun", b"aprun", b"qrsh", b"flux",
    b"docker", b"podman", b"kubectl", b"adb",
)  # fmt: skip
"""Programs that have their work done by processes which are not their descendants."""
MOST_INTERPRETERS = 5
OWN_FILE = re.compile(rb"(?:/proc/self/(cwd|root|fd/\d+)|/dev/(fd/\d+))(?=/|$)")
"""Another name for a folder or file that the process has open."""

# Most calls have two forms. In that with "at", a folder's descriptor comes before each path.
# fmt: off
WITH_FOLDERS = {
    "openat": "open", "openat2": "openat2", "execveat": "execve", "newfstatat": "stat",
    "statx": "stat", "faccessat": "access", "faccessat2": "access", "readlinkat": "readlink",
    "mkdirat": "mkdir", "mknodat": "mknod", "unlinkat": "unlinkat", "renameat": "rename",
    "renameat2": "renameat2", "linkat": "link", "symlinkat": "symlink",
}
# fmt: on


class Arguments:
    """Hands out the arguments of a held call, one after the other."""

    def __init__(self, call: Call, memory: Memory) -> None:
        name, self._pid, values = call
        self._values = iter(values)
        self._has_folders = name in WITH_FOLDERS
        self._memory = memory

    def number(self) -> int:
        return next(self._values)

    def numbers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}Q", self._memory.data(self._pid, self.number(), 8 * count))

    def socket_address(self) -> bytes | None:
        """Returns the path of a socket, or another name for it, or None if it has none."""
        _, pointer, size = self.number(), self.number(), c_uint(self.number()).value
        address = self._memory.data(self._pid, pointer, size)
        family, name = int.from_bytes(address[:2], sys.byteorder), address[2:]
        if family in (AF_INET, AF_INET6) and any(name[:2]):
            return b"port %d" % int.from_bytes(name[:2], "big")
        if family != AF_UNIX or not name:
            return None
        path = name.partition(b"\0")[0]
        return _absolute(path, self._pid, AT_FDCWD) if path else b"name " + name.hex().encode()

    def open_file(self) -> bytes:
        return _path_of(self._pid, self.number())

    def path(self) -> bytes:
        """Returns an absolute path."""
        folder = self.number() if self._has_folders else AT_FDCWD
        return _absolute(self._memory.string(self._pid, self.number()), self._pid, folder)

    def working_folder(self) -> bytes:
        return _path_of(self._pid, AT_FDCWD)


def _absolute(path: bytes, pid: int, folder: int) -> bytes:
    """Returns the absolute path for one that a process has given with a folder's descriptor."""
    if path[:1] != b"/":
        path = _path_of(pid, folder).rstrip(b"/") + b"/" + path
    elif alias := OWN_FILE.match(path):
        # For a pipe or socket the link holds no path.
        target = os.readlink(b"/proc/%d/%s" % (pid, alias[1] or alias[2]))
        path = target.rstrip(b"/") + path[alias.end() :] if target[:1] == b"/" else path
    return path.rstrip(b"/") or b"/"


def _path_of(pid: int, descriptor: int) -> bytes:
    descriptor = c_int(descriptor).value
    link = b"cwd" if descriptor == AT_FDCWD else b"fd/%d" % descriptor
    return os.readlink(b"/proc/%d/%s" % (pid, link))


class Follower:
    def __init__(self, accesses: Accesses) -> None:
        self.accesses = accesses
        """Those of the job whose calls are coming."""

    def follow(self, calls: Iterable[Call]) -> None:
        """Notes each held call."""
        memory, in_cache = Memory(), IN_CACHE.search
        for name, pid, values in calls:
            accesses = self.accesses
            read, examined = accesses.read_inputs, accesses.examined_inputs
            try:
                # Nine in ten calls are these two, and most name a file that is known already.
                # The sets hold absolute paths, so a relative one is always looked at.
                if name == "openat":
                    path = memory.string(pid, values[1])
                    if values[2] & NOT_ONLY_READING or not (path in read or in_cache(path)):
                        _open(accesses, _absolute(path, pid, values[0]), values[2], values[3])
                elif name == "newfstatat":
                    path = memory.string(pid, values[1])
                    if path not in examined and path not in read:
                        accesses.examine(_absolute(path, pid, values[0]))
                elif handler := HANDLERS.get(WITH_FOLDERS.get(name, name)):
                    handler(accesses, Arguments((name, pid, values), memory))
                elif name == FOREIGN:
                    accesses.incomplete_because = "it runs a program for another architecture"
                else:
                    accesses.incomplete_because = (
                        f"it calls {name}, and so sees other files than proctor"
                    )
            except Exception as error:
                # Whatever has gone wrong, the test must not be left waiting.
                if getattr(error, "errno", None) not in FAILS_ANYWAY:
                    accesses.incomplete_because = f"its call of {name} was not followed ({error})"


def _open(accesses: Accesses, path: bytes, flags: int, mode: int) -> None:
    if not flags & NOT_ONLY_READING:
        accesses.read(path)
    elif flags & (os.O_DIRECTORY | os.O_PATH):
        accesses.start_from(path)
    elif flags & os.O_CREAT and flags & os.O_EXCL:
        accesses.create(path, mode & 0o777 in TEMPORARY_MODES)
    elif flags & os.O_ACCMODE == os.O_RDONLY:
        accesses.read(path)
    else:
        if flags & os.O_CREAT:
            accesses.need_room(path)
        else:
            accesses.look_for(path)
        if flags & os.O_TRUNC:
            accesses.replace(path, follows=True)
        if flags & os.O_ACCMODE == os.O_RDWR:
            accesses.read(path)
        if not flags & os.O_TRUNC:
            accesses.add_to(path)


def _execute(accesses: Accesses, arguments: Arguments) -> None:
    """Notes a program and its interpreters, which the kernel opens with no system call."""
    path = arguments.path()
    if os.path.basename(path) in REMOTE_STARTERS and os.path.exists(path):
        accesses.incomplete_because = f"it runs {os.path.basename(path).decode()}"
    for _ in range(MOST_INTERPRETERS):
        accesses.read(path)
        if (header := header_of(path)) is None:
            return
        accesses.start_from(path)
        if header.loader:
            accesses.read(header.loader)
        if not header.interpreter:
            return
        path = os.path.join(arguments.working_folder(), header.interpreter)


def _rename(accesses: Accesses, old: bytes, new: bytes, flags: int = 0) -> None:
    if flags & RENAME_EXCHANGE:
        accesses.exchange(old, new)
    else:
        accesses.rename(old, new, may_replace=not flags)


def _link(accesses: Accesses, arguments: Arguments) -> None:
    accesses.read(arguments.path())
    accesses.create(arguments.path())


def _symlink(accesses: Accesses, arguments: Arguments) -> None:
    arguments.number()  # Where it leads.
    accesses.create_link(arguments.path())


def _make_folder(accesses: Accesses, arguments: Arguments) -> None:
    accesses.create(arguments.path(), arguments.number() & 0o777 in TEMPORARY_MODES)


def _truncate(accesses: Accesses, arguments: Arguments) -> None:
    _open(accesses, arguments.path(), os.O_WRONLY, 0)


HANDLERS: dict[str, Callable[[Accesses, Arguments], None]] = {
    "open": lambda job, given: _open(job, given.path(), given.number(), given.number()),
    "openat2": lambda job, given: _open(job, given.path(), *given.numbers(2)),
    "creat": lambda job, given: _open(job, given.path(), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0),
    "truncate": _truncate,
    "execve": _execute,
    "getdents": lambda job, given: job.list_names(given.open_file()),
    "getdents64": lambda job, given: job.list_names(given.open_file()),
    "stat": lambda job, given: job.examine(given.path()),
    "lstat": lambda job, given: job.examine(given.path()),
    "access": lambda job, given: job.look_for(given.path()),
    "readlink": lambda job, given: job.look_for(given.path()),
    "chdir": lambda job, given: job.start_from(given.path()),
    "mkdir": _make_folder,
    "mknod": lambda job, given: job.create(given.path()),
    "rmdir": lambda job, given: job.remove(given.path(), as_folder=True),
    "unlink": lambda job, given: job.remove(given.path(), as_folder=False),
    "unlinkat": lambda job, given: job.remove(given.path(), bool(given.number() & AT_REMOVEDIR)),
    "rename": lambda job, given: _rename(job, given.path(), given.path()),
    "renameat2": lambda job, given: _rename(job, given.path(), given.path(), given.number()),
    "link": _link,
    "symlink": _symlink,
    "bind": lambda job, given: job.serve(given.socket_address()),
    "connect": lambda job, given: job.connect(given.socket_address()),
}
