"""Turns a batch into the job that runs it."""

import os
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from proctor.execution.jobs import Job
from proctor.frameworks.base import Words
from proctor.frameworks.environment import NO_COVERAGE
from proctor.frameworks.registry import framework_of
from proctor.judging.judge import Judge
from proctor.model.command import Environment
from proctor.model.policy import Sharing
from proctor.model.recipe import Recipe
from proctor.model.test import NO_LINKS, Test
from proctor.model.work import Batch, Purpose
from proctor.programs.commands import argv_of, declared_argv
from proctor.scheduling.capacity import Claim
from proctor.time_limits import deadlines


class JobMaker(Struct):
    judge: Judge
    listed: Callable[[Recipe], list[str]]
    is_awaited: Callable[[Test], bool]
    env: Environment
    """The variables with which a process adds to the coverage report, if there is to be one."""
    fail_fast: bool
    resolve: Callable[[Test], Test]
    numbers: Iterator[int]
    """The numbers of the run's processes."""
    rechecked: set[str] = field(default_factory=set)
    """The ids of the tests that have had a recheck."""

    def resolved(self, batch: Batch) -> Batch:
        """Returns the batch with its test's command, if that was not known when it was planned."""
        if batch.first.is_unresolved:
            return replace(batch, tests=[self.resolve(batch.first)])
        return batch

    def make(self, batch: Batch, claim: Claim) -> tuple[Job, Batch, list[Test]]:
        """Returns the job, the batch that it runs, and the tests that its selection cannot hold."""
        first, recipe = batch.first, batch.first.recipe
        argv, taken = self._argv(batch)
        surplus = batch.tests[taken:]
        if surplus:
            batch = replace(batch, tests=batch.tests[:taken])
        is_shared, watch = len(batch.tests) > 1, self.judge.watching.for_batch(batch)
        env = self._coverage_env(batch) + claim.env
        if recipe.rerun_env and self.judge.has_failed(first):
            env += recipe.rerun_env
        if self.fail_fast and not (batch.is_alone or any(t.policy.retries for t in batch.tests)):
            env += framework_of(recipe).stop_at_failure
        job = Job(
            number=next(self.numbers),
            label=first.suite if is_shared else first.name,
            recipe=recipe,
            argv=argv,
            deadlines=deadlines.for_batch(
                batch, partial(self.judge.budgets.left, purpose=batch.purpose)
            ),
            size=taken,
            watch=watch,
            env=env,
            scratch_variables=self._temporary_folder(first),
            cpus=claim.cpus,
            may_share_gpu=claim.may_share_gpu,
            is_observed=self.judge.observes(batch),
        )
        if first.case is not None:
            job.cases = (*(test.case or "" for test in batch.tests), *batch.replay.cases)
        return job, batch, surplus

    def _coverage_env(self, batch: Batch) -> Environment:
        """Returns the variables that make a batch count for coverage, or not.

        A test's first recheck counts, as it may be the run that passes. Later trials do not.
        """
        if not self.env or batch.purpose is not Purpose.RECHECK:
            return self.env
        if batch.first.id in self.rechecked:
            return NO_COVERAGE
        self.rechecked.add(batch.first.id)
        return self.env

    def _argv(self, batch: Batch) -> tuple[Words, int]:
        """Returns the arguments of the process, and how many cases they select."""
        first, recipe = batch.first, batch.first.recipe
        group = first.policy.share_group
        if group and first.sharing is Sharing.AS_DECLARED and len(batch.tests) == group.size:
            return declared_argv(recipe), group.size
        replayed = [replace(first, case=case) for case in reversed(batch.replay.cases)]
        is_by_name = first.is_split or not batch.is_alone
        return argv_of(batch.tests + replayed, self.listed(recipe) if is_by_name else ())

    def _temporary_folder(self, test: Test) -> Environment:
        """Returns variables that give a divided program's process a temporary folder of its own."""
        if not test.is_split or test.sharing is Sharing.AS_DECLARED:
            return ()
        if test.links != NO_LINKS or self.is_awaited(test):
            return ()  # Other tests may hand files over in the usual one.
        given, own = dict(test.recipe.command.env), framework_of(test.recipe).own_temporary_folder
        return tuple(pair for pair in own if not given.get(pair[0], os.environ.get(pair[0])))
