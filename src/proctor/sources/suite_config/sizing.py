"""How many ranks, nodes and GPUs a test takes, and whether the machine has that many GPUs."""

from typing import NamedTuple

from proctor.model.test import ALL_GPUS, Needs
from proctor.sources.suite_config.machine import Machine
from proctor.sources.suite_config.project import Project
from proctor.sources.suite_config.records import TestEntry


class Size(NamedTuple):
    ranks: int
    nodes: int
    gpus: int
    """On each node; 0 if it needs none."""
    names_gpus: bool

    @property
    def ranks_per_node(self) -> int:
        return -(-self.ranks // self.nodes)

    @property
    def slots_per_node(self) -> int:
        """How many ranks the launcher puts on a node before it goes to the next."""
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
    """Under `--gpus`, a test gets all that it names, and a device for each of its ranks."""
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
    remedy = f'; if it needs none, set "num_gpus": 0, and if there are more, {_count(project)}'
    return f"too few GPUs: it needs {needed} on a node, and there are {machine.gpus}{remedy}"


def _count(project: Project) -> str:
    return (
        "list them in --gpus"
        if project.asked.resources.gpus
        else f"set {project.preset.gpu_count_variable}"
    )
