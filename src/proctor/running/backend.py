"""Where jobs run: this machine, or the nodes of a Slurm allocation."""

from __future__ import annotations

import os
import resource
from contextlib import suppress
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from proctor import messages
from proctor.execution.executor import Executor
from proctor.execution.jobs import Activity, Job, Outcome
from proctor.options import Options
from proctor.scheduling.capacity import Grant, Node
from proctor.sources.target import Target

if TYPE_CHECKING:
    from proctor.gpus import Gpus

FILES_FOR_A_JOB = 6
FILES_FOR_OURSELVES = 24


class Backend(Protocol):
    nodes: list[Node]

    def start(self, job: Job, grant: Grant) -> None:
        """Start it on the grant's first node, seeing only the grant's GPUs."""

    def wait(self, timeout: float) -> list[Outcome]:
        """Each started job is returned exactly once, with `Stop.NODE_LOST` if its node went."""

    def cancel(self, number: int) -> None: ...

    def release(self, number: int) -> None:
        """End the children that a fixture's set-up was allowed to keep."""

    def activities(self) -> list[Activity]: ...

    def take_lost_nodes(self) -> list[str]:
        """Nodes that `wait` has given up on since the last call."""

    def close(self) -> None: ...


class LocalBackend:
    def __init__(
        self, folder: Path, targets: list[Target], options: Options, gpus: Gpus | None
    ) -> None:
        self.nodes = [local_node("", jobs_wanted(targets, options), options.jobs_per_gpu, gpus)]
        self._gpus = gpus
        executor = self._executor = Executor(folder)
        self.wait, self.activities = executor.wait, executor.activities
        self.cancel, self.release = executor.cancel, executor.release

    def start(self, job: Job, grant: Grant) -> None:
        if self._gpus:
            job.env += self._gpus.environment(grant.claims[0].gpus)
        self._executor.start(job)

    def take_lost_nodes(self) -> list[str]:
        return []

    def close(self) -> None:
        pass


def jobs_wanted(targets: list[Target], options: Options) -> int | None:
    """Job slots for a node. 0 is its usable cores, and None its GPU slots."""
    if options.jobs is not None:
        return options.jobs
    if options.gpus and not any(target.serial for target in targets):
        return None
    return min((target.default_jobs for target in targets if target.default_jobs), default=0)


def local_node(name: str, jobs: int | None, jobs_per_gpu: int, gpus: Gpus | None) -> Node:
    """This machine. `jobs` is as from `jobs_wanted`."""
    cpus = tuple(sorted(os.sched_getaffinity(0)))
    if jobs is None and gpus:
        jobs = len(gpus.ids) * jobs_per_gpu
    slots = _within_file_limit(jobs or _usable_cores(len(cpus)))
    return Node(name, slots, cpus, gpus.ids if gpus else None, jobs_per_gpu)


def _usable_cores(allowed: int) -> int:
    """A container's CPU quota can be far below the cores that it sees."""
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(allowed, ceil(int(quota) / int(period)))
    return allowed


def _within_file_limit(jobs: int) -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = FILES_FOR_OURSELVES + FILES_FOR_A_JOB * jobs
    if soft >= needed:
        return jobs
    soft = min(needed, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    possible = max(1, (soft - FILES_FOR_OURSELVES) // FILES_FOR_A_JOB)
    if possible < jobs:
        messages.warn(f"only {possible} jobs fit in {soft} open files; raise `ulimit -n` for more")
    return possible
