"""Starts proctor as a fork of an interpreter that has loaded it, which saves most of its start."""

import io
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

from harness.environment import clean_environment

# The loader and the interpreter read these as they start, so a fork cannot take other values.
START_UP_PREFIXES = ("LANG", "LC_", "LD_", "LOCPATH", "PYTHON", "TZ")
# Bytes: the most that a call's arguments and variables may take.
ROOM = 1 << 15


def start_up_variables(environment):
    return frozenset(item for item in environment.items() if item[0].startswith(START_UP_PREFIXES))


_idle_servers = {}
"""By the start-up variables that they have."""


def fork_also_with(**variables):
    """Gives calls with these start-up variables servers of their own, which pays for many calls."""
    _idle_servers.setdefault(start_up_variables(clean_environment(**variables)), deque())


fork_also_with()


def can_fork(arguments, environment):
    fits = len(json.dumps([arguments, environment])) < ROOM
    return fits and start_up_variables(environment) in _idle_servers


class Server:
    """A running fork_server.py. It serves one call at a time, and ends with this process."""

    def __init__(self, variables):
        self.variables = variables
        self.connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            # It gets no folder or variables of use, so a module that reads them on import is found
            # out. Its streams are of the same kinds as a call's.
            self._process = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("fork_server.py"), str(theirs.fileno())],
                cwd="/",
                env=dict(variables) | {"ROOM_FOR_VARIABLES": "." * ROOM},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )

    def receive_number(self):
        message = self.connection.recv(32)
        assert message, f"the fork server ended: {self._process.stderr.read().decode()}"
        return int(message)


def _take_server(variables):
    # Two take turns, so that consecutive calls hash strings differently, as two real starts do.
    idle = _idle_servers[variables]
    return idle.popleft() if len(idle) >= 2 else Server(variables)


class ForkedProcess:
    """A call of proctor, with the part of `subprocess.Popen` that waits for it and signals it."""

    def __init__(self, arguments, folder, environment, script=None):
        """It runs `python -m proctor`, or else the Python script with this path."""
        self.returncode = None
        self._arguments = arguments
        self._server = _take_server(start_up_variables(environment))
        call = {
            "script": script,
            "arguments": arguments,
            "folder": os.fspath(folder),
            "environment": environment,
        }
        self._readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        socket.send_fds(self._server.connection, [json.dumps(call).encode()], writers)
        for writer in writers:
            os.close(writer)
        self.pid = self._server.receive_number()

    def communicate(self, timeout):
        deadline = time.monotonic() + timeout
        outputs = {reader: io.BytesIO() for reader in self._readers}
        with selectors.DefaultSelector() as selector:
            for source in *self._readers, self._server.connection:
                selector.register(source, selectors.EVENT_READ)
            while selector.get_map():
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired(self._arguments, timeout)
                for key, _ in selector.select(deadline - time.monotonic()):
                    if key.fileobj is self._server.connection:
                        selector.unregister(key.fileobj)
                        self.returncode = self._server.receive_number()
                    elif chunk := os.read(key.fd, 1 << 16):
                        outputs[key.fd].write(chunk)
                    else:
                        selector.unregister(key.fd)
                        os.close(key.fd)
        _idle_servers[self._server.variables].append(self._server)
        return [_as_text(output.getvalue()) for output in outputs.values()]

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _as_text(output):
    return io.TextIOWrapper(io.BytesIO(output), errors="replace").read()
