"""Making an MPI job's launcher start its ranks on exactly the nodes that it has reserved."""

import re
import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from proctor.execution.jobs import Job
from proctor.model import Environment, Mpi, Recipe

NODE_NAME = "SLURMD_NODENAME"


def span(job: Job, devices: Mapping[str, Environment], job_id: str, gpus: int) -> Job:
    """`devices` has each node's GPU variables, in Slurm's order. Each has `gpus` or more."""
    mpi, nodes = job.recipe.mpi, list(devices)
    assert mpi
    slots = _ranks_on_a_node(mpi, len(nodes))
    hosts = ",".join(f"{node}:{slots}" for node in nodes)
    placed = ("-launcher", "slurm", "-hosts", hosts) if mpi.mpich else ("--host", hosts)
    recipe = replace(
        job.recipe, mpi=replace(mpi, placement=(*placed, *mpi.placement), hosts=tuple(nodes))
    )
    env = job.env + _launcher_variables(nodes, slots, job_id, gpus)
    if len(set(devices.values())) == 1:
        return replace(job, recipe=recipe, env=env + devices[nodes[0]])
    return replace(job, recipe=_choosing_devices(recipe, devices), env=env)


def _ranks_on_a_node(mpi: Mpi, nodes: int) -> int:
    mapped = re.search(r"(?:ppr:|-ppn )(\d+)", " ".join(mpi.placement))
    return int(mapped[1]) if mapped else -(-mpi.ranks // nodes)


def _launcher_variables(nodes: list[str], slots: int, job_id: str, gpus: int) -> Environment:
    """The launcher takes these nodes for the whole job, and its `srun` shares them with ours."""
    return (
        ("SLURM_JOBID", job_id),
        ("SLURM_NODELIST", ",".join(nodes)),
        ("SLURM_NNODES", str(len(nodes))),
        ("SLURM_TASKS_PER_NODE", f"{slots}(x{len(nodes)})"),
        ("SLURM_CPU_BIND", "none"),
        ("SLURM_GRES", f"gpu:{gpus}" if gpus else "none"),
    )


def _choosing_devices(recipe: Recipe, devices: Mapping[str, Environment]) -> Recipe:
    """A launcher gives all ranks the same variables, so each rank looks up those of its node."""
    branches = (f"{shlex.quote(node)}) {_assignments(env)};; " for node, env in devices.items())
    wrapper = ("/bin/sh", "-c", f'case ${NODE_NAME} in {"".join(branches)}esac; exec "$@"', "sh")
    command = replace(recipe.command, argv=(*wrapper, *recipe.command.argv))
    gtest = recipe.gtest
    if gtest:
        gtest = replace(gtest, filter_position=gtest.filter_position + len(wrapper))
    return replace(recipe, command=command, gtest=gtest)


def _assignments(env: Environment) -> str:
    return "; ".join(
        f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
        for name, value in env
    )
