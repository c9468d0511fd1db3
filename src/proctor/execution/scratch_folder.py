"""The temporary folder for the files of all watched processes. One for each would slow them."""

import os
import shutil
import signal
import threading
import time
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from proctor.execution import guard
from proctor.support import scratch

GATHERING = 0.02
"""Seconds between removals, so that the thread does not wake for each quick process."""


class ScratchFolder:
    """Names files that no other user can find, and removes them in a thread.

    ext4 writes out a file that a program has truncated, and removing it then waits for the disk.
    """

    def __init__(self) -> None:
        self.root = self.path = scratch.lasting_folder()
        guard.at_exit.append(partial(shutil.rmtree, self.root, ignore_errors=True))
        if os.geteuid() == 0:
            # A program may give up its rights, so its files are hidden by their names instead.
            os.chmod(self.root, 0o711)
            self.path = self.new_stem()
            os.mkdir(self.path)
            os.chmod(self.path, 0o733)
        self._discarded: SimpleQueue[list[str]] = SimpleQueue()
        threading.Thread(target=self._remove_discarded, daemon=True).start()

    def new_stem(self) -> str:
        """Returns the start of the paths of one process's files."""
        return f"{self.path}/{os.urandom(12).hex()}"

    def discard(self, files: list[str], folders: list[str]) -> None:
        """Removes the files soon, and the folders now, since the next test may need their room."""
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        if files:
            self._discarded.put(files)

    def _remove_discarded(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            if self._discarded.empty():
                time.sleep(GATHERING)
            for path in self._discarded.get():
                with suppress(OSError):
                    os.unlink(path)
