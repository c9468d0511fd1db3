"""Keeps what the jobs of a run have done to files, and what they have found there."""

import os
import re
import threading
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from proctor.observing.states import (
    CACHES,
    OF_FOLDERS,
    Aspect,
    PathState,
    Stamps,
    States,
    stamps_of,
)

NO_FILES = (b"/proc/", b"/sys/", b"/dev/")
SHARED_MEMORY = b"/dev/shm/"
IN_CACHE = re.compile(b"|".join(map(re.escape, CACHES)))
OPEN_MPI_SESSION = re.compile(
    rb"^/dev/shm/(open_mpi|vader_segment|sm_segment)\.|/ompi\.%s(\.[^/]+)?\.%d/"
    % (re.escape(os.fsencode(os.uname().nodename.partition(".")[0])), os.geteuid())
)
"""What every launch of Open MPI makes and removes. It would tie each MPI test to all others."""
MOST_REAL_PATHS = 100_000
NO_JOBS: frozenset[int] = frozenset()


class Input(NamedTuple):
    path: bytes
    """Absolute, with its links unresolved, since they may lead elsewhere next time."""
    aspect: Aspect
    state: PathState
    writers: tuple[int, ...] = ()
    """The numbers of the jobs that made it so from nothing, earlier in this run."""


class _Finding(NamedTuple):
    """An input as one job found it. Another may take it while the file has the same stamps."""

    found: Input
    stamps: Stamps
    real: bytes
    real_folder: bytes


class Files:
    """The files of a run: who has written each, by its real path, and how it was last found.

    The threads of all jobs use it at once.
    """

    def __init__(self, states: States) -> None:
        self.states = states
        self.before_additions: dict[bytes, PathState] = {}
        """The first state of each file that was written to without being emptied."""
        self.binders: dict[bytes, set[int]] = defaultdict(set)
        """The jobs that have tried to bind each port, or each name of a socket that is no file."""
        self.serving: set[int] = set()
        """The jobs that have ended, and may have a process left."""
        self._stamps_before_additions: dict[bytes, Stamps] = {}
        self._lock = threading.Lock()
        self._makers: dict[bytes, frozenset[int]] = {}
        """The job that last replaced each file, and those that have added to it since."""
        self._writers: dict[bytes, set[int]] = defaultdict(set)
        self._fillers: dict[bytes, set[int]] = defaultdict(set)
        """For each folder that a job has made, the jobs that have written in it."""
        self._findings: dict[tuple[bytes, Aspect], _Finding] = {}
        self._ignored: tuple[bytes, ...] = ()
        self.real_path = lru_cache(MOST_REAL_PATHS)(self._real_path)
        self.made_links = lru_cache(MOST_REAL_PATHS)(self._made_links)
        self._real_folder = lru_cache(MOST_REAL_PATHS)(os.path.realpath)

    def ignore(self, folder: os.PathLike[str]) -> None:
        self._ignored += (os.fsencode(os.path.realpath(folder)) + b"/",)

    def forget_paths(self) -> None:
        """Drops all that was found through paths, since a call may change where they lead."""
        self.made_links.cache_clear()
        self._real_folder.cache_clear()
        self.real_path.cache_clear()
        self._findings.clear()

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
                self._stamps_before_additions[real] = stamps_of(real)
            self._note_write(real, job)

    def share(self, found: Input, stamps: Stamps, real: bytes) -> None:
        """Keeps an input for later jobs. `stamps` must have been taken before its state."""
        folder = real.rpartition(b"/")[0]
        self._findings[found.path, found.aspect] = _Finding(found, stamps, real, folder)

    def found_earlier(self, key: tuple[bytes, Aspect]) -> Input | None:
        """Returns a shared input, unless it has changed, or a job wrote it or made its folder.

        Jobs mostly use the same libraries, and a job waits while its input is described.
        """
        if finding := self._findings.get(key):
            found, stamps, real, folder = finding
            is_written = real in self._writers or folder in self._makers
            if not is_written and stamps_of(found.path) == stamps:
                return found
        return None

    def makers_of(self, real: bytes, aspect: Aspect) -> frozenset[int]:
        """Returns the jobs whose work alone a path holds. One older than the run has none."""
        makers = self._makers.get(real, NO_JOBS)
        return makers.union(self._fillers.get(real, ())) if aspect in OF_FOLDERS else makers

    def outputs(self) -> dict[bytes, set[int]]:
        """Returns the jobs that have written to each real path.

        With a slash at its end, the path stands for the names in a folder that a job has made.
        """
        with self._lock:
            found = {real: set(jobs) for real, jobs in self._writers.items()}
            for real in self.before_additions:
                if stamps_of(real) == self._stamps_before_additions[real]:
                    del found[real]  # As with a database that is opened for writing, and only read.
            return found | {folder + b"/": set(jobs) for folder, jobs in self._fillers.items()}

    def outputs_behind(self, path: bytes, aspect: Aspect) -> set[bytes]:
        """Returns the paths, as `outputs` has them, through which a job can change an input."""
        # Jobs that only write the same file do not depend on each other.
        if aspect is Aspect.OBSTACLE or not (real := self.real_path(path)):
            return set()
        return {path, real, real + b"/"} if aspect in OF_FOLDERS else {path, real}

    def _real_path(self, path: bytes, follows: bool = True) -> bytes | None:
        """Returns a path with its links resolved, or None if it is to be ignored."""
        if self._is_ignored(path):
            return None
        folder, _, name = path.rpartition(b"/")
        if name in (b"", b".", b"..") or (follows and os.path.islink(path)):
            real = os.path.realpath(path)
        else:
            real = self._real_folder(folder or b"/").rstrip(b"/") + b"/" + name
        return None if real != path and self._is_ignored(real) else real

    def _made_links(self, path: bytes) -> tuple[bytes, ...]:
        """Returns the links that jobs have made among a path and its folders, as real paths."""
        folder = path.rpartition(b"/")[0]
        links: tuple[bytes, ...] = self.made_links(folder) if folder else ()
        place = self.real_path(path, False)
        return (*links, place) if place in self._makers and os.path.islink(path) else links

    def _note_write(self, real: bytes, job: int) -> None:
        self._writers[real].add(job)
        if (folder := real.rpartition(b"/")[0]) in self._makers:
            self._fillers[folder].add(job)

    def _is_ignored(self, path: bytes) -> bool:
        path += b"/"
        if OPEN_MPI_SESSION.search(path):
            return True
        if path.startswith(NO_FILES):
            return not path.startswith(SHARED_MEMORY)
        return path.startswith(self._ignored) or bool(IN_CACHE.search(path))
