"""Stands in for ssh and sshd, so that "other hosts" can be tested on one machine.

    fake_rsh.py serve SOCKET          the daemon; it runs until its standard input closes
    fake_rsh.py call SOCKET [-x] HOST COMMAND...

The daemon starts the commands, so that, as on a real host, they are no descendants of the caller,
and nothing ends them when the caller dies. Each host has a name and a temporary folder of its own.
If the file SOCKET.HOST names a folder, that host sees an empty one in its place; if it is empty,
the host is down.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

# Each host's user namespace makes us root, which Open MPI 5's daemon would refuse.
LOGIN = {
    "PATH": os.environ["PATH"],
    "HWLOC_COMPONENTS": os.environ.get("HWLOC_COMPONENTS", ""),
    "PRTE_ALLOW_RUN_AS_ROOT": "1",
    "PRTE_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def serve(path):
    with tempfile.TemporaryDirectory() as scratch, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        print("ready", flush=True)
        threading.Thread(target=accept, args=(listener, path, scratch), daemon=True).start()
        sys.stdin.read()


def accept(listener, path, scratch):
    while True:
        connection = listener.accept()[0]
        threading.Thread(target=log_in, args=(connection, path, scratch), daemon=True).start()


def log_in(connection, path, scratch):
    request, descriptors, _, _ = socket.recv_fds(connection, 1 << 17, 3)
    host, command = json.loads(request)
    steps = [f"hostname {host}", "ulimit -S -l 64"]
    if (quirk := Path(f"{path}.{host}")).exists():
        hidden = quirk.read_text()
        down = f"{{ echo {host}: No route to host >&2; exit 255; }}"
        steps.append(f"mount -t tmpfs none {shlex.quote(hidden)}" if hidden else down)
    process = subprocess.Popen(
        ["unshare", "--map-root-user", "--uts", "--mount", "sh", "-c",
         f"{' && '.join(steps)} && {{ {command}; }}"],
        stdin=descriptors[0], stdout=descriptors[1], stderr=descriptors[2], start_new_session=True,
        env={**LOGIN, "HOME": scratch, "TMPDIR": tempfile.mkdtemp(dir=scratch)},
    )  # fmt: skip
    for descriptor in descriptors:
        os.close(descriptor)
    with connection, suppress(OSError):
        connection.sendall(b"%d" % process.wait())


def call(path, *words):
    host, *command = words[1:] if words[0] == "-x" else words
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        socket.send_fds(connection, [json.dumps([host, " ".join(command)]).encode()], [0, 1, 2])
        sys.exit(int(connection.recv(16) or 255))


{"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
