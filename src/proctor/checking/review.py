"""Every check, applied to one target."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from proctor.checking import structure
from proctor.checking.cases import Survey
from proctor.checking.findings import Finding, merged, mistake, note
from proctor.checking.regexes import faulty_patterns
from proctor.model.test import Test
from proctor.sources.target import Target


def review(target: Target, tiers: Collection[str], gtest_args: Sequence[str]) -> list[Finding]:
    """`tiers` are the labels that count as tiers."""
    tests = [_resolved(target, test) for test in target.tests]
    enabled = [test for test in tests if not structure.is_disabled(test)]
    used_tiers = {label for test in tests for label in test.labels if label in tiers}
    findings = [
        *map(mistake, target.mistakes),
        *structure.duplicate_names(tests),
        *structure.cycles(tests),
        *structure.fixtures_without_setup(tests),
        *structure.obstacles(enabled),
        *faulty_patterns(enabled),
    ]
    survey = Survey(gtest_args)
    for test in enabled:
        if test.recipe.gtest and not structure.why_unstartable(test):
            findings += survey.examine(test)
    findings += survey.unselected(used_tiers)
    if used_tiers:
        findings += _outside_tiers(enabled, used_tiers)
    return merged(findings)


def _resolved(target: Target, test: Test) -> Test:
    """It stays marked, to tell a missing executable from other obstacles."""
    return replace(target.resolve(test), extras=test.extras) if test.extras.unresolved else test


def _outside_tiers(tests: Sequence[Test], tiers: set[str]) -> Iterator[Finding]:
    for test in tests:
        joins_by_itself = test.links.sets_up or test.links.cleans_up or test.extras.preflight
        if tiers.isdisjoint(test.labels) and not joins_by_itself and test.case is None:
            yield note("no tier selects these entries", test.name)
