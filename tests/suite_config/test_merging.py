import pytest

from proctor.sources.suite_config.flags import join_arguments, join_launcher_options


def variables(**values):
    return {"env_variables": values}


def test_a_test_beats_its_suite_which_beats_its_configuration(site):
    site.write(
        {"name": "own", "binary": site.program("of-test"), **variables(D="t", EMPTY="")},
        "inherits",
        block=variables(B="c", C="c", D="c"),
        suite={"binary": site.program("of-suite"), "is_gtest": None, **variables(C="s", D="s")},
        **variables(A=1, B="g", C="g", D="g"),
    )
    own, inherits = site.started(env={"EMPTY": "inherited"})
    assert own["program"].endswith("of-test")
    assert inherits["program"].endswith("of-suite")
    assert [own["env"][name] for name in (*"ABCD", "EMPTY")] == ["1", "c", "s", "t", ""]
    assert inherits["env"]["D"] == "s"


def test_the_child_wins_and_then_the_earlier_parent(site):
    a = {"extends": "root", "args": ["-a"], "tests": ["of-a"], **variables(X="a", Y="a")}
    b = {"extends": "root", "args": ["-b"], "tests": ["of-b"], **variables(X="b", Y="b", Z="b")}
    site.write(
        "own",
        block={"extends": ["a", "b"], "args": ["-c", "-a"], **variables(X="c")},
        blocks={
            "root": {"args": ["-r"]},
            "a": {**a, "command_args": "from-a"},
            "b": {**b, "command_args": "from-b"},
        },
    )
    assert site.names() == ["of-b", "of-a", "own"]
    seen = site.started()[0]
    assert seen["argv"] == ["-r", "-b", "-a", "-c", "from-a"]
    assert [seen["env"][name] for name in "XYZ"] == ["c", "a", "b"]


def test_tests_merge_by_name_and_replace_whole_fields(site):
    first = {"name": "first", "command_args": "kept", **variables(OLD="1")}
    site.write(
        "new",
        {"name": "first", **variables(NEW="1")},
        block={"extends": "base", "command_args": "shared"},
        blocks={"base": {"tests": [first, "second"]}},
    )
    assert site.names() == ["first", "second", "new"]
    seen = site.started()[0]
    assert seen["argv"] == ["shared", "kept"]
    assert {"OLD", "NEW"} & set(seen["env"]) == {"NEW"}


def test_a_long_chain_of_extends(site):
    chain = {f"b{n}": {"extends": f"b{n + 1}"} for n in range(1500)}
    site.write(block={"extends": "b0"}, blocks={**chain, "b1500": {"tests": ["deep"]}})
    assert site.names() == ["deep", "t"]


def test_repeated_names_get_ids_that_no_flag_changes(site):
    site.write({"name": "t", "num_ranks": 2}, "t", "t")
    ids = [test["id"] for test in site.list().report["tests"]]
    assert len(set(ids)) == 3
    assert [test["id"] for test in site.list("--skip-mpi-check").report["tests"]] == ids[1:]


def test_suites_are_chosen_by_scope_and_name(site):
    suites = [
        {"name": "quick", "config": "c", "smoke": True},
        {"name": "long", "config": "c"},
        {"name": "off", "config": "c", "smoke": True, "enabled": False},
    ]
    site.write("one", {"name": "auto", "num_ranks": "auto"}, test_suites=suites)

    def chosen(*args):
        return [f"{test['suite']}/{test['name']}" for test in site.list(*args).report["tests"]]

    assert chosen() == ["quick/one", "quick/auto", "long/one", "long/auto"]
    assert chosen("--scope", "smoke", "--skip-mpi-check") == ["quick/one"]
    assert chosen("--suite-name", "*o*", "--test-name", "*:-a???") == ["long/one"]


def test_a_profile_overlays_the_global_variables(site):
    site.write(
        block=variables(C="c"),
        system_env_variables={"ainic": {"B": "p", "C": "p"}},
        **variables(A="g", B="g"),
    )
    seen = site.started("--system", "ainic")[0]
    assert [seen["env"][name] for name in "ABC"] == ["g", "p", "c"]
    run = site.run("--system", "anic")
    assert run.code == 0
    assert 'no profile "anic"; did you mean "ainic"?' in run.stderr


def test_variables_and_arguments_expand(site):
    site.write(
        {"name": "t", "command_args": "$B ~/f '$B' $NOT_SET"},
        block=variables(B="$A/b", LIST="/x:$LIST"),
        **variables(A="${OUTER:-${WORKDIR}}"),
    )
    run = site.run()
    (seen,) = site.seen()
    assert seen["argv"] == [f"{site.folder}/b", f"{site.folder}/f", "$B"]
    assert seen["env"]["LIST"] == "/x:"
    assert "NOT_SET is not set" in run.stderr
    assert "LIST" not in run.stderr


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (["-b 8 -e 8 -v -v"], "-b 8 -e 8 -v -v"),
        (["-b 8", "-e 8 -b 8"], "-b 8 -e 8"),
        (["-b 1", "-b 2", "-b 1"], "-b 1 -b 2 -b 1"),
        (["--low -1", "--high -1"], "--low -1 --high -1"),
    ],
)
def test_arguments_lose_only_whole_duplicates(levels, expected):
    assert join_arguments(level.split() for level in levels) == expected.split()


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (["--mca a 1 --bind-to none", "-mca a 2 --bind-to core"], "-mca a 2 --bind-to core"),
        (["--mca args -q --tag-output", "--tag-output"], "--mca args -q --tag-output"),
        (["-x A=1 -x B=1", "-x A=2"], "-x A=2 -x B=1"),
    ],
)
def test_the_last_value_of_a_launcher_setting_wins(levels, expected):
    options = join_launcher_options(level.split() for level in levels)
    assert " ".join(map(" ".join, options)) == expected
