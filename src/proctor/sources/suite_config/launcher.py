"""Chooses the launcher of a test with several ranks: which `mpirun`, its options, and the hosts."""

import os
import shutil

from proctor.launchers.base import variables_set_by
from proctor.launchers.known import MPIEXEC
from proctor.model.command import Dialect, Mpi
from proctor.model.errors import ProctorError
from proctor.sources.suite_config.flags import (
    MCA_FLAGS,
    Option,
    flag_name,
    join_launcher_options,
)
from proctor.sources.suite_config.machine import Hosts, Machine, Size, host_names, read_hostfile
from proctor.sources.suite_config.project import Project
from proctor.sources.suite_config.reading import ConfigEntry
from proctor.sources.suite_config.records import MpiArgs

OPEN_MPI_ONLY = (*MCA_FLAGS, "oversubscribe", "allow-run-as-root")
HOST_LIST_FLAGS = ("host", "hosts", "H")
HOSTFILE_FLAGS = ("hostfile", "machinefile", "f")
MAPPING_FLAGS = ("map-by", "ppn", "npernode", "N")


def launch_of(entry: ConfigEntry, size: Size, project: Project, machine: Machine) -> Mpi:
    mpich = project.asked.building.mpich
    options = _options(entry, project)
    own = [option for option in options if flag_name(option) in HOST_LIST_FLAGS + HOSTFILE_FLAGS]
    if project.tentative or project.asked.resources.slurm:
        hosts, placement = Hosts(), []
    elif own:
        hosts = _own_hosts(own[-1], entry, project)
        # The launcher starts in another folder than the one where a relative path was meant.
        placement = [(own[-1][0].partition("=")[0], hosts.file) if hosts.file else own[-1]]
    else:
        hosts = machine.hosts
        placement = _host_options(hosts, size, mpich)
    is_mapped = own or any(flag_name(option) in MAPPING_FLAGS for option in options)
    if not is_mapped and (hosts.file or (size.nodes > 1 and not hosts.names)):
        slots = size.slots_per_node
        placement.append(("-ppn", str(slots)) if mpich else ("--map-by", f"ppr:{slots}:node"))
    if not placement and _lacks_slots(size, options, project, machine):
        options.append(("--oversubscribe",))
    if not is_mapped and size.ranks <= size.slots_per_node * (size.nodes - 1):
        project.warn(
            f"{entry.place('num_gpus')}: at {size.slots_per_node} to a node, its {size.ranks} "
            f"ranks do not reach all {size.nodes} nodes; lower it"
        )
    words = tuple(word for option in options if option not in own for word in option)
    return Mpi(
        ranks=size.ranks,
        launcher=_program(project),
        dialect=Dialect.MPICH if mpich else Dialect.OPEN_MPI,
        options=words,
        placement=tuple(word for option in placement for word in option),
        hosts=hosts.names if hosts.file or own else hosts.names[: size.nodes],
        variables=variables_set_by(words, MPIEXEC),
    )


def launcher_shortage(mpi: Mpi, size: Size, project: Project, machine: Machine) -> str | None:
    """Returns why the machine cannot launch a test: no launcher, or too few hosts."""
    if not shutil.which(mpi.launcher):
        return f"there is no {mpi.launcher}; install Open MPI or MPICH, or correct paths.mpi_path"
    hosts = len(mpi.hosts) or machine.allocated_nodes
    if size.nodes > hosts and not project.asked.resources.slurm:
        return (
            f"too few hosts: it needs {size.nodes}, and there are {hosts}; name a hostfile in "
            f"{project.preset.hostfile_variable}, or use --slurm"
        )
    return None


def _lacks_slots(size: Size, options: list[Option], project: Project, machine: Machine) -> bool:
    """Returns whether Open MPI needs --oversubscribe.

    Given no hosts, it refuses to start more ranks than this machine has cores.
    """
    if project.tentative or project.asked.building.mpich or project.asked.resources.slurm:
        return False
    is_named = any("oversubscribe" in word.lower() for option in options for word in option)
    is_decided = is_named or _own_base(project) is not None
    return not is_decided and "SLURM_JOB_ID" not in os.environ and size.ranks > machine.cores


def _program(project: Project) -> str:
    prefix = project.configured_path("mpi_path")
    program = str(prefix / "bin" / "mpirun") if prefix else "mpirun"
    # Debian installs both MPIs side by side, and gives the plain name to Open MPI.
    if project.asked.building.mpich and shutil.which(f"{program}.mpich"):
        return f"{program}.mpich"
    return program


def _options(entry: ConfigEntry, project: Project) -> list[Option]:
    variable = project.preset.mpi_args_variable
    levels: list[tuple[str, MpiArgs | None]] = [
        ("mpi_args", _base(project)),
        *((entry.place("mpi_args"), level.mpi_args) for level in entry.levels),
        ("--mpi-args", project.asked.building.mpi_args),
        (variable, os.environ.get(variable)),
    ]
    words = [["--allow-run-as-root"] if os.geteuid() == 0 else []]
    expander = project.forgiving(project.variables)
    for place, given in levels:
        with project.reading(place):
            items = [given] if isinstance(given, str) else given or []
            words.append([word for item in items for word in expander.words(str(item))])
    unknown = OPEN_MPI_ONLY if project.asked.building.mpich else ()
    return [option for option in join_launcher_options(words) if flag_name(option) not in unknown]


def _own_base(project: Project) -> MpiArgs | None:
    given = project.config.mpi_args
    if isinstance(given, dict):
        return given.get(project.asked.building.system or "", given.get("default"))
    return given


def _base(project: Project) -> MpiArgs:
    if (given := _own_base(project)) is not None:
        return given
    return project.preset.mpich_args if project.asked.building.mpich else project.preset.mpi_args


def _own_hosts(option: Option, entry: ConfigEntry, project: Project) -> Hosts:
    value = option[1] if len(option) > 1 else option[0].partition("=")[2]
    if flag_name(option) not in HOSTFILE_FLAGS:
        return Hosts(host_names(value.split(",")))
    if not os.path.isfile(value):
        raise ProctorError(
            f"{project.file.name}: {entry.place('launcher options')}: the hostfile {value!r} is "
            f"not a file; correct it in mpi_args, --mpi-args or {project.preset.mpi_args_variable}"
        )
    return read_hostfile(value)


def _host_options(hosts: Hosts, size: Size, mpich: bool) -> list[Option]:
    if hosts.file:
        return [("-f" if mpich else "--hostfile", hosts.file)]
    listed = ",".join(f"{name}:{size.slots_per_node}" for name in hosts.names[: size.nodes])
    return [("-hosts" if mpich else "--host", listed)] if listed else []
