"""Decides which results leave a test selected though nothing changes, such as a failure."""

from proctor.changes.reasons import Reason, ReasonKind
from proctor.model.policy import Departure
from proctor.model.results import Result, details_of, failures_among
from proctor.model.test import FAILURES, Status, Test
from proctor.reports import gates
from proctor.settings.parts import Execution


def objection_to(test: Test, result: Result, asked: Execution) -> Reason | None:
    """Returns why the test must run again after this result, or None."""
    if result.status in FAILURES:
        return Reason(ReasonKind.FAILED)
    if result.status is Status.FLAKY or result.provisional:
        return Reason(ReasonKind.UNCLEAN)
    has_skipped = result.status is Status.SKIPPED
    if has_skipped and (asked.min_passed or not _is_harmless_skip(test, result)):
        return Reason(ReasonKind.SKIPPED)
    details = details_of(result)
    # A test that is left out counts as a pass for --min-passed.
    is_idle = asked.min_passed and details.ran_no_case
    if is_idle or any(gates.forbidden_skips([result], asked)):
        return Reason(ReasonKind.GATE)
    if not failures_among([result], asked.fail_on_flaky):
        return None
    if details.departure in (None, Departure.CHANGED.value):
        return Reason(ReasonKind.GATE)
    return Reason(ReasonKind.DEPARTURE, details.departure or "")


def _is_harmless_skip(test: Test, result: Result) -> bool:
    """Whether a skipped test need not run again until it changes.

    That is a disabled test, or a whole entry that CTest passes though all its cases skip.
    """
    rules = test.recipe.rules
    may_skip_by_rule = rules.skip_code is not None or rules.skip_patterns
    has_passed_for_ctest = test.is_whole_program and result.attempts and not may_skip_by_rule
    return test.is_disabled or bool(has_passed_for_ctest and not details_of(result).expected)
