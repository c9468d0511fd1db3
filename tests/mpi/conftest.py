import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness import (
    CACHE,
    PROGRAMS,
    clean_environment,
    compile_program,
    generic_config,
    is_alive,
    wait_until,
)

LOOPBACK = {
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "UCX_NET_DEVICES": "lo",
    # Over UCX's TCP, MPICH sometimes hangs in MPI_Finalize.
    "UCX_TLS": "self,sysv",
}


def open_mpi_5():
    """Returns its prefix. scripts/test makes it with micromamba, which only CI is sure to have."""
    prefix = CACHE / "openmpi5"
    if not prefix.exists() and not os.environ.get("CI"):
        pytest.skip("install micromamba and run scripts/test to get Open MPI 5")
    return prefix


def compile_for_open_mpi_5(source):
    prefix = open_mpi_5()
    libraries = f"{prefix}/lib/libmpi.so", f"-Wl,-rpath,{prefix}/lib", "-lgtest", "-pthread"
    return compile_program(source, "-g", f"-idirafter{prefix}/include", libraries=libraries)


class Suite:
    """Runs tests of programs/ranks.cpp from a suite config, with one MPI or the other."""

    def __init__(self, proctor, flavour):
        self.proctor, self.flavour = proctor, flavour
        self.pid_file = proctor.folder / "pids"
        self.env = dict(LOOPBACK)
        self.config = {}
        self.flags = ["--no-build", *(["--mpich"] if flavour == "mpich" else [])]

    def program(self, flavour=None):
        compiler = f"mpicxx.{flavour or self.flavour}"
        return str(compile_program("ranks.cpp", "-DOMPI_SKIP_MPICXX", compiler=compiler))

    def start(self, *flags, real=True, **tests):
        """Each test is its filter, or its keys."""
        block = {
            "binary": self.program(),
            "num_ranks": 3,
            "timeout": 100,
            "env_variables": {"PIDS": str(self.pid_file)},
            "tests": [
                {"name": name, **({"test_filter": test} if isinstance(test, str) else test)}
                for name, test in tests.items()
            ],
        }
        config = generic_config(block, suite="mpi") | self.config
        (self.proctor.folder / "suite.json").write_text(json.dumps(config))
        arguments = "-c", "suite.json", *self.flags, *flags
        return self.proctor.start_run(*arguments, env=self.env, real=real)

    def run(self, *flags, **tests):
        return self.proctor.finish(self.start(*flags, real=False, **tests), timeout=240)

    def pids(self):
        return self.pid_file.read_text().split() if self.pid_file.exists() else []

    def survivors(self):
        return list(filter(is_alive, self.pids()))

    def wait_for_hang(self, ranks=3):
        """Each rank that hangs notes itself and a child in another session."""
        wait_until(lambda: len(self.pids()) == 2 * ranks, 90)


class Cluster:
    """Two hosts behind programs/fake_rsh.py, put into a suite's hostfile."""

    HOSTS = ("127.0.0.2", "127.0.0.3")

    def __init__(self, suite, socket):
        self.socket = socket
        agent = socket.with_name("rsh")
        call = [sys.executable, "-IS", str(PROGRAMS / "fake_rsh.py"), "call", str(socket)]
        agent.write_text(f'#!/bin/sh\nexec {shlex.join(call)} "$@"\n')
        agent.chmod(0o755)
        hostfile = suite.proctor.folder / "hosts"
        hostfile.write_text("".join(f"{host}\n" for host in self.HOSTS))
        suite.env |= {
            "RCCL_TEST_MPI_HOSTFILE": hostfile,
            "OMPI_MCA_plm_rsh_agent": agent,
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
            # Open MPI 5's names for the same.
            "PRTE_MCA_plm_ssh_agent": agent,
            "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
            "HYDRA_LAUNCHER": "rsh",
            "HYDRA_LAUNCHER_EXEC": agent,
            "HYDRA_IFACE": "lo",
        }

    def hide(self, host, folder):
        Path(f"{self.socket}.{host}").write_text(str(folder))

    def take_down(self, host):
        Path(f"{self.socket}.{host}").write_text("")


@pytest.fixture(params=["openmpi", "mpich"])
def suite(request, proctor):
    return Suite(proctor, request.param)


@pytest.fixture
def open_mpi(proctor):
    return Suite(proctor, "openmpi")


@pytest.fixture
def cluster(suite):
    # A socket's path holds about 100 bytes, which pytest's own folders may exceed.
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        serve = [sys.executable, PROGRAMS / "fake_rsh.py", "serve", socket]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(serve, env=clean_environment(), **pipes) as daemon:
            assert daemon.stdout.readline() == b"ready\n"
            yield Cluster(suite, socket)
