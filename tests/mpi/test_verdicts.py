"""The judge alone, on records that are hard to bring about."""

from hypothesis import given
from hypothesis import strategies as st

from proctor.judging.ranks import case_counts, refine
from proctor.launchers.mpi.records import CaseFailure, Cases, RankRecord
from proctor.model.test import Status

GREEN = (Status.PASSED, Status.SKIPPED)


def finished(rank, **cases):
    return RankRecord(rank, "a", ended=True, code=0, cases=Cases(complete=True, **cases))


cases = st.builds(
    Cases,
    complete=st.booleans(),
    passed=st.integers(0, 1),
    skipped=st.integers(0, 1),
    failures=st.lists(
        st.builds(CaseFailure, st.just("A.b"), st.just(""), st.booleans()), max_size=1
    ),
)
records = st.builds(
    RankRecord,
    st.just(1),
    st.just("b"),
    ended=st.just(True),
    code=st.sampled_from([0, 0, 0, 1, -11, None]),
    cases=st.none() | cases,
)


@given(st.sampled_from([Status.PASSED, Status.FAILED, Status.CRASHED, Status.TIMEOUT]), records)
def test_green_needs_the_launcher_and_every_rank(status, other):
    verdict, _ = refine(status, "", [finished(0, passed=1), other], True)
    results = other.cases
    sound = results and results.complete and not results.failures
    ran = sound and results.passed + results.skipped > 0
    assert (verdict in GREEN) == bool(status is Status.PASSED and other.code == 0 and ran)


def test_a_rank_that_never_started_fails_even_a_plain_program():
    ranks = [RankRecord(0, "a", ended=True, code=0), RankRecord(1)]
    status, message = refine(Status.PASSED, "", ranks, False)
    assert status is Status.FAILED
    assert "rank 1: never started" in message


def test_a_host_that_does_not_answer_is_named():
    status, message = refine(Status.TIMEOUT, "timed out", [RankRecord(0, "node7")], True)
    assert status is Status.TIMEOUT
    assert "rank 0: host node7 did not confirm that it has ended" in message


def test_a_message_stays_short_for_a_thousand_ranks():
    ranks = [finished(n, failures=[CaseFailure("A.b", f"got {n % 50}")]) for n in range(1000)]
    _, message = refine(Status.FAILED, "", ranks, True)
    assert message.startswith("rank 0, rank 50, ")
    assert len(message.splitlines()) <= 13


def test_a_case_counts_once_however_many_ranks_ran_it():
    failing = finished(1, passed=2, skipped=2, failures=[CaseFailure("A.b", "")])
    counts = case_counts([finished(0, passed=4, skipped=1), failing])
    assert counts == {"passed": 3, "failed": 1, "skipped": 1}
