"""Tuning suites in which some tests cannot run beside others, or start early."""

import sys

from tuning.traps.written import named

from harness import cases, one_case_entries, script


def test_cases_that_share_a_file_do_not_overlap(tune, as_tuned, proctor, puppet, tmp_path):
    claim = script(
        tmp_path / "claim",
        f"mkdir {tmp_path}/held || kill -SEGV $PPID; sleep 0.4; rmdir {tmp_path}/held",
    )
    sharing = [f"File.{name} run=exec+{claim}" for name in ("a", "b")]
    binary = puppet([*sharing, *cases(6, "sleep=600")])
    console, written = tune(binary, "--warm", 0, file="[run]\nparallel = 8\n")
    assert written["run"] == {"parallel": 8}, console
    assert named(written, serial=True, suite="puppet") in (["File.a"], ["File.b"]), console
    assert as_tuned(binary) == {}

    binary.rewrite(["File.a", "File.b"])
    binary.forget()
    assert proctor.run(binary, "--exact").code == 0
    assert binary.processes() == 1


def test_entries_that_share_a_port_do_not_overlap(tune, as_tuned, tree, tmp_path):
    # A socket in the folder stands for the port, so that no other test can hold it.
    listen = script(
        tmp_path / "listen",
        f"#!{sys.executable} -S\nimport os, socket, time\ns = socket.socket(socket.AF_UNIX)\n"
        "s.bind('port')\ntime.sleep(0.5)\nos.unlink('port')\n",
    )
    folder = tree(
        *(f'add_test("{name}" {listen})' for name in ("port:*", "port:?")),
        *(f"add_test(port:{number} sleep 0.7)" for number in range(6)),
    )
    console, written = tune(folder, file="[run]\nparallel = 8\n")
    assert named(written, serial=True, literal=True) in (["port:*"], ["port:?"]), console
    assert as_tuned(folder) == {}


def test_a_main_with_a_watchdog_is_not_started_early(tune, as_tuned, puppet, tree, tmp_path):
    watchdog = script(tmp_path / "watchdog", "(sleep 1; [ -e /proc/$1/fd/0 ] && kill -ALRM $1) &")
    guarded = puppet([f"@main run={watchdog}+$PPID+>/dev/null+2>&1", "W.a"], "guarded")
    slow = puppet(["@main sleep=600", "Long.a sleep=1000", *cases(9)], "slow")
    folder = tree(
        *one_case_entries(slow, ["Long.a"]),
        *one_case_entries(guarded, ["W.a"]),
        *one_case_entries(slow, cases(9)),
    )
    console, written = tune(folder, "-j1", "--warm", 10)
    assert named(written, warm=False) == ["W.a"], console
    assert as_tuned(folder, "--warm", 10) == {}


def test_a_thread_limit_leaves_out_the_tests_that_need_their_threads(
    tune, as_tuned, tree, tmp_path
):
    crowded = script(tmp_path / "crowded", '[ "$OMP_NUM_THREADS" ] || sleep 2')
    needy = script(tmp_path / "needy", '[ -z "$OMP_NUM_THREADS" ]')
    own = script(tmp_path / "own", '[ "$OMP_NUM_THREADS" = 7 ]')
    folder = tree(
        f"add_test(crowded {crowded})",
        f"add_test(needy {needy})",
        f"add_test(own {own})",
        "set_tests_properties(own PROPERTIES ENVIRONMENT OMP_NUM_THREADS=7)",
    )
    console, written = tune(folder, "-j2", env={})
    [override] = written["override"]
    assert override["name"] == ["*", "-needy", "-own"], console
    assert override["env"]["OMP_NUM_THREADS"] >= 1
    assert as_tuned(folder, "-j2") == {}


def test_a_gpu_is_shared_while_that_pays(tune, tree):
    folder = tree(*(f"add_test(t{number} sleep 1)" for number in range(2)))
    console, written = tune(folder, "--gpus", "0")
    assert written == {"run": {"jobs-per-gpu": 2}}, console
