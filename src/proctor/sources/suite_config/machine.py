"""The GPUs, cores and hosts that a config's tests can use, and how many of them each takes."""

import os
import re
import shutil
from contextlib import suppress
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import NamedTuple

from proctor.model.errors import ProctorError
from proctor.model.recipe import ALL_GPUS, Needs
from proctor.sources.suite_config.project import Project
from proctor.sources.suite_config.records import TestEntry
from proctor.support import tools
from proctor.support.gpus import CUDA, HIP, ROCR, find
from proctor.support.text import read_text

PROBE_SECONDS = 30
THREADS_OF_CORE = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"


class Hosts(NamedTuple):
    names: tuple[str, ...] = ()
    file: str | None = None


class Machine:
    """Finds out what this machine has, each fact only when a test needs it."""

    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def stated_gpus(self) -> int | None:
        """Returns the number of GPUs on a node, if the user has given it."""
        if self._project.asked.resources.gpus and not self._project.asked.resources.slurm:
            return len(find(self._project.asked.resources.gpus).ids)
        variable = self._project.preset.gpu_count_variable
        if not (count := os.environ.get(variable, "").strip()):
            return None
        if not re.fullmatch(r"[0-9]{1,6}", count):
            raise ProctorError(f"{variable} is {count!r}; set it to a number of GPUs, or unset it")
        return int(count)

    @cached_property
    def found_gpus(self) -> int | None:
        """Returns the number of GPUs on a node, or None if nothing tells, as on a login node."""
        if self.stated_gpus is not None:
            return self.stated_gpus
        for variable in (HIP, ROCR, CUDA):
            if devices := os.environ.get(variable, "").strip():
                return sum(word.strip() not in ("", "-1") for word in devices.split(","))
        if count := self._ask_rocminfo():
            return count
        with suppress(ProctorError):
            return len(find("auto").ids)
        return None

    @property
    def gpus(self) -> int:
        return self._project.preset.assumed_gpus if self.found_gpus is None else self.found_gpus

    def _ask_rocminfo(self) -> int:
        rocm = self._project.toolchain.get("ROCM_PATH")
        program = (rocm and shutil.which(f"{rocm}/bin/rocminfo")) or shutil.which("rocminfo")
        if not program:
            return 0
        try:
            answer = tools.run([program], timeout=PROBE_SECONDS).stdout
        except ProctorError as error:
            self._project.warn(f"cannot count GPUs with rocminfo: {error}")
            return 0
        return len(re.findall(rb"Device Type:\s+GPU\b", answer))

    @cached_property
    def cores(self) -> int:
        """Returns the number of cores as Open MPI counts them: a core's threads are one."""
        threads = os.sched_getaffinity(0)
        with suppress(OSError):
            return len({Path(THREADS_OF_CORE.format(number)).read_bytes() for number in threads})
        return len(threads)

    @cached_property
    def hosts(self) -> Hosts:
        if self._project.config.auto_detect_hosts and os.environ.get("SLURM_JOB_ID"):
            return Hosts(_allocated_hosts())
        variable = self._project.preset.hostfile_variable
        if named := os.environ.get(variable):
            if not os.path.isfile(named):
                raise ProctorError(f"{variable} names {named}, which is not a file; correct it")
            return read_hostfile(named)
        default = os.path.expanduser("~/.mpi_hostfile")
        return read_hostfile(default) if os.path.isfile(default) else Hosts()

    @property
    def allocated_nodes(self) -> int:
        """Returns the number of nodes that `mpirun` can use when it is given no hosts."""
        count = os.environ.get("SLURM_JOB_NUM_NODES", "")
        return int(count) if count.isdecimal() else 1


def read_hostfile(path: str | Path) -> Hosts:
    lines = [line.partition("#")[0].split() for line in read_text(path).splitlines()]
    return Hosts(host_names([words[0] for words in lines if words]), os.path.abspath(path))


def host_names(items: list[str]) -> tuple[str, ...]:
    """Returns the distinct hosts of items such as `node1` and `node1:8`."""
    return tuple(dict.fromkeys(re.sub(r":\d+(:.*)?$", "", item) for item in items if item))


def _allocated_hosts() -> tuple[str, ...]:
    answer = tools.run(["scontrol", "show", "hostnames"], timeout=PROBE_SECONDS)
    names = host_names(answer.stdout.decode(errors="replace").split())
    if answer.code or not names:
        raise ProctorError(
            "auto_detect_hosts: `scontrol show hostnames` named no host; run inside an allocation, "
            f"or unset SLURM_JOB_ID\n{tools.excerpt(answer.stderr)}".rstrip()
        )
    return names


class Size(NamedTuple):
    """The ranks, nodes and GPUs of one test."""

    ranks: int
    nodes: int
    gpus: int
    """The GPUs on each node; 0 if it needs none."""
    names_gpus: bool

    @property
    def ranks_per_node(self) -> int:
        return ceil(self.ranks / self.nodes)

    @property
    def slots_per_node(self) -> int:
        """Returns how many ranks the launcher puts on a node before it goes to the next."""
        if self.nodes > 1 and not self.names_gpus:
            return self.ranks_per_node
        return max(self.gpus, self.ranks_per_node)


def is_launched(test: TestEntry) -> bool:
    return not test.is_pytest and (test.num_ranks or 1) != 1


def wants_gpus(test: TestEntry, project: Project, machine: Machine) -> bool:
    if isinstance(test.num_gpus, int):
        return test.num_gpus > 0
    return project.preset.needs_gpus or test.num_ranks == "auto" or bool(machine.stated_gpus)


def size_of(test: TestEntry, project: Project, machine: Machine) -> Size:
    if isinstance(test.num_gpus, int):
        gpus = test.num_gpus
    elif project.tentative:
        gpus = 2  # Any number above 1 keeps an "auto" test whole on every machine.
    else:
        gpus = machine.gpus if wants_gpus(test, project, machine) else 0
    names_gpus = isinstance(test.num_gpus, int)
    if not is_launched(test):
        return Size(1, 1, gpus, names_gpus)
    nodes = test.num_nodes or 1
    ranks = test.num_ranks if isinstance(test.num_ranks, int) else max(gpus, 1) * nodes
    return Size(ranks, min(nodes, ranks), gpus, names_gpus)


def needs_of(test: TestEntry, size: Size, project: Project) -> Needs:
    """Returns a test's needs. Under `--gpus`, it gets all that it names, and one for each rank."""
    usual = project.asked.resources.gpus_per_test
    if test.num_gpus == 0:
        gpus = 0
    elif size.names_gpus:
        gpus = max(size.gpus, size.ranks_per_node)
    elif test.num_gpus is None and isinstance(usual, int):
        gpus = max(usual, size.ranks_per_node)
    elif test.num_gpus == "auto" or usual or project.preset.needs_gpus:
        gpus = ALL_GPUS
    else:
        gpus = size.ranks_per_node
    return Needs(slots=size.ranks, nodes=size.nodes, gpus=gpus)


def gpu_shortage(test: TestEntry, size: Size, project: Project, machine: Machine) -> str | None:
    """Returns why the machine has too few GPUs for a test, if it has."""
    if project.asked.resources.slurm or not wants_gpus(test, project, machine):
        return None
    if project.asked.resources.gpus:
        needed = max(size.gpus, size.ranks_per_node)
    elif test.is_pytest and not size.names_gpus:
        return None
    elif size.nodes > 1 and size.names_gpus:
        needed = size.gpus
    else:
        needed = size.ranks_per_node
    if needed <= machine.gpus:
        return None
    if machine.found_gpus is None and size.ranks > 1 and machine.hosts.names:
        return None  # The GPUs are on other hosts.
    counting = _how_to_count_gpus(project)
    remedy = f'; if it needs none, set "num_gpus": 0, and if there are more, {counting}'
    return f"too few GPUs: it needs {needed} on a node, and there are {machine.gpus}{remedy}"


def _how_to_count_gpus(project: Project) -> str:
    return (
        "list them in --gpus"
        if project.asked.resources.gpus
        else f"set {project.preset.gpu_count_variable}"
    )
