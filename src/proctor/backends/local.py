"""Where jobs run: this machine, or the nodes of a Slurm allocation."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from proctor.backends.machine import local_node
from proctor.execution.executor import Executor
from proctor.execution.jobs import Activity, Job, Outcome
from proctor.options import Options
from proctor.scheduling.capacity import Grant, Node
from proctor.sources.target import Target, jobs_wanted

if TYPE_CHECKING:
    from proctor.support.gpus import Gpus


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
