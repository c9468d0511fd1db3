"""Each launcher's options and rank variables, and launchers that cannot be seen through."""

import pytest
from ctest.oracle import entry
from mpi.conftest import LOOPBACK, compile_for_open_mpi_5, open_mpi_5
from mpi.test_entries import ROOT_MAY

from harness import script
from proctor.launchers.base import unwrap
from proctor.model.command import Command


@pytest.mark.parametrize(
    ("launch", "ranks", "variables"),
    [
        ("mpiexec -n 2 -genv A=b", 2, {"A": "b"}),
        ("mpiexec.hydra -genv A b=c -env B -1 -np=3 -prepend-rank", 3, {"A": "b=c", "B": "-1"}),
        ("mpiexec -genv=A b -genv=B=c -launcher ssh -ppn 4", 0, {"A": "b", "B": "c"}),
        ("mpirun -x A -x B=c --mca plm_rsh_agent ssh -np 2", 2, {"B": "c"}),
        ("mpiexec --np 2 --env A=b --depth 8 --no-transfer", 2, {"A": "b"}),
        ("srun -n1 -c4 -J sh --ntasks=3 --export=ALL,A=b,B=c -l", 3, {"A": "b", "B": "c"}),
        ("flux run -N2 -n4 --env=A=b --env=-B -o cpu-affinity=off -u", 4, {"A": "b"}),
        ("jsrun -n 2 -a 3 -EA=b", 0, {"A": "b"}),
        ("lrun -N1 -p4 --nolbind", 4, {}),
        ("aprun -n 4 -N 2 -cc none -e A=b -b", 4, {"A": "b"}),
        ("mpirun_rsh -np 2 host1 host2 A=b", 2, {"A": "b"}),
    ],
)
def test_options_are_read_by_their_launchers_rules(launch, ranks, variables):
    command = unwrap(Command((*launch.split(), "true", "-n", "9")))
    assert command.argv == ("true", "-n", "9")
    assert (command.mpi.ranks, dict(command.mpi.variables)) == (ranks, variables)


@pytest.mark.parametrize(
    ("launch", "program"),
    [
        ("mpirun --unknown /bin/true -n 2 /bin/false", None),
        ("mpirun -n 2 -wdir elsewhere ./driver /bin/true", None),
        ("mpirun -n 2 --path elsewhere driver /bin/true", None),
        ("mpirun --unknown /bin/false data /bin/true", "/bin/false"),
        ("mpirun --unknown value /bin/false", "/bin/false"),
    ],
)
def test_no_value_or_argument_is_taken_for_the_program(launch, program):
    command = unwrap(Command(tuple(launch.split())))
    assert (command.argv[0] if command.mpi else None) == program


STAND_INS = {
    "flux run -n2": "FLUX_TASK_RANK",
    "jsrun -p 2": "JSM_NAMESPACE_RANK",
    "lrun -p2": "JSM_NAMESPACE_RANK",
    "aprun -n 2": "ALPS_APP_PE",
    "mpiexec -n 2": "PALS_RANKID",
    "mpirun_rsh -np 2 host1 host2": "MV2_COMM_WORLD_RANK",
}
# As PALS does, it runs a copy of the program. Rank 1 goes first, and no exit code is passed on.
STAND_IN = """while [ ! -f "$1" ]; do shift; done
program=$1; shift
case $0 in */aprun | */mpiexec)
    mkdir "$0.files"; cp "$program" "$0.files"; program=$0.files/${{program##*/}};;
esac
for rank in 1 0; do {variable}=$rank "$program" "$@"; done
"""


def test_ranks_are_known_by_their_launchers_variable(proctor, tree, tmp_path):
    lines = []
    for launch, variable in STAND_INS.items():
        name, *options = launch.split()
        launcher = script(tmp_path / name, STAND_IN.format(variable=variable))
        lines.append(entry(name, launcher, *options, "/bin/sh", "-c", f"exit ${variable}"))
    run = proctor.run(tree(*lines), "-j2", env={"SLURM_PROCID": 0})
    assert [test["message"] for test in run.tests.values()] == ["rank 1: exited with code 1"] * 6
    for name, copy in ("aprun", "env"), ("mpiexec", "sh"):
        assert [file.name for file in (tmp_path / f"{name}.files").iterdir()] == [copy]


def test_a_failure_on_rank_1_is_red_by_any_spelling(proctor, open_mpi, tree):
    bad = "--gtest_filter=Bad.expect"
    mpich = open_mpi.program("mpich")
    folder = tree(
        entry("genv", "mpiexec.mpich", "-n", 2, "-genv", "FORGIVE=1", mpich, bad),
        entry("filter", "mpiexec.mpich", "-n", 2, "-genv", "GTEST_FILTER", "Bad.expect", mpich),
        entry("orterun", "orterun", "--oversubscribe", "-n", 2, open_mpi.program(), bad),
    )
    run = proctor.run(folder, "-j2", env=LOOPBACK | ROOT_MAY | {"FORGIVE": 1})
    for test in run.tests.values():
        assert test["message"].startswith("rank 1: Bad.expect failed")


def test_nothing_is_added_behind_an_unseen_launcher(proctor, puppet, tree, tmp_path):
    binary = puppet(["A.good", "A.bad fail", "@exit exit=0"])
    noting = script(tmp_path / "noting", 'env >> variables; exec "$@"')
    calling = script(tmp_path / "calling", f'exec mpiexec.mpich -n 2 {noting} "$@"')

    def both(case):
        one = "-n", 1, noting, binary, f"--gtest_filter={case}"
        return "mpiexec.mpich", *one, ":", *one

    folder = tree(
        entry("good", *both("A.good")),
        entry("bad", *both("A.bad")),
        entry("typo", *both("A.typo")),
        entry("script", calling, binary, "--gtest_filter=A.good"),
        entry("plain", "mpiexec.mpich", "-n", 1, "true", ":", "-n", 1, "true"),
    )
    run = proctor.run(folder, env=LOOPBACK)
    assert run.statuses == {
        "good": "passed", "bad": "failed", "typo": "not_run", "script": "passed", "plain": "passed",
    }  # fmt: skip
    for name, launcher in {"good": "mpiexec", "script": "calling", "plain": "mpiexec"}.items():
        assert f"ranks went unwatched behind {launcher}" in run.tests[name]["details"]["unwatched"]
    assert "its ranks went unwatched" in run.stdout
    lines = (folder / "variables").read_text().splitlines()
    assert [line for line in lines if line.startswith(("GTEST_", "TEST_"))] == []


def test_a_launcher_in_a_plain_command_is_named(proctor, tree, tmp_path):
    launch = "mpiexec.mpich -n 1 true"
    folder = tree(
        entry("sh", "sh", "-c", launch),
        entry("job", script(tmp_path / "job", launch)),
        entry("job.sh", "sh", script(tmp_path / "job.sh", launch)),
        entry("mpiexec.mpich", "stdbuf", "-oL", *launch.split()),
        entry("none", script(tmp_path / "none", "true  # not under mpiexec")),
    )
    tests = proctor.run(folder, env=LOOPBACK).tests
    assert "unwatched" not in tests.pop("none").get("details", {})
    for name, test in tests.items():
        assert test["details"]["unwatched"] == f"its ranks went unwatched behind {name}"


def test_cases_are_listed_without_compute_sanitizer(proctor, puppet, tree, tmp_path):
    no_cuda_call = 'case "$*" in *--gtest_list_tests*) exit 255;; esac'
    tool = script(tmp_path / "compute-sanitizer", f'{no_cuda_call}\nshift 2; exec "$@"')
    folder = tree(entry("unit", tool, "--tool", "memcheck", puppet(["A.a", "A.b"])))
    run = proctor.run(folder, "--split")
    assert (list(run.statuses.values()), run.stderr) == (["passed", "passed"], "")


def test_a_flag_may_have_its_value_in_the_next_word(proctor, puppet, tree):
    """So it is in a GoogleTest that is built with Abseil."""
    binary = puppet(["A.a", "A.b"])
    folder = tree(entry("b", binary, "--gtest_filter", "A.b"))
    shown = proctor("run", folder, "--dry-run").stdout
    assert f"{binary} --gtest_filter A.b" in shown
    assert proctor("check", folder).code == 0
    typo = proctor("check", tree(entry("c", binary, "--gtest_filter", "A.c"), name="typo"))
    assert (typo.code, "A.c" in typo.output) == (1, True)


def test_open_mpi_5_is_judged_by_rank_under_each_name(proctor, tree):
    tools, program = open_mpi_5() / "bin", compile_for_open_mpi_5("ranks.cpp")
    options = "--allow-run-as-root", "--map-by", ":oversubscribe", "-n", 2, program
    folder = tree(
        entry("good", tools / "mpirun", *options, "--gtest_filter=Good.*"),
        entry("crash", tools / "mpiexec", *options, "--gtest_filter=Bad.crash"),
        entry("prterun", tools / "prterun", *options, "--gtest_filter=Bad.expect"),
        entry("oshrun", tools / "oshrun", *options, "--gtest_filter=Bad.expect"),
    )
    run = proctor.run(folder, "-j2", env=LOOPBACK | {"FORGIVE": 1})
    assert run.not_passed == {"crash": "crashed", "prterun": "failed", "oshrun": "failed"}
    for name in run.not_passed:
        assert run.tests[name]["message"].startswith("rank 1: ")


@pytest.mark.parametrize("suite", ["openmpi"], indirect=True)
def test_open_mpi_5_runs_a_config_on_other_hosts(suite, cluster):
    suite.config = {"paths": {"mpi_path": str(open_mpi_5())}}
    two = {"num_ranks": 2, "num_nodes": 2, "num_gpus": 0}
    two["binary"] = str(compile_for_open_mpi_5("ranks.cpp"))
    run = suite.run(good=two | {"test_filter": "Good.*"}, bad=two | {"test_filter": "Bad.expect"})
    assert run.statuses == {"good": "passed", "bad": "failed"}, run.output
    assert run.tests["bad"]["message"].startswith("rank 1: Bad.expect failed")
