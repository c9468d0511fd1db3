"""Gathers what a plan rests on: the history, the devices and the settled policies."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.builds.files import stamp
from proctor.model.command import Environment
from proctor.model.errors import NothingSelected
from proctor.model.recipe import ALL_GPUS, Needs
from proctor.model.test import AnyRunnable, Status, Test, entry_named_by
from proctor.planning.candidates import Preparer, unprepared
from proctor.planning.listings import Listings
from proctor.planning.missing import GONE
from proctor.planning.planner import Plan, Planner
from proctor.planning.policies import OrderHistory, Policies
from proctor.programs.listing import chosen
from proctor.settings.parts import Settings
from proctor.sources.target import Target, jobs_wanted
from proctor.state.history import TargetHistory
from proctor.state.history_writer import HistoryWriter
from proctor.state.run_state import RunState

if TYPE_CHECKING:
    from proctor.changes.tracker import Tracker
    from proctor.planning.wrapping import Wrapping
    from proctor.support.gpus import Gpus


class PlanInputs:
    def __init__(
        self,
        targets: list[Target],
        settings: Settings,
        past: RunState | None = None,
        *,
        is_preview: bool = False,
    ) -> None:
        """`past` is the run to resume. A preview touches no device, and history only if asked."""
        self._targets, self._settings = targets, settings
        asked = settings.selection
        self.history_writer = HistoryWriter(Path(settings.reporting.state_dir), targets)
        self.memory, self.gpus = TargetHistory(), None if is_preview else _find_gpus(settings)
        if not is_preview or asked.last_failed or asked.rerun_failed or asked.changed:
            self.history_writer.catch_up()
            self.memory = self.history_writer.recall()
        has_one_slot = _has_one_slot(targets, settings, self.gpus)
        self.listings = Listings(
            None if is_preview else self.history_writer.history,
            self._devices,
            one_at_a_time=has_one_slot and not is_preview,
        )
        memory = self.memory
        order = OrderHistory(
            isolated=memory.isolated,
            companions=memory.companions,
            acquitted=memory.acquitted,
            failed=memory.failed,
            seen=memory.durations,
            need_siblings=memory.need_siblings,
            whole_gpu=memory.whole_gpu,
        )
        self.policies = Policies(settings, order, has_one_slot=has_one_slot)
        self.planner = Planner(
            targets, asked, self.policies, self.listings, self._last_failed(past)
        )
        self.changes: Tracker | None = None
        if asked.changed:
            from proctor.changes import tracker

            history = self.history_writer.history
            self.changes = tracker.Tracker(targets, settings, history, memory, past)
        self._wrapping: Wrapping | None = None
        if settings.execution.wrapper or settings.execution.test_action:
            from proctor.planning import wrapping

            self._wrapping = wrapping.Wrapping(settings.execution, targets)

    def plan(self, prepare: Preparer = unprepared, *, relists: bool = False) -> Plan:
        plan = self.planner.plan(
            lambda target, tests: self._wrap(target, prepare(target, tests)),
            self._settings.sources.arguments,
            # --changed must know every case, and may start no process beside which to list.
            relists=relists and not self._settings.selection.changed,
        )
        wants_tests = self._settings.selection.no_tests == "error" and not plan.shard
        if wants_tests and all(test.is_disabled for test in plan.tests):
            raise NothingSelected("every selected test is disabled, and --no-tests is error")
        return self.changes.narrowed(plan, self.policies.applied) if self.changes else plan

    def settled_failures(self, plan: Plan, state: RunState) -> set[str]:
        """Returns the ids of earlier failures that are gone, or that this run has superseded.

        The verdicts of all its cases supersede a whole entry's, and a whole entry's pass theirs.
        """
        failed, expander = self.memory.failed, self.planner.expander
        if not failed:
            return set()
        settled = {test.id for test in plan.tests if test.obstacle is GONE}
        for entry in plan.split_entries:
            if entry.id in failed and entry.id not in state.results:
                recipe = expander.case_recipe(entry)
                cases = chosen(recipe, self.listings.latest(recipe))
                if cases and all(f"{entry.id}::{case}" in state.results for case in cases):
                    settled.add(entry.id)
        for test_id in failed.difference(self._target_of):
            whole = state.results.get(entry_named_by(test_id, self._target_of) or "")
            if whole and whole.status is Status.PASSED:
                settled.add(test_id)
        return settled

    def resolve(self, test: Test) -> Test:
        """Finds the command of a test that had none when it was planned."""
        target = self._target_of[test.entry]
        return self.policies.for_resolved(self._wrap(target, [target.resolve(test)])[0])

    def silent_programs(self) -> list[str]:
        """Returns the programs that an earlier run found silent, and that are not rebuilt since."""
        known = self.memory.silent_programs
        return [program for program, then in known.items() if str(stamp(program)) == then]

    def durations(self, tests: list[Test]) -> Mapping[str, float]:
        """Returns the seconds that tests have taken, in earlier runs or else outside proctor."""
        recorded = self.memory.durations
        # A time from outside includes the start-up, which cases that share a process pay once.
        untimed = {test.id for test in tests if not test.sharing and test.id not in recorded}
        if not untimed:
            return recorded
        outside = (pair for target in self._targets for pair in target.known_durations().items())
        return {**recorded, **{key: seconds for key, seconds in outside if key in untimed}}

    def startups(self) -> dict[str, float]:
        """Returns each program's start-up time: that of earlier runs, else that of its listing."""
        listed = {program: cost.seconds for program, cost in self.listings.costs.items()}
        return listed | self.memory.startups

    @cached_property
    def _target_of(self) -> dict[str, Target]:
        return {entry.id: target for target in self._targets for entry in target.entries}

    def _wrap(self, target: Target, entries: list[AnyRunnable]) -> list[AnyRunnable]:
        return self._wrapping.apply(target, entries) if self._wrapping else entries

    def _last_failed(self, past: RunState | None) -> dict[str, str | None] | None:
        """Returns what --last-failed selects, as `Planner` takes it, or None without it."""
        asked, memory = self._settings.selection, self.memory
        whole = [] if asked.last_failed else [t for t in self._targets if t.reruns_with_variables]
        if not (asked.last_failed or (asked.rerun_failed and len(whole) < len(self._targets))):
            return None
        if past:
            # The interrupted run has changed what failed last.
            return dict.fromkeys(past.planned)
        failed = {test_id: memory.synthetic.get(test_id) for test_id in memory.failed}
        return failed | {test.id: None for target in whole for test in target.entries}

    def _devices(self, needs: Needs) -> Environment:
        """Returns the variables that show a listing the devices that its cases will see."""
        if (gpus := self.gpus) is None:
            return ()
        return gpus.environment(gpus.ids if needs.gpus == ALL_GPUS else gpus.ids[: needs.gpus])


def _has_one_slot(targets: list[Target], settings: Settings, gpus: Gpus | None) -> bool:
    resources = settings.resources
    jobs = jobs_wanted(targets, resources)
    if jobs is None and gpus:
        jobs = len(gpus.ids) * resources.jobs_per_gpu
    return jobs == 1 and not resources.slurm


def _find_gpus(settings: Settings) -> Gpus | None:
    if settings.resources.gpus is None or settings.resources.slurm:
        return None
    from proctor.support import gpus

    return gpus.find(settings.resources.gpus)
