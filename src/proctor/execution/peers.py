"""Who is at the other end of a loopback connection. Any local user can reach such a port."""

import os
import socket
import struct
from enum import Enum

from proctor.support import processes

NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20
NLM_F_REQUEST = 1
ANY = 0xFFFFFFFF
UID_AND_INODE_OFFSET = 80


class Peer(Enum):
    TEST = "test"
    STRANGER = "stranger"
    UNKNOWN = "unknown"
    """It has closed already, or it is some other process of this user."""


def identify(connection: socket.socket, test_pid: int) -> Peer:
    try:
        uid, inode = _owner(connection)
    except (OSError, struct.error):
        return Peer.UNKNOWN
    if not inode:
        return Peer.UNKNOWN
    for pid in processes.with_descendants([test_pid]):
        if f"socket:[{inode}]" in processes.open_files(pid):
            return Peer.TEST
    return Peer.UNKNOWN if uid == os.geteuid() else Peer.STRANGER


def _owner(connection: socket.socket) -> tuple[int, int]:
    """Ask the kernel for one socket (sock_diag(7)); /proc/net/tcp would list them all."""
    (source, source_port), (target, target_port) = (
        connection.getpeername(),
        connection.getsockname(),
    )
    request = (
        struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, ANY)
        + struct.pack("!HH", source_port, target_port)
        + struct.pack("=16s16sIII", socket.inet_aton(source), socket.inet_aton(target), 0, ANY, ANY)
    )
    header = struct.pack("=IHHII", 16 + len(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + request)
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    if struct.unpack_from("=H", answer, 4)[0] != SOCK_DIAG_BY_FAMILY:
        return 0, 0
    uid, inode = struct.unpack_from("=II", answer, UID_AND_INODE_OFFSET)
    return uid, inode
