"""Starting a bare program's first processes beside its listing, so that the start-ups overlap.

They choose their cases by place, and wait before the first. A plan that has those cases in one
batch adopts them; otherwise they are ended.
"""

from __future__ import annotations

import os
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.backends.machine import local_node
from proctor.execution.executor import Executor
from proctor.execution.jobs import Job
from proctor.launchers.listing import chosen, framework_of
from proctor.model.test import Recipe, Role, Test, Watch
from proctor.planning.listings import Listings
from proctor.planning.shards.divide import SINGLY_DEALT
from proctor.running.jobs import own_temporary_folder
from proctor.scheduling.capacity import Capacity, Grant
from proctor.scheduling.scheduler import Launch, Scheduler
from proctor.scheduling.sizing import BLIND_SHARE
from proctor.settings.parts import Settings, changed
from proctor.sources.target import Target, jobs_wanted
from proctor.support import processes

if TYPE_CHECKING:
    from proctor.support.gpus import Gpus


class HeadStart:
    def __init__(self, folder: Path, settings: Settings, gpus: Gpus | None) -> None:
        self.executor: Executor | None = None
        self.jobs = 0
        self._folder, self._settings, self._gpus = folder, settings, gpus
        self._started: list[tuple[Job, Grant, slice]] = []

    def arrange(self, targets: list[Target], listings: Listings, has_history: bool) -> None:
        settings, tests = self._settings, [test for target in targets for test in target.tests]
        asked = settings.execution
        is_narrowed = changed(settings.selection).keys() - {"shard", "split"}
        is_special = (
            asked.list_first
            or asked.isolate
            or asked.resume
            or asked.coverage_report
            or asked.schedule_random
        )
        if [test.role for test in tests] != [Role.PROGRAM] or is_narrowed or is_special:
            return
        jobs = jobs_wanted(targets, settings.resources)
        node = local_node("", jobs, settings.resources.jobs_per_gpu, self._gpus)
        # Several workers are balanced better by known durations than by places.
        if not settings.resources.slurm and (node.slots == 1 or not has_history):
            listings.if_slow = lambda recipe, pid: self._begin(recipe, pid, Capacity([node]))

    def adopted(
        self, tests: list[Test], listings: Listings, scheduler: Scheduler
    ) -> list[tuple[Launch, Job]]:
        if not (self.executor and self._started):
            return []
        recipe = self._started[0][0].recipe
        names = chosen(recipe, listings.latest(recipe))
        # What they leave of a longer list would be too scattered for a short selection.
        is_usable = len(names) <= SINGLY_DEALT or self._started[0][2].step == 1
        disabled = framework_of(recipe).disabled(recipe.command, names) if is_usable else ()
        enabled = [name for name in names if name not in disabled] if is_usable else []
        by_case = {test.case: test for test in tests if test.recipe == recipe} if enabled else {}
        found, unwanted = [], set()
        for job, grant, places in self._started:
            batch = [by_case[case] for case in enabled[places] if case in by_case]
            fits = batch and len(batch) == len(enabled[places])
            if launch := scheduler.adopt(batch, grant) if fits else None:
                found.append((launch, job))
            else:
                unwanted.add(job.number)
        self._end(self.executor, unwanted)
        return found

    def _begin(self, recipe: Recipe, listing: int, capacity: Capacity) -> None:
        used, (index, count) = framework_of(recipe), self._settings.selection.shard or (1, 1)
        if (
            not (used.can_be_held and recipe.cases and recipe.cases.watch)
            or recipe.command.launchers
        ):
            return
        width = capacity.width(recipe.needs)
        total = count * (ceil(width / BLIND_SHARE) if width > 1 else 1)
        self.executor = self.executor or Executor(self._folder)
        if self._gpus:
            capacity.acquire(recipe.needs)  # The listing has the first devices.
        for place in range(index - 1, total, count)[: self._how_many(width, listing)]:
            nth, grant = used.every_nth(place, total), capacity.acquire(recipe.needs)
            if nth is None or grant is None:
                break
            self.jobs += 1
            job = Job(
                self.jobs, os.path.basename(recipe.program), recipe, recipe.limit,
                recipe.cases.selection, watch=Watch.EVENTS, limit_each_case=True,
                env=self._gpus.environment(grant.claims[0].gpus) if self._gpus else (),
                outlets=nth + own_temporary_folder(recipe), is_held=True,
            )  # fmt: skip
            self.executor.start(job)
            self._started.append((job, grant, slice(place, None, total)))

    def _how_many(self, width: int, listing: int) -> int:
        if self._settings.resources.jobs is None:
            return 1  # Their memory is not known yet.
        if processes.is_computing(listing):
            return min(width, len(os.sched_getaffinity(0)) - 1)
        return width

    def _end(self, executor: Executor, unwanted: set[int]) -> None:
        for number in unwanted:
            executor.cancel(number)
        while unwanted:
            for outcome in executor.wait(1.0):
                unwanted.discard(outcome.number)
                if outcome.log:
                    (self._folder / outcome.log).unlink()
