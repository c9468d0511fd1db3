"""A run over several nodes means what a local one does."""

import os
from itertools import groupby

import pytest
from ctest.oracle import shell

from harness import is_alive

NODES = {"n1", "n2", "n3", "n4"}


def test_verdicts_are_those_of_a_local_run(proctor, puppet, cluster):
    odd = ["Odd.fails fail", "Odd.skips skip", "Odd.crashes crash", "Odd.exits exit=0"]
    binary = puppet([*(f"Fine.case{n}" for n in range(40)), *odd, "Odd.hangs hang"])
    run = proctor.run(binary, "--slurm", 4, "-j2", "--timeout", 4)

    assert run.code == 1
    assert run.not_passed == {
        "Odd.fails": "failed",
        "Odd.skips": "skipped",
        "Odd.crashes": "crashed",
        "Odd.exits": "failed",
        "Odd.hangs": "timeout",
    }
    assert len(run.tests) == 45
    assert b"was told to fail" in run.log("Odd.fails")
    assert {test["node"] for test in run.tests.values()} == NODES
    assert {process["node"] for process in run.report["processes"]} == NODES
    assert run.report["run"]["jobs"] == 8
    assert run.stderr == ""
    assert not cluster.jobs()


def test_a_large_batch_crosses_the_streams_whole(proctor, puppet):
    binary = puppet([f"Many.c{os.urandom(12).hex()}" for _ in range(8000)])
    run = proctor.run(binary, "--slurm", 2, "-j1")
    assert run.report["summary"]["passed"] == 8000
    assert len(binary.ran()) == 8000


def test_a_free_node_takes_the_work_of_a_slow_one(proctor, scripts):
    scripts.add_gated("slow", properties="COST 9")
    for number in range(5):
        scripts.add(f"quick{number}")
    scripts.add("last", "touch gate", 'DEPENDS "quick0;quick1;quick2;quick3;quick4"')
    run = proctor.run(scripts, "--slurm", 2)

    assert run.code == 0
    assert [t["name"] for t in run.tests.values() if t["node"] == run.tests["slow"]["node"]] == [
        "slow"
    ]


def test_locks_serial_tests_and_fixtures_hold_across_nodes(proctor, scripts):
    scripts.add("up", "sleep 600 & echo $! > daemon", "FIXTURES_SETUP db")
    scripts.add("down", 'kill -0 "$(cat daemon)" && touch cleaned', "FIXTURES_CLEANUP db")
    user = 'kill -0 "$(cat daemon)" && mkdir lock && sleep 0.1 && rmdir lock && [ ! -e cleaned ]'
    for number in range(4):
        scripts.add(f"user{number}", user, "FIXTURES_REQUIRED db RESOURCE_LOCK disk")
        scripts.add(f"other{number}", "[ ! -e alone ] && sleep 0.1 && [ ! -e alone ]")
    scripts.add("serial", "touch alone; sleep 0.3; rm alone", "RUN_SERIAL ON")
    run = proctor.run(scripts, "--slurm", 4, "-j2")

    assert set(run.statuses.values()) == {"passed"}
    assert len({run.tests[f"user{number}"]["node"] for number in range(4)}) > 1
    assert all(run.tests[name]["node"] == node for name, node, _ in scripts.starts())
    assert not is_alive((scripts.folder / "daemon").read_text())


def test_the_default_jobs_are_the_granted_cpus(proctor, puppet):
    run = proctor.run(puppet("A.b"), "--slurm", 2, "--slurm-args", "--cpus-per-task=3")
    assert run.report["run"]["jobs"] == 6


@pytest.mark.parametrize(
    ("request_", "count"),
    [("--gres=gpu:2", 4), ("--gpus=3", 3), ("--gpus-per-task=1 --ntasks-per-node=2", 4)],
)
def test_each_process_gets_its_own_granted_gpu(proctor, scripts, request_, count):
    for number in range(count):
        script = (
            'mkdir "gpu-$SLURMD_NODENAME-$ROCR_VISIBLE_DEVICES-$CUDA_VISIBLE_DEVICES" || exit\n'
            f'until [ "$(ls -d gpu-* | wc -l)" = {count} ]; do sleep 0.05; done'
        )
        scripts.add(f"t{number}", script, "TIMEOUT 30")
    stale = {"CUDA_VISIBLE_DEVICES": "7"}
    run = proctor.run(scripts, "--slurm", 2, "-j2", "--slurm-args", request_, env=stale)

    assert run.code == 0, run.output
    assert {path.name[7:] for path in scripts.folder.glob("gpu-*")} == {"0-0", "1-1"}


def test_gpus_that_slurm_gave_to_another_job_stay_unused(proctor, puppet, cluster):
    cluster.allocate("--nodes=4", "--gres=gpu:1")
    binary = puppet([f"A.case{n}" for n in range(8)])
    assert proctor.run(binary, "--slurm", 2, "-j2", "--slurm-args=--gres=gpu:1").code == 0
    assert {row.devices for row in binary.ledger()} == {"1"}


@pytest.mark.parametrize("fault", ["echo >> faults", "trap 'echo >> faults' TERM; sleep 60"])
def test_a_faulty_gpu_is_left_out_on_its_own_node_only(proctor, scripts, fault):
    # A test on n2 lasts until three have failed on n1. Only n1 has the short time limit.
    script = (
        f'touch faults; [ "$SLURMD_NODENAME" != n1 ] || {{ echo faulty; {fault}; exit 1; }}\n'
        'until [ "$(wc -l < faults)" -ge 3 ]; do sleep 0.05; done; sleep 0.05'
    )
    for number in range(10):
        scripts.add(f"t{number}", script, 'TIMEOUT 60 TIMEOUT_AFTER_MATCH "1;faulty"')
    request = "--slurm-args=--nodelist=n1,n2 --gres=gpu:1"
    run = proctor.run(scripts, "--slurm", 2, request, "--retries", 1, "--no-stacks")

    assert (run.code, list(run.not_passed.values())) == (0, ["flaky"] * 3), run.output
    assert "failures gather on GPU 0 of n1" in run.stdout


def test_tests_do_not_see_the_workers_step(proctor, scripts):
    scripts.add("env", "env > variables; cat > input")
    scripts.add("srun", "srun -N1 -n1 true", "TIMEOUT 60")
    run = proctor.run(scripts, "--slurm", 2, env={"HIP_VISIBLE_DEVICES": "3"})

    assert run.code == 0, run.output
    seen = (scripts.folder / "variables").read_text().splitlines()
    names = {line.partition("=")[0] for line in seen}
    assert {"SLURM_JOB_ID", "SLURMD_NODENAME"} <= names
    assert not names & {"SLURM_STEP_ID", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_MPI_TYPE"}
    assert "HIP_VISIBLE_DEVICES=3" in seen
    assert (scripts.folder / "input").read_text() == ""


def test_a_run_folder_that_nodes_do_not_share_is_named(proctor, scripts, cluster, tmp_path):
    scripts.add("one")
    # This path leads to the folder only for processes that hold the descriptor.
    descriptor = os.open(tmp_path, os.O_RDONLY)
    (tmp_path / "local").symlink_to(f"/proc/self/fd/{descriptor}")
    started = proctor.start_run(scripts, "--slurm", 2, "-o", "local/run", pass_fds=[descriptor])
    os.close(descriptor)
    run = proctor.finish(started)

    assert run.code == 2
    assert "shared file system" in run.stderr
    assert f"does not share the run folder {tmp_path}/local/run" in run.stderr
    assert not scripts.starts()
    assert not cluster.jobs()


def test_a_lock_stays_exclusive_among_warm_processes(proctor, puppet, tree, tmp_path):
    names, note = [f"A.c{index}" for index in range(6)], f"touch={tmp_path}/turns"
    binary = puppet([f"{name} {note} sleep=50 {note}" for name in names])
    lines = [f"add_test({name} {binary} --gtest_filter={name})" for name in names]
    folder = tree(*lines, f"set_tests_properties({' '.join(names)} PROPERTIES RESOURCE_LOCK L)")
    run = proctor.run(folder, "--slurm", 2, "-j2", "--isolate", "--warm", 3)
    assert (run.code, binary.processes()) == (0, 6)
    assert sum(process["waited"] > 0 for process in run.report["processes"]) == 5
    turns = groupby((tmp_path / "turns").read_text().split())
    assert [len(list(turn)) for _, turn in turns] == [2] * 6


def test_a_workers_output_comes_while_its_test_runs(proctor, tree, tmp_path):
    go = tmp_path / "go"
    folder = tree(shell("far", f"echo $SLURMD_NODENAME; until [ -e {go} ]; do sleep 0.05; done"))
    process = proctor.start_run(folder, "--slurm", 1, "-V")
    assert any(line.startswith("  far | n") for line in process.stdout)
    go.touch()
    assert proctor.finish(process).code == 0
