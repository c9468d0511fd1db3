"""The judge alone, on ranks that are hard to bring about."""

from hypothesis import given
from hypothesis import strategies as st

from proctor.judging.entries import judge_entry
from proctor.judging.ranks import combined
from proctor.model.command import Command
from proctor.model.evidence import CaseRun, Ending, Outcome, Rank, Stop, Trace
from proctor.model.recipe import FrameworkUse, Recipe, Watch
from proctor.model.test import GREEN, Status, Test
from proctor.model.work import Batch

EXITS = [{}, {"code": 1}, {"code": -11}, {"stop": Stop.TIME_LIMIT}]


def as_one(ranks, has_cases=True, **ending):
    cases = FrameworkUse("gtest", "/bin/unit", must_run_cases=True) if has_cases else None
    test = Test("t", "t", "s", Recipe(Command(("/bin/unit",)), cases=cases), entry="t")
    return test, combined(Outcome(1, ranks=ranks, watch=Watch.EVENTS, **ending), Batch([test]))


def judged(ranks, **how):
    return judge_entry(*as_one(ranks, **how))


def finished(number, *endings, message=""):
    cases = [CaseRun(f"A.c{at}", ending, 0.0, message) for at, ending in enumerate(endings)]
    trace = Trace(True, cases, passed=Ending.FAILED not in endings)
    return Rank(number, "a", ended=True, code=0, trace=trace)


runs = st.builds(CaseRun, st.just("A.c0"), st.sampled_from(Ending), st.just(0.0))
traces = st.builds(
    Trace, st.just(True), st.lists(runs, max_size=1), passed=st.none() | st.booleans()
)


@given(st.sampled_from(EXITS), st.sampled_from([0, 0, 0, 1, -11, None]), traces | st.builds(Trace))
def test_green_needs_the_launcher_and_every_rank(ending, code, trace):
    verdict = judged([finished(0, Ending.PASSED), Rank(1, "b", True, code, trace=trace)], **ending)
    ran = trace.passed and trace.cases and trace.cases[0].ending < Ending.FAILED
    assert (verdict.status in GREEN) == bool(not ending and code == 0 and ran)


def test_a_rank_that_never_started_fails_even_a_plain_program():
    verdict = judged([Rank(0, "a", ended=True, code=0), Rank(1)], has_cases=False)
    assert verdict.status is Status.FAILED
    assert "rank 1: never started" in verdict.message


def test_a_host_that_does_not_answer_is_named():
    verdict = judged([Rank(0, "node7")], stop=Stop.TIME_LIMIT)
    assert verdict.status is Status.TIMEOUT
    assert "rank 0: host node7 did not confirm that it has ended" in verdict.message


def test_a_message_stays_short_for_a_thousand_ranks():
    ranks = [finished(n, Ending.FAILED, message=f"got {n % 50}") for n in range(1000)]
    message = judged(ranks).message
    assert message.startswith("rank 0, rank 50, ")
    assert len(message.splitlines()) <= 13


def test_a_case_counts_once_however_many_ranks_ran_it():
    passed, skipped, failed = Ending.PASSED, Ending.SKIPPED, Ending.FAILED
    ranks = [
        finished(0, passed, passed, passed, skipped),
        finished(1, passed, skipped, failed, skipped),
    ]
    _, outcome = as_one(ranks)
    assert [case.ending for case in outcome.trace.cases] == [passed, passed, failed, skipped]
