"""The event loop: readable descriptors and signals."""

import os
import select
import signal
import time
from collections.abc import Callable

Reader = Callable[[], int]
"""Reads what is there, and returns how many bytes that was."""

LARGE_READ = 16 << 10
NAP = 0.002
LONGEST_DELAY = 0.008


class Loop:
    """Calls readers when their descriptors are ready. Signals wake only one loop in a process."""

    def __init__(self) -> None:
        self._poll = select.epoll()
        self._readers: dict[int, Reader] = {}
        self._unhurried: set[int] = set()
        self._wakeup, sender = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._alarm = select.poll()
        self._alarm.register(self._wakeup, select.POLLIN)
        self._poll.register(self._wakeup, select.EPOLLIN)
        self._is_flooded = False
        self._last_reading = 0.0
        signal.set_wakeup_fd(sender, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def watch(self, descriptor: int, reader: Reader, can_wait: bool = False) -> None:
        """Calls `reader` for input: at once or, if that `can_wait`, a few milliseconds later."""
        self._readers[descriptor] = reader
        self._poll.register(descriptor, select.EPOLLIN)
        if can_wait:
            self._unhurried.add(descriptor)

    def forget(self, descriptor: int) -> None:
        del self._readers[descriptor]
        self._unhurried.discard(descriptor)
        self._poll.unregister(descriptor)

    def turn(self, timeout: float) -> None:
        """Waits for input, a signal or the timeout."""
        ready = dict(self._poll.poll(max(timeout, 0)))
        if ready and timeout > NAP and not self._is_flooded and self._unhurried.issuperset(ready):
            # Quick tests write a few bytes at a time and then exit. A turn for each piece would
            # cost more than they do.
            has_signal = self._alarm.poll(NAP * 1000)
            now = time.monotonic()
            if has_signal and now < self._last_reading + LONGEST_DELAY:
                ready = {self._wakeup: select.EPOLLIN}
            else:
                ready, self._last_reading = dict(self._poll.poll(0)), now
        largest = 0
        for descriptor in ready:
            if descriptor == self._wakeup:
                os.read(descriptor, 4096)
            elif reader := self._readers.get(descriptor):
                largest = max(largest, reader())
        self._is_flooded = largest >= LARGE_READ
