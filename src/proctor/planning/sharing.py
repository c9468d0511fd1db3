"""Rule 1: which cases may share a process, and which entries may be split into cases."""

from collections.abc import Set
from functools import lru_cache

from proctor.frameworks.gtest.arguments import setting
from proctor.model.test import NO_EXTRAS, NO_LINKS, Recipe, Test
from proctor.options import Options
from proctor.planning.selection import regex


def can_split(entry: Test) -> bool:
    if entry.case or entry.obstacle:
        return False
    return _is_batchable(entry.recipe) and not _has_duties(entry)


def cases_to_isolate(tests: list[Test], options: Options, known_victims: Set[str]) -> set[str]:
    cases = [test for test in tests if test.case]
    if options.isolate:
        return {test.id for test in cases}
    alone = {test.id for test in cases if test.id in known_victims} if known_victims else set()
    if matches := regex("--isolate-matching", options.isolate_matching):
        alone.update(test.id for test in cases if matches(test.name) or matches(test.case or ""))
    seen: set[tuple[Recipe, str | None]] = set()
    for test in cases:
        if test.entry == test.id:
            # One process would run a case once for two entries that name it.
            if (test.recipe, test.case) in seen or not _entry_may_share(test):
                alone.add(test.id)
            seen.add((test.recipe, test.case))
    return alone


def _entry_may_share(test: Test) -> bool:
    return _is_batchable(test.recipe) and not (_has_duties(test) or _writes_report(test.recipe))


def _has_duties(test: Test) -> bool:
    """Something is done when it ends, or its children outlive it."""
    links, extras = test.links, test.extras
    if links is NO_LINKS and extras is NO_EXTRAS:
        return False
    is_fixture = links.sets_up or links.cleans_up or extras.preflight
    return bool(is_fixture or extras.attachments or extras.unresolved)


@lru_cache(maxsize=1024)
def _writes_report(recipe: Recipe) -> bool:
    return setting(recipe.command, "output") is not None


@lru_cache(maxsize=1024)
def _is_batchable(recipe: Recipe) -> bool:
    gtest, rules = recipe.gtest, recipe.rules
    if not gtest or not gtest.recognised or gtest.launched or recipe.mpi:
        return False
    if rules.will_fail or rules.pass_patterns or recipe.limit.after_match_patterns:
        return False
    if dict(recipe.command.env).get("GTEST_TOTAL_SHARDS"):
        return False
    patterns = rules.fail_patterns + rules.skip_patterns
    if not any(mark in pattern for pattern in patterns for mark in "^$"):
        return True
    from proctor.support.patterns.dialect import is_anchored

    return not any(map(is_anchored, patterns))
