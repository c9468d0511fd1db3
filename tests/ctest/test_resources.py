"""Locks, job slots and resource specs."""

import json

import pytest
from ctest.oracle import NEWEST, shell, take_lines

SHOW = "env | grep ^CTEST_RESOURCE | sort >> seen; echo >> seen"


def spec(**types):
    return json.dumps({"version": {"major": 1, "minor": 0}, "local": [types]})


TWO_GPUS = spec(gpus=[{"id": "0", "slots": 2}, {"id": "1"}], crypto=[{"id": "card_a", "slots": 4}])


def holding(name, *held):
    """A script that fails if another test holds one of these at the same time."""
    folders = " ".join(held)
    return f"mkdir {folders} && sleep 0.1 && rmdir {folders} # {name}"


def meeting(name, other):
    """A script that ends only if the other test runs at the same time."""
    return f"touch {name}; until [ -e {other} ]; do sleep 0.02; done"


def test_locks_and_serial_tests_exclude_others(pair, tree):
    folder = tree(
        *(shell(f"x{n}", holding(n, "x"), RESOURCE_LOCK="x") for n in range(3)),
        shell("both", holding("both", "x", "y"), RESOURCE_LOCK=["x", "y"]),
        shell("y", holding("y", "y"), RESOURCE_LOCK="y"),
        shell("serial", holding("serial", "x", "y", "z"), RUN_SERIAL="ON"),
        shell("wide", holding("wide", "x", "y", "z"), PROCESSORS=99),
        shell("z", holding("z", "z")),
    )
    assert pair.agree(folder, "-j6").code == 0


@pytest.mark.parametrize(
    ("flags", "env"), [(["--parallel", "2"], {}), ([], {"CTEST_PARALLEL_LEVEL": "2"})]
)
def test_tests_with_different_locks_run_together(proctor, tree, flags, env):
    folder = tree(
        shell("a", meeting("a", "b"), RESOURCE_LOCK="a", TIMEOUT=30),
        shell("b", meeting("b", "a"), RESOURCE_LOCK="b", TIMEOUT=30),
    )
    assert proctor.run(folder, *flags, env=env).code == 0


def test_one_job_is_the_default(proctor, tree):
    run = proctor.run(tree(*(shell(f"t{n}", holding(n, "x")) for n in range(3))))
    assert (run.code, run.report["run"]["jobs"]) == (0, 1)


def test_variables_of_resource_groups(pair, tree):
    groups = ["gpus:2", "gpus:1", "3,gpus:1", "gpus:2,gpus:1,crypto:3", ["gpus:1", "gpus:2"]]
    impossible = ["gpus:3", "4,gpus:1", "widgets:1"]
    folder = tree(
        shell("none", SHOW),
        *(shell(f"t{n}", SHOW, RESOURCE_GROUPS=g) for n, g in enumerate(groups + impossible)),
    )
    (folder / "spec.json").write_text(TWO_GPUS)
    run = pair.agree(folder, "--resource-spec-file", "spec.json", files=["seen"])
    assert list(run.statuses.values()).count("not_run") == len(impossible)


def test_without_a_spec_groups_are_ignored(pair, tree):
    folder = tree(shell("greedy", SHOW, RESOURCE_GROUPS="99,gpus:99"))
    pair.agree(folder, env={"CTEST_RESOURCE_GROUP_COUNT": "7"}, files=["seen"])
    assert pair.written["seen"] == [""]


def test_the_flag_beats_the_trees_own_spec(pair, tree, tmp_path):
    folder = tree(
        "set(CTEST_RESOURCE_SPEC_FILE own.json)", shell("t", SHOW, RESOURCE_GROUPS="gpus:1")
    )
    (folder / "own.json").write_text(spec(gpus=[{"id": "own"}]))
    (tmp_path / "given.json").write_text(spec(gpus=[{"id": "given"}]))
    for flags, device in (
        ([], "own"),
        (["--resource-spec-file", tmp_path / "given.json"], "given"),
    ):
        pair.agree(folder, *flags, files=["seen"])
        assert f"CTEST_RESOURCE_GROUP_0_GPUS=id:{device},slots:1" in pair.written["seen"]


def test_no_device_is_handed_out_twice(proctor, tree, tmp_path):
    script = holding("", "$CTEST_RESOURCE_GROUP_0_GPUS")
    folder = tree(*(shell(f"t{n}", script, RESOURCE_GROUPS="gpus:1") for n in range(6)))
    text = spec(gpus=[{"id": "0"}, {"id": "1"}], **{"A comment": "is passed over"})
    (tmp_path / "spec.json").write_text(text, encoding="utf-16")
    assert proctor.run(folder, "-j6", "--resource-spec-file", "spec.json").code == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"local": []}', "version"),
        (TWO_GPUS.replace('"major": 1', '"major": 2'), "major"),
        (spec(gpus=[{"id": 0}]), "id"),
        (spec(gpus=[{"id": "GPU 0"}]), "id"),
        (spec(gpus=[{"id": "0", "slots": -1}]), "slots"),
        (TWO_GPUS[:-1] + ",}", "trailing comma"),
    ],
)
def test_a_bad_spec_stops_the_run(proctor, tree, text, cause):
    folder = tree(shell("t", SHOW))
    (folder / "spec.json").write_text(text)
    assert NEWEST.run(folder, "--resource-spec-file", "spec.json").code
    run = proctor.run(folder, "--resource-spec-file", folder / "spec.json")
    assert run.code == 2
    assert "spec.json" in run.stderr
    assert cause in run.stderr
    assert take_lines(folder / "seen") == []


def generator(folder, text=TWO_GPUS, name="generate", **properties):
    settings = {"FIXTURES_SETUP": "spec", "GENERATED_RESOURCE_SPEC_FILE": folder / "made.json"}
    return shell(name, f"echo '{text}' > made.json", **settings | properties)


def user(name="uses", groups="gpus:2", fixture="spec"):
    return shell(name, SHOW, RESOURCE_GROUPS=groups, FIXTURES_REQUIRED=fixture)


@pytest.mark.parametrize("text", [TWO_GPUS, "{}"], ids=["valid", "invalid"])
def test_a_test_generates_the_spec(pair, tree, text):
    folder = tree(user(), user("too_big", "gpus:3"), generator(tree(), text))
    expected = NEWEST.run(folder).statuses, take_lines(folder / "seen")
    (folder / "made.json").unlink()
    assert (pair.ours(folder).statuses, take_lines(folder / "seen")) == expected


@pytest.mark.parametrize(
    "lines",
    [
        lambda folder: [generator(folder), generator(folder, name="second"), user()],
        lambda folder: [generator(folder, FIXTURES_SETUP=["spec", "more"]), user()],
        lambda folder: [generator(folder), user(), user("stray", fixture="other")],
        lambda folder: [generator(folder), user(), "set(CTEST_RESOURCE_SPEC_FILE own.json)"],
    ],
    ids=["two_generators", "two_fixtures", "fixture_not_required", "another_spec"],
)
def test_a_broken_rule_of_generated_specs_runs_nothing(pair, tree, lines):
    folder = tree(*lines(tree()))
    (folder / "own.json").write_text(TWO_GPUS)
    assert NEWEST.run(folder).statuses == {}
    run = pair.ours(folder)
    assert run.code == 2
    assert "GENERATED_RESOURCE_SPEC_FILE" in run.stderr
    assert not (folder / "made.json").exists()
