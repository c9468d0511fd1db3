"""Passes a rank's standard output on to its launcher, and keeps a copy for proctor to read."""

import os
import select
import time
from contextlib import suppress

STDOUT, STDERR = 1, 2
READ_SIZE = 1 << 16
KEPT_WHOLE = 1 << 20
"""After this many bytes, only the pieces near a keyword of the framework are copied."""
MOST_KEPT = 1 << 30
BEFORE_A_KEYWORD = 4096
LONGEST_KEYWORD = 100
MOST_TURNS = 256
PATIENCE = 2.0
"""Seconds to wait at the end for a launcher that takes no more output."""


class Relay:
    """Stands between a rank and its standard output: a terminal if that is one, or else a pipe."""

    def __init__(self, path: str, keywords: tuple[bytes, ...]) -> None:
        self._copy = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        self._keywords = keywords
        self._source: int | None
        self._source, self._rank_end = _terminal() if os.isatty(STDOUT) else os.pipe()
        os.set_blocking(self._source, False)
        self._unsent = b""
        self._uncopied = b""
        self._last_bytes = b""
        self._copied = 0
        self._follows_keyword = False

    def attach(self) -> None:
        """Makes the relay the standard output. Call it in the rank's process."""
        if os.path.sameopenfile(STDOUT, STDERR):
            os.dup2(self._rank_end, STDERR)
        os.dup2(self._rank_end, STDOUT)

    def detach(self) -> None:
        """Leaves the writing end to the rank, once that has started."""
        os.close(self._rank_end)

    def awaited(self) -> dict[int, int]:
        """Returns the descriptor and the poll event after which `pass_on` can go on."""
        if self._unsent:
            return {STDOUT: select.POLLOUT}
        return {} if self._source is None else {self._source: select.POLLIN}

    def pass_on(self) -> bool:
        """Moves output without blocking. Returns whether more is waiting."""
        for _ in range(MOST_TURNS):
            if not (self._unsent or self._receive()):
                return False
            if not self._send():
                break
        return True

    def drain(self) -> None:
        """Moves what the rank has left behind. The copy gets it even if the launcher does not."""
        deadline = time.monotonic() + PATIENCE
        while self.pass_on() and time.monotonic() < deadline:
            select.select([], [STDOUT], [], 0.05)
        for _ in range(MOST_TURNS):
            if not self._receive():
                return

    def _receive(self) -> bool:
        if self._source is None:
            return False
        try:
            self._unsent = os.read(self._source, READ_SIZE)
        except BlockingIOError:
            return False
        except OSError:
            self._unsent = b""  # A terminal has no other way to say that its writers have gone.
        if self._unsent:
            self._keep(self._unsent)
        else:
            self._close()
        return bool(self._unsent)

    def _send(self) -> bool:
        if not select.select([], [STDOUT], [], 0)[1]:
            return False
        try:
            self._unsent = self._unsent[os.write(STDOUT, self._unsent[: select.PIPE_BUF]) :]
        except BlockingIOError:
            return False
        except OSError:
            # The launcher has gone, and the rank is to notice that as it would without us.
            self._receive()
            self._unsent = b""
            self._close()
        return True

    def _keep(self, data: bytes) -> None:
        data = self._uncopied + data
        # A keyword may have begun at the end of the last piece.
        near = self._last_bytes + data
        self._last_bytes = data[-LONGEST_KEYWORD:]
        has_keyword = self._copied < KEPT_WHOLE or any(
            keyword in near for keyword in self._keywords
        )
        if (has_keyword or self._follows_keyword) and self._copied < MOST_KEPT:
            with suppress(OSError):
                self._copied += os.write(self._copy, data)
            self._uncopied = b""
        else:
            self._uncopied = data[-BEFORE_A_KEYWORD:]
        self._follows_keyword = has_keyword

    def _close(self) -> None:
        if self._source is not None:
            os.close(self._source)
            self._source = None


def _terminal() -> tuple[int, int]:
    """Returns both ends of a terminal like the standard output, which alone changes newlines."""
    import termios

    ours, theirs = os.openpty()
    settings = termios.tcgetattr(STDOUT)
    settings[1] &= ~termios.OPOST
    termios.tcsetattr(theirs, termios.TCSANOW, settings)
    return ours, theirs
