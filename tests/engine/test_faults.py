"""A hostile machine costs logs or history at worst, and never a verdict."""

import os
import re
import resource
import subprocess
from pathlib import Path

import pytest

from harness import AS_ROOT, PROCTOR, clean_environment, compile_program, wait_until

MIXED = ["A.passes print=hello", "A.fails fail", "A.skips skip"]
VERDICTS = {"A.passes": "passed", "A.fails": "failed", "A.skips": "skipped"}

FORGED = (
    b"gtest_streaming_protocol_version=1.0\nevent=TestProgramStart\nevent=TestCaseStart&name=A\n"
    b"event=TestStart&name=a\nevent=TestEnd&passed=1&elapsed_time=0ms\n"
    b"event=TestStart&name=b\nevent=TestEnd&passed=1&elapsed_time=0ms\n"
    b"event=TestCaseEnd&passed=1&elapsed_time=0ms\nevent=TestProgramEnd&passed=1\n"
)


def on_own_mount(folder, options, command):
    """Runs a command with a fresh tmpfs on `folder`, in a mount namespace of its own."""
    folder.mkdir()
    mount = 'mount -t tmpfs -o "$1" none "$2" && shift 2 && exec "$@"'
    argv = ["unshare", "--mount", "sh", "-c", mount, "sh", options, folder, *command]
    return subprocess.run(
        [*AS_ROOT, *map(str, argv)],
        cwd=folder.parent,
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=120,
    )


@pytest.mark.parametrize("options", ["ro", "size=16k", "size=64k", "nr_inodes=3"])
def test_a_read_only_or_full_state_folder(puppet, tmp_path, options):
    binary = puppet(["A.floods flood=1", *MIXED, *(f"B.case_{index}" for index in range(500))])
    command = [*PROCTOR, "run", binary, "--state-dir", "state"]
    finished = on_own_mount(tmp_path / "state", options, command)
    assert finished.returncode == 1, finished.stderr
    assert "502 passed, 1 skipped, 1 failed" in finished.stdout
    assert "warning" in finished.stderr
    assert "Traceback" not in finished.stderr


def test_a_state_folder_without_locks_as_on_some_nfs_mounts(proctor, puppet):
    library = compile_program("no_locks.c", "-shared", "-fPIC", compiler="gcc", libraries=())
    binary, env = puppet(MIXED), {"LD_PRELOAD": library}
    run = proctor.run(binary, env=env)
    assert run.statuses == VERDICTS
    assert "without the history" in run.stderr
    assert proctor.run(binary, "--resume", env=env).statuses == VERDICTS
    assert len(binary.ran()) <= 2 * len(MIXED)


def test_a_report_that_cannot_be_written_is_an_error(proctor, puppet):
    run = proctor("run", puppet(["A.a"]), "--json", "/dev/full", "--junit", "junit.xml")
    assert run.code == 2
    assert "/dev/full" in run.stderr
    assert (proctor.folder / "junit.xml").exists()


def test_two_runs_share_a_state_folder(proctor, puppet):
    binary = puppet(MIXED)
    processes = [proctor.start_run(binary) for _ in range(4)]
    runs = [proctor.finish(process) for process in processes]
    assert all(run.statuses == VERDICTS and not run.stderr for run in runs)
    assert len({run.report["run"]["folder"] for run in runs}) == 4


def test_two_runs_cannot_share_a_run_folder(proctor, puppet):
    binary = puppet(["A.hangs hang"])
    first = proctor.start_run(binary, "-o", "run")
    wait_until(binary.ran)
    second = proctor.run(binary, "-o", "run")
    first.terminate()
    assert (second.code, proctor.finish(first).code) == (2, 143)
    assert "another run" in second.stderr


def test_old_run_folders_are_pruned(proctor, puppet, tmp_path):
    runs = tmp_path / ".proctor" / "runs"
    for index in range(30):
        (runs / f"20200101-0000{index:02}-old").mkdir(parents=True)
    (runs / "notes").mkdir()
    folder = Path(proctor.run(puppet(["A.a"])).report["run"]["folder"])
    assert len(list(runs.iterdir())) == 21
    assert folder.exists()
    assert (runs / "notes").exists()


def test_a_reader_that_leaves_does_not_change_the_result(proctor, puppet):
    binary = puppet([f"A.case_{index} sleep=5 fail" for index in range(30)])
    process = proctor.start_run(binary, "-v")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(timeout=60) == 1
    assert process.stderr.read() == ""
    assert process.json_file.read_text().count('"status":"failed"') == 30


def test_a_reader_that_stalls_does_not_hold_up_the_tests(proctor, puppet):
    binary = puppet([f"A.case_{index} flood=1" for index in range(4)])
    process = proctor.start_run(binary, "-j1", "--isolate", "-v")
    wait_until(lambda: len(binary.ran()) == 4)
    run = proctor.finish(process)
    assert run.code == 0
    assert len(run.stdout) > 4 << 20


def test_closed_streams_are_no_fault(proctor, puppet):
    run = proctor.finish(proctor.start_run(puppet(MIXED), preexec_fn=lambda: os.closerange(0, 2)))
    assert run.statuses == VERDICTS


def test_a_low_limit_on_open_files_lowers_the_jobs(proctor, puppet):
    binary = puppet([f"A.case_{index} sleep=50" for index in range(30)])
    limit = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))  # noqa: E731
    run = proctor.finish(proctor.start_run(binary, "-j30", "--isolate", preexec_fn=limit))
    assert (run.code, len(run.statuses)) == (0, 30)
    assert "ulimit -n" in run.stderr


def test_a_stack_limit_beyond_the_memory_is_no_fault(proctor, puppet):
    _, hard = resource.getrlimit(resource.RLIMIT_STACK)
    huge = 1 << 42 if hard == resource.RLIM_INFINITY else hard
    limit = lambda: resource.setrlimit(resource.RLIMIT_STACK, (huge, hard))  # noqa: E731
    assert proctor.finish(proctor.start_run(puppet(MIXED), preexec_fn=limit)).statuses == VERDICTS


def test_a_gigabyte_on_one_line_is_all_matched_in_flat_memory(proctor, puppet, tree):
    binary = puppet(["A.a print=START flood=500 print=MIDDLE flood=500 print=BAD"])
    folder = tree(
        f"add_test(flood {binary})",
        'set_tests_properties(flood PROPERTIES FAIL_REGULAR_EXPRESSION "START.*MIDDLE.*BAD")',
    )
    limit = lambda: resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))  # noqa: E731
    run = proctor.finish(proctor.start_run(folder, preexec_fn=limit))
    log = run.log("flood")
    assert run.statuses == {"flood": "failed"}
    assert len(log) < 9 << 20
    assert re.findall(rb"START|MIDDLE|left out|BAD", log) == [b"START", b"left out", b"BAD"]
    assert len(run.stdout) < 100_000


FORGER = """
import socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
    connection.sendall(sys.argv[2].encode())
    if sys.argv[3] == "leaves":
        connection.close()
    print("sent", flush=True)
    sys.stdin.read()
"""
AS_NOBODY = [*AS_ROOT, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.mark.parametrize(("user", "manner"), [([], "leaves"), ([], "stays"), (AS_NOBODY, "stays")])
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("A.b skip", "skipped"),
        ("A.b fail", "failed"),
        ("A.b exit=0", "failed"),
        ("@setup exit=0", "failed"),
        ("@start exit=0", "failed"),
        ("A.b", "passed"),
    ],
)
def test_a_stranger_cannot_forge_events(proctor, puppet, tree, line, status, user, manner):
    pid_file, gate = proctor.folder / "pids", proctor.folder / "gate"
    binary = puppet(
        [f"@start touch={pid_file} await={gate}", "A.a", line, "A.b" * (line[0] == "@")]
    )
    folder = tree(
        *(f"add_test({name} {binary} --gtest_filter={name})" for name in ("A.a", "A.b")),
        "set_tests_properties(A.a A.b PROPERTIES RESOURCE_LOCK one_batch)",
    )
    process = proctor.start_run(folder, "-j2", "--batch", real=False)
    wait_until(lambda: pid_file.exists() and pid_file.read_text().endswith("\n"))
    command = Path(f"/proc/{pid_file.read_text().split()[0]}/environ").read_text()
    port = int(re.search(r"STREAM_RESULT_TO=127\.0\.0\.1:(\d+)", command)[1])
    forger = [*user, "/usr/bin/python3", "-IS", "-c", FORGER, str(port), FORGED, manner]
    with subprocess.Popen(forger, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stranger:
        assert stranger.stdout.readline() == b"sent\n"
        gate.touch()
        assert proctor.finish(process).statuses["A.b"] == status
