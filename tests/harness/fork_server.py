"""Loads proctor once, then forks for each call that `forking.py` sends over a socket.

A call is JSON with `script`, `arguments`, `folder` and `environment`, and the descriptors of its
output. The server answers with the child's pid, and later with its exit code.
"""

import contextlib
import ctypes
import gc
import json
import os
import pkgutil
import runpy
import socket
import sys
from importlib import import_module
from pathlib import Path

LARGEST_CALL = 1 << 20


def load_proctor():
    for module in pkgutil.walk_packages(import_module("proctor").__path__, "proctor."):
        if module.name != "proctor.__main__":
            # A call that needs a broken module meets the error itself.
            with contextlib.suppress(Exception):
                import_module(module.name)
    gc.freeze()


def serve(connection):
    """Returns a call and its descriptors in each child. The server exits when the socket closes."""
    while True:
        message, descriptors, _, _ = socket.recv_fds(connection, LARGEST_CALL, 2)
        with contextlib.suppress(ChildProcessError):
            os.wait()
        if not message:
            os._exit(0)
        pid = os.fork()
        if pid == 0:
            connection.close()
            return json.loads(message), descriptors
        for descriptor in descriptors:
            os.close(descriptor)
        connection.send(b"%d" % pid)
        # The child is reaped with the next call, so until then its pid is safe to signal.
        end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        connection.send(b"%d" % (end.si_status if end.si_code == os.CLD_EXITED else -end.si_status))


def replace_environment(variables):
    """Sets the variables as an exec would, which includes /proc/self/environ."""
    os.environ.clear()
    os.environ.update(variables)
    fields = Path("/proc/self/stat").read_text().rpartition(") ")[2].split()
    start, end = int(fields[47]), int(fields[48])
    block = os.fsencode("".join(f"{name}={value}\0" for name, value in variables.items()))
    assert len(block) <= end - start
    ctypes.memmove(start, block.ljust(end - start, b"\0"), end - start)


def become_proctor(call, descriptors):
    for number, descriptor in enumerate(descriptors, start=1):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(call["folder"])
    replace_environment(call["environment"])
    sys.argv[1:] = call["arguments"]
    if script := call["script"]:
        sys.path[0] = os.path.dirname(script)
        sys.orig_argv[1:] = [script, *call["arguments"]]
        runpy.run_path(script, run_name="__main__")
    else:
        sys.path[0] = os.getcwd()
        sys.orig_argv[1:] = ["-m", "proctor", *call["arguments"]]
        runpy.run_module("proctor", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    load_proctor()
    become_proctor(*serve(socket.socket(fileno=int(sys.argv[1]))))
