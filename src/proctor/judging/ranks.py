"""The verdict of an MPI test, from what each of its ranks did."""

from collections.abc import Callable, Iterable

from proctor.launchers.mpi.records import RankRecord
from proctor.model.test import GREEN, Status
from proctor.support.tools import describe_exit

MAX_FINDINGS = 12
MAX_FAILURES_PER_RANK = 5
UNFOUNDED = "the launcher exited with code 0, but"


def refine(
    status: Status, message: str, ranks: list[RankRecord], observed: bool
) -> tuple[Status, str]:
    """`status` and `message` come from the launcher's exit alone. Ranks never make them greener."""
    # A rank that a signal ended comes first, since its peers may only have failed to reach it.
    causes = _by_rank(sorted(ranks, key=lambda rank: (rank.code or 0) >= 0), _faults)
    if status not in GREEN:
        return _explain(status, message, ranks, causes)
    if status is Status.SKIPPED:
        return status, message
    if causes:
        return _explain(Status.FAILED, "", ranks, causes)
    if not any(rank.host for rank in ranks):
        return Status.FAILED, f"{UNFOUNDED} no rank started"
    # A wrapper script is not known to run GoogleTest until a rank shows that it does.
    has_cases = observed or any(rank.cases for rank in ranks)
    if doubts := _by_rank(ranks, lambda rank: _missing_evidence(rank, has_cases)):
        return Status.FAILED, f"{UNFOUNDED} {_lines(doubts)}"
    return _count_cases(ranks, message) if has_cases else (status, message)


def case_counts(ranks: list[RankRecord]) -> dict[str, int]:
    """Each case once: failed if it failed on any rank. Empty if no rank ran GoogleTest."""
    results = [rank.cases for rank in ranks if rank.cases]
    if not results:
        return {}
    failed = len({failure.place for cases in results for failure in cases.failures})
    skipped = min(cases.skipped for cases in results)
    total = max(cases.passed + cases.skipped + len(cases.failures) for cases in results)
    return {"passed": max(total - failed - skipped, 0), "failed": failed, "skipped": skipped}


def _explain(
    status: Status, message: str, ranks: list[RankRecord], causes: list[str]
) -> tuple[Status, str]:
    findings = causes + _by_rank(ranks, _whereabouts)
    if not any(rank.host for rank in ranks):
        findings = ["no rank started"]
    if causes and status in (Status.FAILED, Status.CRASHED):
        signalled = any(rank.code is not None and rank.code < 0 for rank in ranks)
        return Status.CRASHED if signalled else Status.FAILED, _lines(findings)
    return status, "; ".join(filter(None, [message, _lines(findings)]))


def _count_cases(ranks: list[RankRecord], message: str) -> tuple[Status, str]:
    results = [rank.cases for rank in ranks if rank.cases]
    idle = [r.rank for r in ranks if r.cases and not r.cases.passed and not r.cases.skipped]
    if len(idle) == len(ranks):
        if any(cases.all_disabled for cases in results):
            return Status.SKIPPED, "all its cases are disabled"
        return Status.NOT_RUN, "the filter matches no case; check it against --gtest_list_tests"
    if idle:
        return Status.FAILED, f"{_name(idle)}: ran no case, though other ranks did"
    if any(cases.passed for cases in results):
        return Status.PASSED, message
    reason = next((cases.skip_reason for cases in results if cases.skip_reason), "")
    return Status.SKIPPED, _with_message("every case skipped", reason)


def _faults(rank: RankRecord) -> Iterable[str]:
    """What the rank itself did wrong."""
    cases = rank.cases
    failures = [each for each in cases.failures if each.certain or cases.complete] if cases else []
    for failure in failures[:MAX_FAILURES_PER_RANK]:
        yield _with_message(f"{failure.place} failed", failure.message)
    if len(failures) > MAX_FAILURES_PER_RANK:
        yield f"{len(failures) - MAX_FAILURES_PER_RANK} more failures"
    if rank.error:
        yield rank.error
    elif rank.code is not None:
        cut_short = rank.code < 0 or (cases is not None and not cases.complete)
        if cut_short or (rank.code and not failures):
            yield describe_exit(rank.code) + _place(rank)


def _whereabouts(rank: RankRecord) -> Iterable[str]:
    """What may explain a failure that has no other cause."""
    if rank.cases and not rank.cases.complete:
        for doubt in [each for each in rank.cases.failures if not each.certain][-1:]:
            yield _with_message(f"{doubt.place} failed or skipped", doubt.message)
    if rank.host is None:
        yield "never started"
    elif not rank.ended:
        yield f"host {rank.host} did not confirm that it has ended{_place(rank)}"
    elif rank.code is None:
        yield f"stopped{_place(rank)}"


def _missing_evidence(rank: RankRecord, has_cases: bool) -> Iterable[str]:
    if rank.code is None:
        yield from _whereabouts(rank)
    elif has_cases and rank.cases is None:
        yield "ended without running GoogleTest's cases"


def _place(rank: RankRecord) -> str:
    if rank.cases is None:
        return ""
    if rank.cases.running:
        return _with_message(f" in {rank.cases.running}", rank.cases.running_message)
    return " after its last case" if rank.cases.complete else " outside any case"


def _by_rank(ranks: list[RankRecord], find: Callable[[RankRecord], Iterable[str]]) -> list[str]:
    """One line for each finding, with the ranks that share it."""
    shared: dict[str, list[int]] = {}
    for rank in ranks:
        for finding in dict.fromkeys(find(rank)):
            shared.setdefault(finding, []).append(rank.rank)
    return [f"{_name(numbers)}: {finding}" for finding, numbers in shared.items()]


def _name(numbers: list[int]) -> str:
    named = ", ".join(f"rank {number}" for number in numbers[:8])
    return f"{named} and {len(numbers) - 8} more" if len(numbers) > 8 else named


def _lines(findings: list[str]) -> str:
    more = len(findings) - MAX_FINDINGS
    return "\n".join([*findings[:MAX_FINDINGS], f"and {more} more"] if more > 0 else findings)


def _with_message(finding: str, message: str) -> str:
    return f"{finding}: {message}" if message else finding
