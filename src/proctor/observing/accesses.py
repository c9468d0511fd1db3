"""Keeps the inputs of each observed job: the files that it used, and had not made itself.

Every method is called while the job's system call is held, so the files are as it will find them.
"""

import os
import re

from proctor.observing.files import Files, Input
from proctor.observing.states import (
    MISSING,
    MOST_BYTES_AT_ONCE,
    Aspect,
    PathState,
    are_settled,
    stamps_of,
)

SOCKETS = b"/(sockets)/"
"""A made-up folder for the addresses that are no files. It ties a client to its server's job."""
LAST_NUMBER = re.compile(rb"\d+(?=[^\d/]*$)")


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
        if not follows and os.path.islink(path):
            self._files.forget_paths()

    def create(self, path: bytes, is_temporary: bool = False) -> None:
        """Takes a call that fails if the path exists. A temporary name is not tried again."""
        exists = os.path.lexists(path)
        if exists or not is_temporary:
            self.look_for(path)
        if not exists:
            self.replace(path)

    def create_link(self, path: bytes) -> None:
        self.create(path)
        self._files.forget_paths()

    def rename(self, old: bytes, new: bytes, may_replace: bool) -> None:
        self.read(old)
        if not os.path.lexists(old):
            return
        if not may_replace or _is_folder(old) or _is_folder(new):
            self.look_for(new)
        if _is_folder(new):
            self._note(new, Aspect.EMPTINESS)
        if not os.path.lexists(new) or (may_replace and _gives_way(new, old)):
            self._move((old, new))

    def exchange(self, one: bytes, other: bytes) -> None:
        self.read(one)
        self.read(other)
        if os.path.lexists(one) and os.path.lexists(other):
            self._move((one, other), (other, one))

    def serve(self, address: bytes | None) -> None:
        """Takes a `bind`, after which the job's server may answer at a path or another address."""
        if address and address.startswith(b"/"):
            self.create(address)
        elif address:
            self._files.binders[address].add(self._number)

    def connect(self, address: bytes | None) -> None:
        if address and address.startswith(b"/"):
            self.look_for(address)
        elif address and (servers := self._files.serving & self._files.binders.get(address, set())):
            key = SOCKETS + address, Aspect.KIND
            self.inputs.setdefault(key, Input(*key, PathState("s"), tuple(servers)))

    def remove(self, path: bytes, as_folder: bool) -> None:
        self.look_for(path)
        if as_folder != _is_folder(path):
            return
        if as_folder:
            self._note(path, Aspect.EMPTINESS)
            if os.listdir(path):
                return
        self.replace(path)

    def _move(self, *moves: tuple[bytes, bytes]) -> None:
        """Takes each move as a copy of all that is at the first path, and then its removal."""
        inside = [(old, new, self._read_tree(old)) for old, new in moves]
        files = self._files
        for old, new, names in inside:
            moves_paths = _is_folder(old) or os.path.islink(old)
            for path in new, old:
                self.replace(path)
                if names and (real := files.real_path(path, False)):
                    for name in names:
                        files.replace(real + name, self._number)
            if moves_paths:
                files.forget_paths()

    def _read_tree(self, folder: bytes) -> list[bytes]:
        """Reads all that is below a folder, and returns its paths from there, such as `/a/b`."""
        if not _is_folder(folder):
            return []
        self.list_names(folder)
        found: list[bytes] = []
        for name in os.listdir(folder):
            self.read(folder + b"/" + name)
            below = self._read_tree(folder + b"/" + name)
            found += (b"/" + name + rest for rest in (b"", *below))
        return found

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
        if found := files.found_earlier(key):
            self.inputs[key] = found
            return aspect is Aspect.CONTENTS
        if not (real := files.real_path(path)):
            return False
        if real != path and (links := files.made_links(path)):
            # They may be gone or lead elsewhere after the run, so what is behind them counts.
            self._follow_makers_of(links)
            self._note(real, aspect)
            return False
        makers = files.makers_of(real, aspect)
        if makers == {self._number}:
            if real == path or not os.path.islink(path):
                return False
            aspect = Aspect.KIND  # The file is its own, but the link to it is not.
        stamps = stamps_of(path)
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
        self.inputs.setdefault((path, aspect), found)
        # Stamps say nothing of the links on the way.
        if aspect is not Aspect.PLACE and are_settled(stamps):
            files.share(found, stamps, real)
        return aspect is Aspect.CONTENTS

    def _follow_makers_of(self, links: tuple[bytes, ...]) -> None:
        """Notes the links that other jobs have made, so that the job comes after those."""
        for link in links:
            if writers := tuple(self._files.makers_of(link, Aspect.KIND) - {self._number}):
                key = link, Aspect.KIND
                self.inputs.setdefault(key, Input(*key, self._files.states.now(*key), writers))


def _is_folder(path: bytes) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _gives_way(path: bytes, to: bytes) -> bool:
    """Whether a rename can replace what is at a path: a file by a file, or an empty folder."""
    if _is_folder(path):
        return _is_folder(to) and not os.listdir(path)
    return not _is_folder(to)
