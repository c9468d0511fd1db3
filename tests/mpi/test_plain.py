"""Ranks of a program of no framework, which on this host have a shell in place of a supervisor."""

import pytest
from ctest.oracle import entry
from mpi.conftest import LOOPBACK, open_mpi_5
from mpi.test_entries import ROOT_MAY

from harness import compile_program, is_alive, script

RANK = "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}"


@pytest.fixture(params=["openmpi", "mpich", "openmpi5"])
def launch(request):
    if request.param == "openmpi5":
        return open_mpi_5() / "bin" / "mpiexec", "--map-by", ":oversubscribe", "-n", 2
    spread = ["--oversubscribe"] if request.param == "openmpi" else []
    return f"mpiexec.{request.param}", *spread, "-n", 2


def on_rank_1(text):
    return "/bin/sh", "-c", f'[ "{RANK}" = 1 ] || exit 0; {text}'


def test_each_rank_is_judged_and_cleaned_up_without_python(proctor, tree, tmp_path, launch):
    daemon = f"sh -c 'trap \"\" TERM; echo $$ > {tmp_path}/pid; exec sleep 600'"
    folder = tree(
        entry("parent", *launch, *on_rank_1("grep -x sh /proc/$PPID/comm")),
        entry("crash", *launch, *on_rank_1("echo last words >&2; kill -SEGV $$")),
        entry("code", *launch, *on_rank_1("exit 139")),
        entry("daemon", *launch, *on_rank_1(f"env -i setsid {daemon} & sleep 0.2")),
        entry("child", *launch, *on_rank_1("sleep 601 >/dev/null 2>&1 & sleep 0.1")),
    )
    run = proctor.run(folder, "-j5", "--timeout", 60, env=LOOPBACK | ROOT_MAY)
    assert run.not_passed == {"crash": "crashed", "code": "failed"}
    assert run.tests["crash"]["message"].startswith("rank 1: was ended by SIGSEGV")
    assert run.tests["code"]["message"].startswith("rank 1: exited with code 139")
    assert b"last words\n" in run.log("crash")
    leaks = {name: test.get("details", {}).get("leaked") for name, test in run.tests.items()}
    assert {name: leak for name, leak in leaks.items() if leak} == {
        "daemon": ["sleep 600"],
        "child": ["sleep 601"],
    }
    assert not is_alive((tmp_path / "pid").read_text().strip())


def test_a_launcher_that_exits_with_0_is_not_believed(proctor, tree):
    launch = "mpiexec.openmpi", "--oversubscribe", "-n", 2
    forgiving = "--mca", "orte_abort_on_non_zero_status", 0
    folder = tree(
        entry("forgiven", *launch, *forgiving, *on_rank_1("exit 7")),
        entry("idle", *launch, "--version", "/bin/true"),
    )
    run = proctor.run(folder, "-j2", env=LOOPBACK | ROOT_MAY)
    assert run.statuses == {"forgiven": "failed", "idle": "failed"}
    assert run.tests["forgiven"]["message"].startswith("rank 1: exited with code 7")


def test_a_hang_has_stacks_and_the_wrong_library_is_seen(proctor, tree):
    program = compile_program("deadlock.c", "-g", compiler="mpicc.openmpi", libraries=())
    folder = tree(
        entry("stuck", "mpiexec.openmpi", "--oversubscribe", "-n", 2, program, TIMEOUT=4),
        entry("mixed", "mpiexec.mpich", "-n", 2, program, TIMEOUT=60),
    )
    run = proctor.run(folder, "-j2", env=LOOPBACK | ROOT_MAY)
    assert run.statuses == {"stuck": "timeout", "mixed": "failed"}
    assert run.tests["stuck"]["message"].split("\n")[1:] == [
        "rank 0: waits in MPI_Barrier at deadlock.c:11 in main",
        "rank 1: waits in MPI_Recv at deadlock.c:13 in main",
    ]
    assert "but mpirun is MPICH's" in run.tests["mixed"]["message"]


def test_a_supervisor_stays_where_a_shell_would_change_the_test(proctor, tree, tmp_path):
    launch = "mpiexec.mpich", "-n", 1
    broken = script(tmp_path / "broken", "#!/no/such/interpreter\n")
    folder = tree(
        entry("variable", *launch, "printenv", "a.b", ENVIRONMENT="a.b=c"),
        entry("folder", *launch, "printenv", "PWD", ENVIRONMENT="PWD=/given"),
        entry("skip", *launch, "/bin/sh", "-c", "exit 130", SKIP_RETURN_CODE=130),
        entry("broken", *launch, broken, WILL_FAIL="ON"),
        entry("broken_regex", *launch, broken, SKIP_REGULAR_EXPRESSION="not found"),
        entry("broken_code", *launch, broken, SKIP_RETURN_CODE=127),
    )
    run = proctor.run(folder, "-j2", env=LOOPBACK)
    failures = dict.fromkeys(("broken", "broken_regex", "broken_code"), "failed")
    assert run.not_passed == {"skip": "skipped", **failures}
    assert run.log("folder") == b"/given\n"


def test_a_rank_may_handle_the_signals_that_launchers_pass_on(proctor, tree):
    text = "for name in USR1 USR2 ALRM ABRT; do trap : $name; kill -$name 0; done"
    folder = tree(entry("handles", "mpiexec.mpich", "-n", 1, "/bin/sh", "-c", text))
    assert proctor.run(folder, env=LOOPBACK).statuses == {"handles": "passed"}


@pytest.mark.parametrize("suite", ["mpich"], indirect=True)
def test_a_rank_on_another_host_gets_a_supervisor(proctor, suite, cluster, tree):
    launch = "mpiexec.mpich", "-hosts", f"localhost,{cluster.HOSTS[0]}", "-n", 2
    folder = tree(entry("both", *launch, "/bin/sh", "-c", f"echo {RANK} $(cat /proc/$PPID/comm)"))
    run = proctor.run(folder, env=suite.env)
    assert run.statuses == {"both": "passed"}
    assert sorted(run.log("both").splitlines()) == [b"0 sh", b"1 rank-supervisor"]
