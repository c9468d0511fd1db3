"""Says which tests can be split, and which can share a process with which."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import count

from proctor.frameworks.registry import framework
from proctor.model.command import WrapperKind
from proctor.model.policy import Expect, ShareGroup, Sharing
from proctor.model.recipe import Recipe, Watch
from proctor.model.test import Entry, Runnable, Test


def can_split(entry: Runnable) -> bool:
    if (
        entry.case
        or entry.obstacle
        or entry.policy.expect is Expect.FAIL
        or not entry.policy.may_split
    ):
        return False
    return _is_batchable(entry.recipe) and not _has_duties(entry)


def may_share(entry: Runnable) -> bool:
    """Whether an entry that is one case may share a process with others."""
    return _is_batchable(entry.recipe) and not (_has_duties(entry) or _writes_report(entry.recipe))


def could_batch(test: Test) -> bool:
    """Whether this is an entry of one case, or a config test with a filter, that may share."""
    cases = test.recipe.cases
    if cases is None or test.is_split or test.policy.expect is Expect.FAIL:
        return False
    return bool(test.case or (cases.must_run_cases and cases.selection)) and may_share(test)


def can_wait(test: Test) -> bool:
    """Whether the test's process can start early, and is sure to stop before its first case."""
    recipe, cases = test.recipe, test.recipe.cases
    if not (cases and cases.watch and (test.case or cases.selection or cases.must_run_cases)):
        return False
    is_timed = recipe.command.has_wrapper(WrapperKind.SINGLE) or recipe.limit.after_match_patterns
    if (
        not test.policy.may_start_early
        or recipe.is_opaque
        or is_timed
        or recipe.rules.required_files
        or _has_duties(test)
    ):
        return False
    return framework(cases.framework).can_be_held


def _has_duties(test: Runnable) -> bool:
    """Whether something is done when the test ends, or its children outlive it."""
    is_fixture = test.links.sets_up or test.links.cleans_up or test.is_preflight
    collects = test.attachments and (test.attachments.files or test.attachments.resource_spec)
    return bool(is_fixture or collects)


@lru_cache(maxsize=1024)
def _writes_report(recipe: Recipe) -> bool:
    assert recipe.cases
    return framework(recipe.cases.framework).own_report(recipe.command) is not None


@lru_cache(maxsize=1024)
def _is_batchable(recipe: Recipe) -> bool:
    cases, rules, command = recipe.cases, recipe.rules, recipe.command
    if (
        cases is None
        or not cases.watch
        or recipe.is_opaque
        or command.has_wrapper(WrapperKind.SINGLE)
    ):
        return False
    used = framework(cases.framework)
    if cases.watch < Watch.EVENTS or not used.may_share(command):
        return False
    if rules.overrule_cases or recipe.limit.after_match_patterns:
        return False
    patterns = rules.fail_patterns + rules.skip_patterns
    if not any(mark in pattern for pattern in patterns for mark in "^$"):
        return True
    from proctor.support.patterns.dialect import is_anchored

    return not any(map(is_anchored, patterns))


class ShareGroups:
    """Gives out the groups of cases that may share processes."""

    def __init__(self) -> None:
        self._numbers = count()
        self._of_entry: dict[str, int] = {}
        self._mixed: dict[Hashable, list[tuple[ShareGroup, dict[str, str]]]] = defaultdict(list)
        """For entries that run alike: their groups, each with the entry of each of its cases."""

    def of_one_entry(self, entry: Entry, sharing: Sharing, size: int) -> ShareGroup:
        """Returns the group of a split entry whose `size` cases share with no other's."""
        if entry.id not in self._of_entry:
            self._of_entry[entry.id] = next(self._numbers)
        return ShareGroup(self._of_entry[entry.id], sharing, size)

    def join(self, entry: Runnable, recipe: Recipe, cases: Sequence[str]) -> ShareGroup:
        """Returns a group of entries that run alike, in which these cases are not yet taken.

        One process runs a case once, so entries that have a case in common go to different groups.
        """
        groups = self._mixed[recipe.common, entry.links, entry.case is None]
        for group, owners in groups:
            if all(owners.get(case, entry.id) == entry.id for case in cases):
                owners.update(dict.fromkeys(cases, entry.id))
                return group
        group = ShareGroup(next(self._numbers), Sharing.BETWEEN_ENTRIES)
        groups.append((group, dict.fromkeys(cases, entry.id)))
        return group
