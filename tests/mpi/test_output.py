"""A rank cannot tell that its output goes through its keeper."""

import subprocess

import pytest
from ctest.oracle import entry
from mpi.conftest import LOOPBACK

from harness import clean_environment, compile_program

LAUNCHERS = {
    "mpich": ("mpiexec.mpich", "-n", "1"),
    "openmpi": ("mpirun.openmpi", "--allow-run-as-root", "-n", "1"),
}
each_launcher = pytest.mark.parametrize("launcher", LAUNCHERS.values(), ids=LAUNCHERS)


def descriptors_and_signals(file):
    kept = "descriptor", "SigBlk", "SigIgn"
    return [line for line in file.read_text().splitlines() if line.startswith(kept)]


@each_launcher
def test_a_rank_gets_what_its_launcher_gave(proctor, puppet, tree, tmp_path, launcher):
    probe = compile_program("start_state.c", compiler="gcc", libraries=())
    command = *launcher, puppet([f"A.a run=exec+{probe}"])
    folder = tree(entry("one", *command))
    env = clean_environment(**LOOPBACK, SEEN=tmp_path / "plain")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # Its input stays open: MPICH dies of SIGPIPE if it passes the end on to a rank that has gone.
    with subprocess.Popen(map(str, command), env=env, **pipes) as plain:
        assert plain.wait(timeout=60) == 0
    assert proctor.run(folder, env=LOOPBACK | {"SEEN": tmp_path / "ours"}).code == 0
    assert descriptors_and_signals(tmp_path / "ours") == descriptors_and_signals(tmp_path / "plain")


@each_launcher
def test_all_output_arrives_and_its_end_is_read(proctor, puppet, tree, launcher):
    binary = puppet(["A.a flood=3 print=", "A.c print=last+words crash"])
    run = proctor.run(tree(entry("one", *launcher, binary)), env=LOOPBACK)
    assert "in A.c" in run.tests["one"]["message"]
    log = run.log("one")
    assert b"x" * (3 << 20) + b"\n" in log
    assert b"last words\n" in log
