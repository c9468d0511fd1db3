"""Putting together the engine for a plan."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.backends.local import Backend, LocalBackend
from proctor.judging.judge import Judge
from proctor.model.test import Environment, ResourceSpec, Test
from proctor.options import Options
from proctor.planning.planner import Plan, Planner
from proctor.planning.sharing import cases_to_isolate
from proctor.running import advice, resuming
from proctor.running.engine import Engine
from proctor.running.fixtures import Fixtures
from proctor.running.orders import JobMaker
from proctor.running.recorder import Recorder
from proctor.running.relisting import Relisting
from proctor.scheduling.capacity import Capacity
from proctor.scheduling.scheduler import Advice, Scheduler
from proctor.sources.target import Target
from proctor.state.history import Memory
from proctor.state.journal import Recorded

if TYPE_CHECKING:
    from proctor.support.gpus import Gpus


@dataclass
class Assembly:
    targets: list[Target]
    options: Options
    folder: Path
    gpus: Gpus | None
    memory: Memory
    planner: Planner

    @contextmanager
    def engine(self, plan: Plan, recorder: Recorder, past: Recorded | None) -> Iterator[Engine]:
        options, memory, listings = self.options, self.memory, self.planner.listings
        judge = Judge(advice.policy_for(options))
        tests = resuming.take_up(past, plan.tests, recorder, judge) if past else plan.tests
        alone = cases_to_isolate(tests, options, memory.isolated)
        if past:
            alone.update(test.id for test in tests if judge.has_failed(test))
        self._check_hosts(tests)
        job_maker = JobMaker(options, judge, listings.in_name_order, self._start_coverage(tests))

        with closing(self._backend(recorder, tests)) as backend:
            capacity = Capacity(backend.nodes, self._resources(), spans_nodes=bool(options.slurm))
            hints = Advice(alone, memory.durations, memory.failed, memory.startups)
            if capacity.slots == 1 and any(target.ordered for target in self.targets):
                hints.in_order = True
                hints.run_earlier = advice.cases_out_of_order(tests, alone, listings)
            relisting = Relisting(plan, self.planner, self.folder, hints.in_order)
            tasks = [*tests, *relisting.tasks()]
            scheduler = Scheduler(tasks, capacity, hints)
            recorder.console.start(len(tests), capacity.slots)
            try:
                yield Engine(
                    options, self.planner, scheduler, backend, judge, job_maker, relisting,
                    Fixtures(tasks), recorder,
                )  # fmt: skip
            finally:
                recorder.console.stop()
                recorder.add(judge.close().results, [])

    def _check_hosts(self, tests: list[Test]) -> None:
        if not self.options.slurm and any(t.recipe.mpi and t.recipe.mpi.hosts for t in tests):
            from proctor.launchers.mpi.hosts import check_shared_folder

            check_shared_folder(tests, self.folder)

    def _start_coverage(self, tests: list[Test]) -> Environment:
        if not self.options.coverage_report:
            return ()
        from proctor.coverage import collect

        return collect.start(self.targets, tests, self.folder, self.options)

    def _backend(self, recorder: Recorder, tests: list[Test]) -> Backend:
        if self.options.slurm and tests:
            from proctor.backends.slurm.backend import SlurmBackend

            return SlurmBackend(self.folder, self.targets, self.options, recorder.console.note)
        return LocalBackend(self.folder, self.targets, self.options, self.gpus)

    def _resources(self) -> ResourceSpec | None:
        specs = [target.resources for target in self.targets if target.resources is not None]
        joined = {kind: devices for spec in specs for kind, devices in spec.items()}
        return joined if specs else None
