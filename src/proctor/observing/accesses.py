"""Keeps the inputs of each observed job: the files that it used, and had not made itself.

Every method is called while the job's system call is held, so the files are as it will find them.
"""

import os
import re
import threading
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from proctor.observing.states import (
    CACHES,
    MISSING,
    MOST_BYTES_AT_ONCE,
    OF_FOLDERS,
    Aspect,
    PathState,
    States,
)

NO_FILES = (b"/proc/", b"/sys/", b"/dev/")
SHARED_MEMORY = b"/dev/shm/"
INSTALLED = (b"/usr/lib", b"/usr/bin/", b"/usr/share/", b"/lib/", b"/lib64/", b"/bin/", b"/etc/")
MOST_REAL_PATHS = 100_000
LAST_NUMBER = re.compile(rb"\d+(?=[^\d/]*$)")
NO_JOBS: frozenset[int] = frozenset()


class Input(NamedTuple):
    path: bytes
    """Absolute, with its links unresolved, since they may lead elsewhere next time."""
    aspect: Aspect
    state: PathState
    writers: tuple[int, ...] = ()
    """The numbers of the jobs that made it so from nothing, earlier in this run."""


class Files:
    """What the jobs of a run have done to files. Its keys are real paths.

    The threads of all jobs use it at once.
    """

    def __init__(self, states: States) -> None:
        self.states = states
        self.before_additions: dict[bytes, PathState] = {}
        """The first state of each file that was written to without being emptied."""
        self.installed: dict[tuple[bytes, Aspect], Input] = {}
        """The system's files as the first job found them, by the paths that it used.

        They are most of what jobs use. One that is upgraded meanwhile counts as changed next time.
        """
        self._lock = threading.Lock()
        self._is_system_untouched = True
        self._makers: dict[bytes, frozenset[int]] = {}
        """The job that last replaced each file, and those that have added to it since."""
        self._writers: dict[bytes, set[int]] = defaultdict(set)
        self._fillers: dict[bytes, set[int]] = defaultdict(set)
        """For each folder that a job has made, the jobs that have written in it."""
        self._ignored: tuple[bytes, ...] = ()
        self.real_path = lru_cache(MOST_REAL_PATHS)(self._real_path)
        """Jobs look in the same places. Clear it once a call may have changed where paths lead."""

    def ignore(self, folder: os.PathLike[str]) -> None:
        self._ignored += (os.fsencode(os.path.realpath(folder)) + b"/",)

    def replace(self, real: bytes, job: int) -> None:
        with self._lock:
            self._makers[real] = frozenset([job])
            self.before_additions.pop(real, None)
            self._note_write(real, job)

    def add_to(self, real: bytes, job: int) -> None:
        with self._lock:
            if real in self._makers:
                self._makers[real] |= {job}
            elif real not in self.before_additions:
                # A stamp will do: either the file changes, or it can be read after the run.
                self.before_additions[real] = self.states.now(real, Aspect.CONTENTS, most_bytes=0)
            self._note_write(real, job)

    def share(self, found: Input, real: bytes) -> None:
        """Keeps an input for later jobs, if it belongs to the system."""
        if real.startswith(INSTALLED) and found.path.startswith(INSTALLED):
            with self._lock:
                if self._is_system_untouched:
                    self.installed[found.path, found.aspect] = found

    def makers_of(self, real: bytes, aspect: Aspect) -> frozenset[int]:
        """Returns the jobs whose work alone a path holds. One older than the run has none."""
        makers = self._makers.get(real, NO_JOBS)
        return makers.union(self._fillers.get(real, ())) if aspect in OF_FOLDERS else makers

    def writers_of(self, path: bytes, aspect: Aspect) -> set[int]:
        """Returns all jobs that have written to a path."""
        if aspect is Aspect.OBSTACLE:
            return set()  # Jobs that only write the same file do not depend on each other.
        real = self.real_path(path) or b""
        fillers = self._fillers.get(real, ()) if aspect in OF_FOLDERS else ()
        return {*self._writers.get(real, ()), *fillers}

    def _real_path(self, path: bytes, follows: bool = True) -> bytes | None:
        """Returns a path with its links resolved, or None if it is to be ignored."""
        if self._is_ignored(path):
            return None
        real = _resolved(path, follows)
        return None if real != path and self._is_ignored(real) else real

    def _note_write(self, real: bytes, job: int) -> None:
        if real.startswith(INSTALLED):
            self._is_system_untouched = False
            self.installed.clear()
        self._writers[real].add(job)
        if (folder := os.path.dirname(real)) in self._makers:
            self._fillers[folder].add(job)

    def _is_ignored(self, path: bytes) -> bool:
        path += b"/"
        if path.startswith(NO_FILES):
            return not path.startswith(SHARED_MEMORY)
        return path.startswith(self._ignored) or any(name in path for name in CACHES)


class Accesses:
    """What one job has done to files."""

    def __init__(self, number: int, files: Files) -> None:
        self.inputs: dict[tuple[bytes, Aspect], Input] = {}
        self.incomplete_because: str | None = None
        self.read_inputs: set[bytes] = set()
        """The inputs that it has opened. Reading or examining one again tells us nothing."""
        self.examined_inputs: set[bytes] = set()
        """The inputs of which it has only seen the status."""
        self._number = number
        self._files = files
        self._last_examined = b"", b""
        self._own_links: tuple[bytes, ...] = ()

    def look_for(self, path: bytes) -> None:
        self._note(path, Aspect.KIND)

    def start_from(self, path: bytes) -> None:
        """Takes a working folder, open folder or program, beside which further files are sought.

        The kernel names those by its real path, which shows nothing of the links that led there.
        """
        is_direct = self._files.real_path(path) == path
        self._note(path, Aspect.KIND if is_direct else Aspect.PLACE)

    def examine(self, path: bytes) -> None:
        """Takes a `stat`. Its size or time may stand for the contents, as when a cache is used."""
        self._last_examined = self._last_examined[1], path
        if self._note(path, Aspect.CONTENTS):
            self.examined_inputs.add(path)

    def read(self, path: bytes) -> None:
        self.examined_inputs.discard(path)
        self._note(path, Aspect.CONTENTS)
        if (path, Aspect.CONTENTS) in self.inputs:
            self.read_inputs.add(path)

    def list_names(self, folder: bytes) -> None:
        self._note(folder, Aspect.NAMES)

    def need_room(self, path: bytes) -> None:
        """Takes a call that writes a file, whether there is one yet or not."""
        files, key = self._files, (path, Aspect.OBSTACLE)
        if key in self.inputs or not (real := files.real_path(path)):
            return
        if self._number not in files.makers_of(real, Aspect.KIND):
            self.inputs[key] = Input(*key, files.states.now(*key))

    def add_to(self, path: bytes) -> None:
        """Takes a write that keeps what is there. That matters only to those who read the file."""
        self.look_for(os.path.dirname(path))
        if real := self._files.real_path(path):
            self._files.add_to(real, self._number)

    def replace(self, path: bytes, follows: bool = False) -> None:
        """Takes a call after which nothing is left of what was at the path."""
        folder = os.path.dirname(path)
        self.look_for(folder)
        may_write = os.access(path if follows and os.path.exists(path) else folder, os.W_OK)
        if not (may_write and (real := self._files.real_path(path, follows))):
            return
        if path in self.examined_inputs:
            # As `rm` and `cp` do. The old contents of a log must not make its test run for ever.
            self.examined_inputs.remove(path)
            old = self.inputs.pop((path, Aspect.CONTENTS))
            found = Input(path, Aspect.KIND, PathState(old.state.kind), old.writers)
            if not self._has_counted_up_to(path):
                self.inputs.setdefault((path, Aspect.KIND), found)
        self._files.replace(real, self._number)
        if not follows and (os.path.islink(path) or os.path.isdir(path)):
            self._files.real_path.cache_clear()

    def create(self, path: bytes, is_temporary: bool = False) -> None:
        """Takes a call that fails if the path exists. A temporary name is not tried again."""
        exists = os.path.lexists(path)
        if exists or not is_temporary:
            self.look_for(path)
        if not exists:
            self.replace(path)

    def create_link(self, path: bytes) -> None:
        self.create(path)
        if not os.path.lexists(path):
            self.own_link(path)

    def own_link(self, path: bytes) -> None:
        """Takes a link as the job's own, so that only what lies behind it is an input."""
        self._own_links += (path + b"/",)
        self._files.real_path.cache_clear()

    def remove(self, path: bytes, as_folder: bool) -> None:
        self.look_for(path)
        if as_folder != (os.path.isdir(path) and not os.path.islink(path)):
            return
        if as_folder:
            self._note(path, Aspect.EMPTINESS)
            if os.listdir(path):
                return
        self.replace(path)

    def _has_counted_up_to(self, path: bytes) -> bool:
        """Whether the job has just found `x_6` taken and `x_7` free. Any number would suit it."""
        taken, free = self._last_examined
        if free != path or os.path.lexists(free) or not os.path.lexists(taken):
            return False
        return free == LAST_NUMBER.sub(lambda number: b"%d" % (int(number[0]) + 1), taken)

    def _note(self, path: bytes, aspect: Aspect) -> bool:
        """Notes an input, and returns whether its contents are a new one."""
        files, key = self._files, (path, aspect)
        if key in self.inputs:
            return False
        if installed := files.installed.get(key):
            self.inputs[key] = installed
            return aspect is Aspect.CONTENTS
        if not (real := files.real_path(path)):
            return False
        if self._own_links and (path + b"/").startswith(self._own_links) and real != path:
            self._note(real, aspect)
            return False
        makers = files.makers_of(real, aspect)
        if makers == {self._number}:
            if not os.path.islink(path):
                return False
            aspect = Aspect.KIND  # The file is its own, but the link to it is not.
        state = files.states.now(path, aspect, MOST_BYTES_AT_ONCE)
        if state == MISSING and not makers:
            # A new folder holds only what has been put into it.
            makers = files.makers_of(real.rpartition(b"/")[0], Aspect.KIND)
            if makers == {self._number}:
                return False
        before = files.before_additions.get(real)
        if before and (aspect is Aspect.CONTENTS or before == MISSING):
            state = before
        writers = tuple(makers - {self._number})
        found = Input(path, aspect, state, writers)
        files.share(self.inputs.setdefault((path, aspect), found), real)
        return aspect is Aspect.CONTENTS


def _resolved(path: bytes, follows: bool) -> bytes:
    """Returns what `os.path.realpath` does, in a tenth of its time."""
    try:
        descriptor = os.open(path, os.O_PATH if follows else os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        folder, name = os.path.split(path)
        return path if folder == path else os.path.join(_resolved(folder, True), name)
    try:
        return os.readlink(b"/proc/self/fd/%d" % descriptor)
    finally:
        os.close(descriptor)
