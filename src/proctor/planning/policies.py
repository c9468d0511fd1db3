"""Settling, once, each test's time limit, its retries and whether it gets a process of its own."""

from collections.abc import Iterable, Mapping, Set
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from proctor.model.test import Policy, Recipe, Test
from proctor.planning import named_cases, overriding
from proctor.planning.listings import Listings
from proctor.planning.selection import regex
from proctor.planning.sharing import may_share
from proctor.settings.parts import Execution
from proctor.sources.target import Target


class Lessons(Struct, frozen=True):
    """What earlier runs have proved about the order of cases, by test id."""

    isolated: Set[str] = frozenset()
    companions: Mapping[str, list[str]] = {}
    acquitted: Set[str] = frozenset()
    """Those of `isolated` for which that is proved. The first release isolated others too."""


class Policies:
    def __init__(self, execution: Execution, lessons: Lessons) -> None:
        self.timeout = execution.timeout
        self._execution = execution
        self._lessons = lessons
        self._isolates = regex("--isolate-matching", execution.isolate_matching)
        self._named: dict[tuple[Recipe, str], str] = {}
        self.limited = cache(self._limited)
        self._tried = cache(self._with_attempts)
        self._matcher = overriding.Matcher(execution.overrides)
        self._reachable: dict[str, Test] = {}
        self.applied: dict[str, overriding.Applied] = {}
        """By the id of each test that has overrides."""

    def before_splitting(self, entry: Test) -> Test:
        if not (self._execution.overrides and self._matcher.candidates(entry)):
            return entry
        self._reachable[entry.id] = entry
        return overriding.before_splitting(entry, self._matcher)

    def holding_named_cases(
        self, targets: list[Target], entries: Iterable[Test], listings: Listings
    ) -> set[str]:
        """The ids of the whole entries in which an override names cases."""
        if not self._execution.overrides:
            return set()
        declared = (entry for target in targets for entry in target.tests)
        return named_cases.holders(self._matcher, declared, entries, listings)

    def for_entry(self, entry: Test) -> Test:
        """One that is not split."""
        test = replace(entry, recipe=self.limited(entry.recipe), policy=self.shared_by_cases(entry))
        if applied := self._execution.overrides and self._matcher.of_entry(entry):
            test = self._overridden(test, applied)
        if test.case and not test.policy.isolate and self._is_loner(test, test.case):
            return _isolated(test)
        return test

    def for_resolved(self, test: Test) -> Test:
        """Its command was not known when it was planned."""
        applied = self.applied.get(test.id)
        return overriding.overridden(test, applied) if applied else test

    def shared_by_cases(self, entry: Test) -> Policy:
        return self._tried(entry.policy, bool(entry.recipe.rerun_env))

    def for_cases(self, cases: list[Test]) -> list[Test]:
        """They have the recipe of `limited`, and the policy of `shared_by_cases`."""
        if cases and (entry := self._reachable.get(cases[0].entry)):
            of_case = self._matcher.of_cases(entry)
            cases = [self._overridden_case(case, of_case(case.name)) for case in cases]
        if self._isolates or self._lessons.companions or self._lessons.acquitted:
            return list(map(self._for_case, cases))
        return cases

    def _overridden(self, test: Test, applied: overriding.Applied) -> Test:
        self.applied[test.id] = applied
        return overriding.overridden(test, applied)

    def _overridden_case(self, case: Test, applied: overriding.Applied) -> Test:
        if not applied:
            return case
        test = self._overridden(case, applied)
        return _isolated(test) if may_share(case) and not may_share(test) else test

    def _for_case(self, test: Test) -> Test:
        is_loner = test.policy.isolate or test.id in self._lessons.acquitted
        if is_loner or (self._isolates and self._isolates(test.name)):
            return _isolated(test)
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


def _isolated(test: Test) -> Test:
    return replace(test, policy=replace(test.policy, isolate=True))
