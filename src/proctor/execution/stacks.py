"""Saving the stacks of a hung test's processes, without blocking the loop."""

import os
import signal
import tempfile
from typing import IO

from proctor.evidence import debuggers
from proctor.execution.spawn import Refusal, Spawner, Variables
from proctor.model.command import Command
from proctor.support import processes, tools

TIME_LIMIT = 10.0
MPI_PLUMBING = (b"rank-supervisor", b"orted", b"prted", b"hydra_pmi_proxy")


class StackDump:
    def __init__(self, pids: list[int], spawner: Spawner, exempt: set[int], now: float) -> None:
        """Prepares to run a debugger on each pid. A debugger is in `exempt` until it is reaped."""
        self._debugger = debuggers.command()
        self._waiting = pids if self._debugger else []
        self._spawner = spawner
        self._exempt = exempt
        self._deadline = now + TIME_LIMIT
        self._running: list[int] = []
        self._files: list[tuple[str, IO[bytes]]] = []

    def advance(self, now: float) -> bool:
        """Starts the next debuggers, and returns whether all stacks are saved or given up."""
        self._running = [pid for pid in self._running if pid in self._exempt]
        if now >= self._deadline:
            self.abandon()
            return True
        while self._waiting and len(self._running) < debuggers.AT_ONCE:
            self._start(self._waiting.pop())
        return not self._running

    def abandon(self) -> None:
        self._waiting = []
        processes.send((pid for pid in self._running if pid in self._exempt), signal.SIGKILL)

    def text(self) -> bytes:
        if not self._debugger:
            return b"\n" + debuggers.NONE_INSTALLED
        parts = []
        for title, file in self._files:
            with file:
                file.seek(0)
                stack = debuggers.with_advice(file.read(debuggers.MAX_BYTES_EACH))
            parts += [f"\n[proctor: stack of {title}]\n".encode(), stack]
        return b"".join(parts)

    def _start(self, pid: int) -> None:
        if not (self._debugger and processes.is_running(pid)):
            return
        if processes.read(pid, "comm").strip() in MPI_PLUMBING:
            return
        argv = (*self._debugger, str(pid))
        env = Variables(tools.without_sanitizers(os.environ) | {"DEBUGINFOD_URLS": ""})
        try:
            file = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed in `text`)
            self._files.append((f"process {pid}: {processes.command_line(pid)}", file))
            debugger = self._spawner.start(Command(argv), argv, env, file.fileno())
        except (OSError, Refusal):
            return
        self._exempt.add(debugger)
        self._running.append(debugger)
