"""Ranks that serve several tests, or that wait for their turn."""

from harness import compile_program


def test_a_deadlock_in_a_shared_process_blames_its_case_and_the_rest_go_on(suite):
    deadlock = {"test_filter": "Bad.deadlock", "timeout": 4}
    run = suite.run("--split", a="Good.first", b="Good.second", stuck=deadlock, c="Prepared.only")
    assert {name: s for name, s in run.statuses.items() if s != "passed"} == {
        "Bad.deadlock": "timeout"
    }
    assert run.report["processes"][0]["tests"] == 4
    assert run.log("Bad.deadlock").count(b"[proctor: stack of") >= 3
    assert "rank 1" in run.tests["Bad.deadlock"]["message"]


def test_a_failure_on_one_rank_spares_the_other_tests(suite):
    run = suite.run("--split", a="Good.*", bad="Bad.expect", skips="Skip.everywhere")
    assert {name: s for name, s in run.statuses.items() if s != "passed"} == {
        "Bad.expect": "failed",
        "Skip.everywhere": "skipped",
    }


def test_warm_ranks_wait_and_end_with_the_run(suite):
    process = suite.start("--warm", 2, a="Good.first", hangs="Bad.hang", never="Bad.hang")
    suite.wait_for_hang()
    process.terminate()
    run = suite.proctor.finish(process)
    assert run.statuses == {"a": "passed", "hangs": "not_run", "never": "not_run"}
    assert (len(suite.pids()), suite.survivors()) == (6, [])
    assert [one["label"] for one in run.report["processes"] if one["waited"]] == ["hangs"]


def test_a_program_that_insists_on_its_ranks_is_listed_on_them(suite):
    program = compile_program(
        "needs_ranks.cpp", "-DOMPI_SKIP_MPICXX", compiler=f"mpicxx.{suite.flavour}"
    )
    run = suite.run("--split", all={"binary": str(program)})
    assert run.statuses == {"Pair.first": "passed", "Pair.second": "passed"}
