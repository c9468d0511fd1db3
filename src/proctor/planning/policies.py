"""Settling, once, each test's time limit, its retries and whether it gets a process of its own."""

from collections.abc import Mapping, Set
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from proctor.model.test import Policy, Recipe, Test
from proctor.planning.selection import regex
from proctor.planning.sharing import may_share
from proctor.settings.parts import Execution


class Lessons(Struct, frozen=True):
    """What earlier runs have proved about the order of cases, by test id."""

    isolated: Set[str] = frozenset()
    companions: Mapping[str, list[str]] = {}


class Policies:
    def __init__(self, execution: Execution, lessons: Lessons) -> None:
        self.timeout = execution.timeout
        self._execution = execution
        self._lessons = lessons
        self._isolates = regex("--isolate-matching", execution.isolate_matching)
        self._named: dict[tuple[Recipe, str], str] = {}
        self.limited = cache(self._limited)
        self._tried = cache(self._with_attempts)

    def for_entry(self, entry: Test) -> Test:
        """One that is not split."""
        recipe, policy = self.limited(entry.recipe), self.shared_by_cases(entry)
        if entry.case and not policy.isolate and self._is_loner(entry, entry.case):
            policy = replace(policy, isolate=True)
        return replace(entry, recipe=recipe, policy=policy)

    def shared_by_cases(self, entry: Test) -> Policy:
        return self._tried(entry.policy, bool(entry.recipe.rerun_env))

    def for_cases(self, cases: list[Test]) -> list[Test]:
        """They have the recipe of `limited`, and the policy of `shared_by_cases`."""
        if self._isolates or self._lessons.companions:
            return list(map(self._for_case, cases))
        return cases

    def _for_case(self, test: Test) -> Test:
        if test.policy.isolate or (self._isolates and self._isolates(test.name)):
            return replace(test, policy=replace(test.policy, isolate=True))
        if after := self._lessons.companions.get(test.id):
            return replace(test, policy=replace(test.policy, after=tuple(after)))
        return test

    def _is_loner(self, entry: Test, case: str) -> bool:
        # One process would run a case once for two entries that name it.
        is_second = self._named.setdefault((entry.recipe, case), entry.id) != entry.id
        if is_second or entry.id in self._lessons.isolated or not may_share(entry):
            return True
        return bool(self._isolates and (self._isolates(entry.name) or self._isolates(case)))

    def _limited(self, recipe: Recipe) -> Recipe:
        limit = recipe.limit
        if limit.own is not None:
            return recipe
        own = limit.default if self.timeout is None else self.timeout
        return replace(recipe, limit=replace(limit, own=own))

    def _with_attempts(self, policy: Policy, has_rerun_variables: bool) -> Policy:
        asked = self._execution
        mode, times = asked.repeat or ("", 1)
        retries = policy.retries if asked.retries is None else asked.retries
        if mode == "until-fail":
            policy, retries = replace(policy, passes_wanted=times), asked.retries or 0
        elif mode:
            policy, retries = replace(policy, only_after_timeout=mode != "until-pass"), times - 1
        retries = max(retries, int(has_rerun_variables))
        return replace(policy, retries=retries, isolate=policy.isolate or asked.isolate)
