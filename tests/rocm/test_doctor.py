import re

import pytest

from harness import ROOT


@pytest.fixture
def doctor(proctor, tmp_path):
    # Without a config, Slurm's commands would ask the name server for one.
    config = tmp_path / "slurm.conf"
    config.write_text("ClusterName=none\nSlurmctldHost=localhost\n")
    return lambda *args, **env: proctor("doctor", *args, env={"SLURM_CONF": config, **env})


def states(run):
    return {subject: state for state, subject in re.findall(r"^(\w+) +(\w+)", run.stdout, re.M)}


def test_installed_tools_are_found_with_their_versions(doctor):
    run = doctor()
    assert run.code == 0
    for subject in ("ctest", "MPI", "Slurm", "coverage", "debugger", "state"):
        assert states(run)[subject] == "found", run.stdout
    assert re.search(r"ctest version \d", run.stdout)


def test_missing_tools_get_a_remedy_and_fail_only_a_target_that_needs_them(doctor, tree, entry):
    run = doctor(PATH="/nowhere")
    assert (run.code, states(run)["ctest"], states(run)["MPI"]) == (0, "missing", "missing")
    assert "apt install openmpi-bin" in run.stdout
    assert doctor(tree(entry("t")), PATH="/nowhere").code == 2


def test_a_binary_is_listed_and_not_run(doctor, puppet):
    binary = puppet(["A.a", "A.b"])
    run = doctor(binary)
    assert (run.code, binary.ran()) == (0, [])
    assert "2 cases" in run.stdout
    binary.rewrite("@start print=no+driver exit=1")
    run = doctor(binary)
    assert run.code == 2
    assert "no driver" in run.stdout


def test_a_config_with_ranks_needs_mpi(doctor):
    config = ROOT / "examples/ring/suite.json"
    assert doctor(config).code == 0
    run = doctor(config, PATH="/nowhere")
    assert run.code == 2
    assert "2 cannot run" in run.stdout
