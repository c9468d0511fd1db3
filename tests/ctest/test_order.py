"""Dependencies, fixtures and the order of starts."""

import subprocess

import pytest
from ctest.oracle import logged, shell, take_lines


def test_serial_order(pair, tree):
    folder = tree(
        logged("clean", FIXTURES_CLEANUP="db"),
        logged("waits", DEPENDS=["last", "fails"]),
        logged("first"),
        logged("uses", FIXTURES_REQUIRED="db"),
        logged("costly", COST=5),
        logged("fails", "false"),
        logged("set_up", FIXTURES_SETUP="db"),
        logged("cheap", COST=-1),
        logged("last"),
    )
    pair.agree(folder, files=["order"])
    pair.agree(folder, "-R", "waits|first|last", files=["order"])


def test_what_each_outcome_of_a_set_up_does(pair, tree):
    set_ups = {
        "passed": shell("passed", FIXTURES_SETUP="passed"),
        "failed": shell("failed", "false", FIXTURES_SETUP="failed"),
        "crashed": shell("crashed", "kill -ABRT $$", FIXTURES_SETUP="crashed"),
        "not_run": shell("not_run", REQUIRED_FILES="missing", FIXTURES_SETUP="not_run"),
        "skipped": shell("skipped", SKIP_RETURN_CODE=0, FIXTURES_SETUP="skipped"),
        "disabled": shell("disabled", DISABLED="ON", FIXTURES_SETUP="disabled"),
        "chained": shell("chained", FIXTURES_REQUIRED="failed", FIXTURES_SETUP="chained"),
        "undefined": "",
    }
    folder = tree(
        *set_ups.values(),
        *(shell(f"uses_{name}", FIXTURES_REQUIRED=name) for name in set_ups),
        *(shell(f"cleans_{name}", FIXTURES_CLEANUP=name) for name in set_ups),
        shell("disabled_user", DISABLED="ON", FIXTURES_REQUIRED="failed"),
        shell("only_depends", DEPENDS="failed"),
    )
    run = pair.agree(folder, "-j4")
    assert run.statuses["uses_chained"] == "not_run"


@pytest.mark.parametrize(
    "flags",
    [[], ["-FS", "inner"], ["-FC", "outer"], ["-FA", "outer"], ["-E", "set_up"]],
    ids=lambda flags: "".join(flags[:1]),
)
def test_fixtures_join_a_selection(system_pair, tree, flags):
    folder = tree(
        logged("set_up_inner", FIXTURES_SETUP="inner"),
        logged("set_up_outer", FIXTURES_SETUP="outer", FIXTURES_REQUIRED="inner"),
        logged("set_up_unused", FIXTURES_SETUP="unused"),
        logged("unselected"),
        logged("wanted", FIXTURES_REQUIRED="outer", DEPENDS="unselected"),
        logged("wanted_but_disabled", FIXTURES_REQUIRED="unused", DISABLED="ON"),
        logged("other_user", FIXTURES_REQUIRED="outer"),
        logged("clean_outer", FIXTURES_CLEANUP="outer"),
        logged("clean_inner", FIXTURES_CLEANUP="inner", DEPENDS="clean_outer"),
    )
    system_pair.agree(folder, "-R", "wanted", *flags, files=["order"])


def test_an_exclusion_by_itself_removes_fixtures_too(pair, tree):
    folder = tree(
        shell("set_up", "false", FIXTURES_SETUP="f"), shell("uses", FIXTURES_REQUIRED="f")
    )
    assert pair.agree(folder, "-E", "set_up").statuses == {"uses": "passed"}


def test_a_cycle_stops_the_run(pair, tree):
    folder = tree(logged("a", DEPENDS="b"), logged("b", DEPENDS="a"), logged("c"))
    assert pair.ctest.run(folder).statuses == {}
    run = pair.ours(folder)
    assert run.code == 2
    assert "a -> b" in run.stderr
    assert take_lines(folder / "order") == []


def profiler_suite(tree, depends):
    return tree(
        shell(
            "summary-execute",
            'sleep 0.3; echo "$FORMAT" > trace',
            ENVIRONMENT="FORMAT=csv",
            FAIL_REGULAR_EXPRESSION="threw an exception",
            TIMEOUT=45,
        ),
        shell(
            "summary-validate",
            "grep csv trace || echo AssertionError",
            DEPENDS=depends,
            FAIL_REGULAR_EXPRESSION="AssertionError",
            TIMEOUT=45,
        ),
    )


@pytest.mark.parametrize("jobs", [1, 16])
@pytest.mark.parametrize("depends", ["summary-execute", "sumary-execute"])
def test_validation_follows_execution(proctor, tree, depends, jobs):
    run = proctor.run(profiler_suite(tree, depends), "-j", jobs)
    assert run.statuses == {"summary-execute": "passed", "summary-validate": "passed"}
    assert ("did you mean 'summary-execute'" in run.stderr) == (depends != "summary-execute")


def test_a_misspelt_dependency_keeps_the_pair_in_one_shard(proctor, tree):
    folder = profiler_suite(tree, "sumary-execute")
    sizes = [len(proctor.list(folder, "--shard", f"{index}/2").tests) for index in (1, 2)]
    assert sorted(sizes) == [0, 2]


@pytest.mark.parametrize(
    "ties",
    [({"DEPENDS": "b"}, {}), ({"FIXTURES_REQUIRED": "f"}, {"FIXTURES_SETUP": "f"})],
    ids=["depends", "fixture"],
)
def test_mending_a_dependency_makes_no_cycle(proctor, tree, ties):
    folder = tree(logged("a", **ties[0]), logged("b", DEPENDS="unknown", **ties[1]))
    assert proctor.run(folder, "-j2").code == 0
    assert take_lines(folder / "order") == ["b", "a"]


def test_two_trees_keep_their_fixtures_apart(proctor, tree):
    folders = [
        tree(
            shell("set_up", script, FIXTURES_SETUP="db"),
            shell(name, FIXTURES_REQUIRED="db"),
            name=name,
        )
        for name, script in {"sound": "true", "broken": "false"}.items()
    ]
    statuses = proctor.run(*folders).statuses
    assert (statuses["sound"], statuses["broken"]) == ("passed", "not_run")


def test_repeated_names_are_separate_tests(proctor, tree):
    run = proctor.run(tree(shell("twin"), shell("twin", "false")))
    assert [(test["id"], test["status"]) for test in run.report["tests"]] == [
        ("ctest::twin", "passed"),
        ("ctest::twin#2", "failed"),
    ]


def test_a_first_run_starts_with_what_took_ctest_longest(proctor, tree):
    folder = tree(shell("a"), shell("b"), shell("slow 1 2", "sleep 0.2"))
    subprocess.run(["ctest"], cwd=folder, capture_output=True, check=True)
    run = proctor.run(folder, "-j2")
    assert min(run.report["processes"], key=lambda one: one["start"])["label"] == "slow 1 2"
