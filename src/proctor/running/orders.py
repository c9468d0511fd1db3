"""Turning a batch into the job that runs it."""

from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace

from proctor.execution.jobs import Job, Watch
from proctor.frameworks.gtest.arguments import setting
from proctor.frameworks.gtest.filters import filter_for
from proctor.judging.judge import Judge
from proctor.model.test import Environment, Limit, Recipe, Test
from proctor.options import Options
from proctor.scheduling.batches import Batch, Purpose
from proctor.scheduling.capacity import Claim

MOST_FILTER_COPYING = 1_000_000_000
"""GoogleTest copies the filter for each case that runs; this many bytes take about 0.2 s."""
MOST_CASES_TO_REPORT = 5000
"""A report only saves reruns, and for so many cases it takes GoogleTest longer than they do."""


class JobMaker:
    def __init__(
        self,
        options: Options,
        judge: Judge,
        listed: Callable[[Recipe], list[str]],
        env: Environment,
    ) -> None:
        self._options = options
        self._judge = judge
        self._listed = listed
        self._env = env

    def make(self, number: int, batch: Batch, claim: Claim) -> tuple[Job, list[Test]]:
        """Also returns the tests that it took out of the batch, to keep the filter short."""
        first, recipe = batch.tests[0], batch.tests[0].recipe
        selects, surplus = self._filter(batch)
        alone = len(batch.tests) == 1
        limit = limit_in_force(recipe.limit, self._options.timeout)
        if limit.budget and batch.purpose is Purpose.FIRST_RUN:
            limit = replace(limit, budget=self._judge.budgets.left(first))
        env = self._env + claim.env
        if recipe.rerun_env and self._judge.has_failed(first):
            env += recipe.rerun_env
        if self._options.fail_fast and not alone and not self._judge.may_forgive(first):
            env += (("GTEST_FAIL_FAST", "1"),)
        job = Job(
            number,
            first.name if alone else first.suite,
            recipe,
            limit,
            filter=selects,
            watch=_watch(first),
            wants_report=len(batch.tests) <= MOST_CASES_TO_REPORT,
            limit_each_case=bool(first.case) and not (alone and limit.includes_startup),
            env=env,
            cpus=claim.cpus,
            keeps_children=bool(first.links.sets_up),
        )
        return job, surplus

    def _filter(self, batch: Batch) -> tuple[str | None, list[Test]]:
        first = batch.tests[0]
        if first.case is None:
            return first.recipe.gtest.filter if first.recipe.gtest else None, []
        tests, listed = batch.tests, self._listed(first.recipe)
        while True:
            selects = filter_for([test.case or "" for test in batch.tests], listed)
            size = len(selects) * len(batch.tests)
            if size <= MOST_FILTER_COPYING or batch.purpose is Purpose.HALVING:
                return selects, tests[len(batch.tests) :]
            batch.tests = tests[: int(len(batch.tests) * (MOST_FILTER_COPYING / size) ** 0.5) or 1]


@lru_cache(maxsize=256)
def limit_in_force(limit: Limit, timeout: float | None) -> Limit:
    if limit.own is not None:
        return limit
    return replace(limit, own=limit.default if timeout is None else timeout)


def _watch(test: Test) -> Watch:
    gtest = test.recipe.gtest
    if gtest is None:
        return Watch.NOTHING
    if not (test.case or gtest.strict or gtest.filter is not None):
        # It has not shown that it takes GoogleTest's flags.
        return Watch.EXIT
    if not gtest.recognised or gtest.launched:
        return Watch.REPORTS
    # Events would disturb a whole entry whose `main` runs its cases twice.
    has_own_report = setting(test.recipe.command, "output") is not None
    return Watch.EVENTS if test.case or gtest.strict or has_own_report else Watch.REPORTS
