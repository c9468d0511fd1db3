"""The port on which one GoogleTest process reports its events."""

import socket
from functools import partial

from proctor.execution.loop import Loop
from proctor.execution.peers import Peer, identify
from proctor.frameworks.gtest.stream import EventParser

MAX_UNKNOWN_PEERS = 8
READ_SIZE = 1 << 18


class Channel:
    """A death test opens a second connection, and a stranger may open any number."""

    def __init__(self, loop: Loop) -> None:
        self.pid = 0
        self._loop = loop
        self._listener = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            self._listener.bind(("127.0.0.1", 0))
            self._listener.listen(128)
        except OSError:
            self._listener.close()
            raise
        self.port: int = self._listener.getsockname()[1]
        self._open: dict[socket.socket, EventParser] = {}
        self._trusted: EventParser | None = None
        self._unknown: list[EventParser] = []
        self._frozen = False
        self._turned_away = False
        loop.watch(self._listener.fileno(), self._accept)

    @property
    def trusted(self) -> bool:
        """The events are known to come from the test's own processes."""
        return self._trusted is not None

    @property
    def events(self) -> EventParser | None:
        """None if there are none yet, or several that cannot be told apart."""
        if self._trusted:
            return self._trusted
        speaking = [parser for parser in self._unknown if parser.trace.started]
        return speaking[0] if len(speaking) == 1 and not self._turned_away else None

    def drain(self) -> None:
        self._accept()
        for connection in list(self._open):
            while connection in self._open and self._read(connection) and not self._frozen:
                pass

    def freeze(self) -> None:
        """What the process does after we have decided to end it is no evidence."""
        self.drain()
        self._frozen = True

    def close(self) -> None:
        self.drain()
        for connection in [*self._open, self._listener]:
            self._close(connection)

    def _accept(self) -> int:
        for _ in range(128):
            try:
                connection, _ = self._listener.accept()
            except OSError:
                break
            peer = identify(connection, self.pid)
            crowded = len(self._unknown) >= MAX_UNKNOWN_PEERS
            if peer is Peer.STRANGER or (peer is Peer.UNKNOWN and crowded):
                self._turned_away |= peer is Peer.UNKNOWN
                connection.close()
                continue
            connection.setblocking(False)
            parser = self._open[connection] = EventParser()
            if peer is Peer.UNKNOWN:
                self._unknown.append(parser)
            elif not self._trusted:
                self._trusted = parser
            self._loop.watch(connection.fileno(), partial(self._read, connection))
            self._read(connection)
        return 0

    def _read(self, connection: socket.socket) -> int:
        parser = self._open[connection]
        try:
            data = connection.recv(READ_SIZE)
        except BlockingIOError:
            return 0
        except OSError:
            data = b""
        if not data:
            self._close(connection)
            if not parser.trace.started:
                self._discard(parser)
        elif not self._frozen and (parser is self._trusted or not self._trusted):
            parser.feed(data)
        return len(data)

    def _discard(self, silent: EventParser) -> None:
        if silent is self._trusted:
            self._trusted = None
        elif silent in self._unknown:
            self._unknown.remove(silent)

    def _close(self, connection: socket.socket) -> None:
        self._open.pop(connection, None)
        self._loop.forget(connection.fileno())
        connection.close()
