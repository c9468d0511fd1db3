"""Settling, once, each test's time limit, its retries, and with whom it may share a process."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence, Set
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from proctor.frameworks.registry import framework_of
from proctor.model.policy import SEVERAL_ACQUITTALS, Expect, Policy, ShareGroup, Sharing
from proctor.model.recipe import Recipe
from proctor.model.test import Entry, Role, Test
from proctor.planning import named_cases, overriding
from proctor.planning.listings import Listings
from proctor.planning.matching import Applied, Matcher
from proctor.planning.selection import regex
from proctor.planning.sharing import ShareGroups, may_share
from proctor.programs.commands import declared_argv
from proctor.settings.parts import Settings
from proctor.sources.target import Target
from proctor.time_limits import precedence


class OrderHistory(Struct, frozen=True):
    """What earlier runs say about which tests may share a process, by test id."""

    isolated: Set[str] = frozenset()
    companions: Mapping[str, list[str]] = {}
    """For a split case that is proved to fail after others, those others."""
    acquitted: Set[str] = frozenset()
    """Those of `isolated` that are proved to fail only under a departure, and so are spared it."""
    failed: Set[str] = frozenset()
    seen: Container[str] = frozenset()
    need_siblings: Set[str] = frozenset()
    whole_gpu: Set[str] = frozenset()


class Policies:
    """Gives each test its `Policy` and `Limit`, from the settings, overrides and history."""

    def __init__(
        self, settings: Settings, history: OrderHistory | None = None, *, has_one_slot: bool = False
    ) -> None:
        execution = settings.execution
        self.timeout = execution.timeout
        self.applied: dict[str, Applied] = {}
        """By the id of each test that has overrides."""
        self.limited = cache(self._limited)
        self._execution, self._asked = execution, settings.selection
        self._history = history or OrderHistory()
        self._has_one_slot = has_one_slot
        self._shares_gpus = settings.resources.jobs_per_gpu > 1
        self._isolates = regex("--isolate-matching", execution.isolate_matching)
        self._tried = cache(self._with_attempts)
        self._in_group = cache(_with_group)
        self._matcher = Matcher(execution.overrides)
        self._with_overrides: dict[str, Entry] = {}
        self._groups = ShareGroups()
        self._known_programs: set[str] = set()
        self._acquittals: Counter[str] = Counter()
        """By the program of one-case entries."""

    def note_entries(self, entries: Iterable[Entry]) -> None:
        """Finds out what the history knows of these entries' programs."""
        if not (self._asked.batch and self._history.seen):
            return
        for entry in {entry.id: entry for entry in entries}.values():
            if entry.id in self._history.seen:
                self._known_programs.add(entry.recipe.program)
            # One that the user has isolated since no longer speaks against the others.
            if entry.id in self._history.acquitted and not self._settled(entry).policy.isolate:
                self._acquittals[entry.recipe.program] += 1

    def before_splitting(self, entry: Entry) -> Entry:
        if not (self._execution.overrides and self._matcher.may_apply(entry)):
            return entry
        self._with_overrides[entry.id] = entry
        return overriding.before_splitting(entry, self._matcher)

    def may_name_cases(self, targets: list[Target]) -> bool:
        """Returns whether an override has a name that is no entry's, and so may be a case's."""
        if not self._execution.overrides:
            return False
        declared = (entry for target in targets for entry in target.entries)
        return bool(named_cases.unmet_globs(self._matcher, named_cases.names_of(declared)))

    def holding_named_cases(
        self, targets: list[Target], entries: Iterable[Entry], listings: Listings
    ) -> set[str]:
        """Returns the ids of the whole entries in which an override names cases."""
        if not self._execution.overrides:
            return set()
        declared = (entry for target in targets for entry in target.entries)
        return named_cases.holders(self._matcher, declared, entries, listings)

    def for_entry(self, entry: Entry) -> Test:
        """Returns an entry that is not split, with its policy settled."""
        test = self._settled(entry)
        if self._shares_gpus and self._needs_whole_gpu(test):
            test = _with_whole_gpu(test)
        if test.id in self._history.isolated or test.id in self._history.failed:
            return replace(test, policy=replace(test.policy, may_start_early=False))
        if not self._asked.batch or not (one_case := _as_one_case(test)):
            return test
        if self._needs_own_process(one_case):
            return test
        group = self._groups.join(one_case, one_case.recipe, [one_case.case or ""])
        return replace(one_case, policy=self._in_group(test.policy, group))

    def for_resolved(self, test: Test) -> Test:
        """Returns a test whose command was not known when it was planned, with its overrides."""
        applied = self.applied.get(test.id)
        return overriding.overridden(test, applied) if applied else test

    def for_split(
        self, entry: Entry, recipe: Recipe, names: Sequence[str], is_awaited: bool
    ) -> Policy:
        """Returns the policy that the cases of a split entry have before their overrides."""
        policy = self._tried(entry.policy, bool(entry.recipe.rerun_env))
        sharing = self._sharing_of(entry, is_awaited)
        if sharing is Sharing.BETWEEN_ENTRIES:
            return self._in_group(policy, self._groups.join(entry, recipe, names))
        size = len(names) - len(framework_of(recipe).disabled(recipe.command, names))
        return self._in_group(policy, self._groups.of_one_entry(entry, sharing, size))

    def for_cases(self, cases: list[Test]) -> list[Test]:
        """Returns the selected cases of one split entry, with what holds for each alone."""
        if cases and (entry := self._with_overrides.get(cases[0].entry)):
            of_case = self._matcher.of_cases(entry)
            cases = [self._overridden_case(case, of_case(case.name)) for case in cases]
        if self._isolates or self._history.companions or self._history.acquitted:
            selected = {case.case for case in cases}
            cases = [self._with_history(case, selected) for case in cases]
        return self._with_whole_gpus(cases) if self._shares_gpus else cases

    def runs_undivided(self, entry: Entry) -> bool:
        """Whether the cases of the entry, once it is split, get one process as declared."""
        is_asked = entry.is_bare_program or self._asked.split or self._asked.shard
        may_mix = self._asked.split and entry.role is Role.TEST
        if not (is_asked and entry.policy.may_split) or (self._has_one_slot and not may_mix):
            return True
        prefix = entry.id + "::"
        if any(key.startswith(prefix) for key in self._history.need_siblings):
            return True
        acquitted = sum(key.startswith(prefix) for key in self._history.acquitted)
        return acquitted >= SEVERAL_ACQUITTALS

    def _sharing_of(self, entry: Entry, is_awaited: bool) -> Sharing:
        if self.runs_undivided(entry):
            return Sharing.AS_DECLARED
        if self._asked.split and entry.role is Role.TEST and not is_awaited:
            return Sharing.BETWEEN_ENTRIES
        return Sharing.AS_DECLARED if self._has_one_slot else Sharing.DIVIDED

    def _settled(self, entry: Entry) -> Test:
        """Returns the entry with its time limit, its retries and its overrides."""
        policy = self._tried(entry.policy, bool(entry.recipe.rerun_env))
        test = replace(entry.as_test(), recipe=self.limited(entry.recipe), policy=policy)
        if applied := self._execution.overrides and self._matcher.of_entry(entry):
            return self._overridden(test, applied)
        return test

    def _needs_own_process(self, entry: Test) -> bool:
        """Whether a one-case entry stays out of batches, though they are asked for."""
        program, policy, case = entry.recipe.program, entry.policy, entry.case or ""
        if policy.isolate or policy.expect is Expect.FAIL or entry.obstacle or not may_share(entry):
            return True
        is_new = program in self._known_programs and entry.id not in self._history.seen
        if is_new or self._acquittals.get(program, 0) >= SEVERAL_ACQUITTALS:
            return True
        if framework_of(entry.recipe).disabled(entry.recipe.command, [case]):
            return True
        return bool(self._isolates and (self._isolates(entry.name) or self._isolates(case)))

    def _needs_whole_gpu(self, test: Test) -> bool:
        """Whether an override says so, or else the history."""
        stated = overriding.combined(self.applied.get(test.id, ())).whole_gpu
        return test.id in self._history.whole_gpu if stated is None else stated

    def _with_whole_gpus(self, cases: list[Test]) -> list[Test]:
        """Gives a whole GPU to the cases of an entry that need one, or that must stay with such."""
        needy = {case.id for case in cases if self._needs_whole_gpu(case)}
        if any(case.id in needy and case.sharing is Sharing.AS_DECLARED for case in cases):
            needy.update(case.id for case in cases if case.sharing is Sharing.AS_DECLARED)
        return [_with_whole_gpu(case) if case.id in needy else case for case in cases]

    def _overridden(self, test: Test, applied: Applied) -> Test:
        self.applied[test.id] = applied
        return overriding.overridden(test, applied)

    def _overridden_case(self, case: Test, applied: Applied) -> Test:
        if not applied:
            return case
        test = self._overridden(case, applied)
        if may_share(case) and not may_share(test):
            return _isolated(test)
        if test.policy.expect is Expect.FAIL and test.sharing is Sharing.BETWEEN_ENTRIES:
            # The cases of another entry must not be what makes it fail.
            entry = self._with_overrides[test.entry]
            group = self._groups.of_one_entry(entry, Sharing.DIVIDED, 0)
            return replace(test, policy=self._in_group(test.policy, group))
        return test

    def _with_history(self, test: Test, selected: Set[str | None]) -> Test:
        is_undivided = test.sharing is Sharing.AS_DECLARED
        is_acquitted = test.id in self._history.acquitted and not is_undivided
        if test.policy.isolate or is_acquitted or (self._isolates and self._isolates(test.name)):
            return _isolated(test)
        after = self._history.companions.get(test.id)
        if after and not (is_undivided and set(after) <= selected):
            return replace(test, policy=replace(test.policy, after=tuple(after)))
        return test

    def _limited(self, recipe: Recipe) -> Recipe:
        limit = precedence.of_test(recipe.limit, self.timeout)
        return recipe if limit is recipe.limit else replace(recipe, limit=limit)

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


def _as_one_case(entry: Test) -> Test | None:
    """Returns the entry as one case, if it is one. A config test may be, by its filter."""
    recipe, cases = entry.recipe, entry.recipe.cases
    if entry.case:
        return entry
    if not (cases and cases.must_run_cases and cases.selection) or recipe.is_opaque:
        return None
    command = replace(recipe.command, argv=declared_argv(recipe))
    parsed = framework_of(recipe).parse(command)
    if not (parsed and parsed.case):
        return None
    recipe = replace(recipe, cases=replace(cases, selection=()))
    return replace(entry, recipe=recipe, case=parsed.case)


def _with_group(policy: Policy, group: ShareGroup) -> Policy:
    return replace(policy, share_group=group)


def _with_whole_gpu(test: Test) -> Test:
    recipe = test.recipe
    return replace(test, recipe=replace(recipe, needs=replace(recipe.needs, whole_gpu=True)))


def _isolated(test: Test) -> Test:
    return replace(test, policy=replace(test.policy, isolate=True))
