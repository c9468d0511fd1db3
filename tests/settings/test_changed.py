"""`--changed` leaves out a test only if all that it was seen to use is as it was."""

import os
import shutil
import signal
import sys
import time

import pytest
from ctest.oracle import entry, shell
from settings.changed import changed, why

from harness import compile_program, is_alive, script, wait_for_pids, wait_until
from proctor.observing.observer import Observer
from proctor.observing.states import SETTLED_NS, States

IS_OBSERVED = "grep -q 'NoNewPrivs:.1' /proc/self/status"


@pytest.fixture
def program(tmp_path):
    built = compile_program("linked.c", compiler="gcc", libraries=())
    return lambda name: shutil.copy(built, tmp_path / name)


def rebuild(path, more=b""):
    with open(path, "rb") as file:
        data = file.read()
    os.unlink(path)
    with open(path, "wb") as file:
        file.write(data + more)
    os.chmod(path, 0o755)


def test_only_the_tests_of_a_program_with_new_contents_run(proctor, program, tree):
    programs = [program(f"p{number}") for number in range(10)]
    rebuild(programs[7], bytes(2 << 20))  # One that is read only after the run.
    folder = tree(*(entry(f"t{n}{arg}", p, arg) for n, p in enumerate(programs) for arg in "ab"))
    assert proctor.run(folder).code == 0
    assert len(changed(proctor, folder).tests) == 20
    for one in programs:
        rebuild(one)
    assert proctor.run(folder).code == 0
    run = changed(proctor, folder)
    assert (run.code, run.statuses, run.report["run"]["left_out"]) == (0, {}, 20)
    assert run.stdout.splitlines()[-1].startswith("UNCHANGED")
    rebuild(programs[7], b"new")
    reason = f"{programs[7]} has changed"
    assert f"t7a\t{reason}\n" in proctor("list", folder, "--changed", "--why").stdout
    assert f"# selected, since {reason}" in proctor("run", folder, "--changed", "--dry-run").stdout
    assert changed(proctor, folder).statuses == {"t7a": "passed", "t7b": "passed"}
    assert why(proctor, folder) == {}
    assert changed(proctor, folder, "-R", "nothing").code == 4
    assert changed(proctor, folder, "--shard", "1/2").code == 2
    assert proctor("list", folder, "--why").code == 2


def test_the_library_that_a_launcher_chooses_and_one_that_would_shadow_it(proctor, tree, tmp_path):
    library = tmp_path / "lib" / "libanswer.so"
    library.parent.mkdir()
    shared = "-DLIBRARY", "-shared", "-fPIC", "-Wl,-soname,libanswer.so"
    built = compile_program("linked.c", *shared, compiler="gcc", libraries=())
    shutil.copy(built, library)
    flags = f"-L{built.parent}", "-Wl,--no-as-needed", f"-l:{built.name}"
    user = compile_program("linked.c", compiler="gcc", libraries=flags)
    path = "LD_LIBRARY_PATH=../first:../lib"
    folder = tree(
        entry("cmake", "cmake", "-E", "env", path, user),
        entry("ranks", "mpiexec.mpich", "-n", 2, "env", path, user),
        shell("apart"),
    )
    assert changed(proctor, folder).code == 0
    assert why(proctor, folder) == {}
    (tmp_path / "first").mkdir()
    shutil.copy(library, tmp_path / "first")
    assert why(proctor, folder).keys() == {"cmake", "ranks"}
    shutil.rmtree(tmp_path / "first")
    rebuild(library, b"new")
    reason = f"{folder}/../lib/libanswer.so has changed"
    assert why(proctor, folder) == {"cmake": reason, "ranks": reason}


def test_each_way_to_use_a_file(proctor, tree, tmp_path):
    names = "data", "other", "examined", "listed/one", "moved", "py/module.py", "required"
    far = "./" * 200
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("1")
    (tmp_path / "link").symlink_to("other")
    (tmp_path / "cwd").mkdir()
    interpreter = shutil.copy("/bin/sh", tmp_path / "interpreter")
    imports = "import sys; sys.path[:] = ['../py']; import module"
    copies = "d=$(mktemp -d); cp ../moved $d/a; ln -s $d/a $d/b; mv $d/b $d/c; cat $d/c; rm -r $d"
    ignored = tmp_path / ".pytest_cache" / "script"
    ignored.parent.mkdir()
    script(ignored, "true")
    rewrites = f"for i in /bin/sh {interpreter}; do echo '#!'$i >{ignored}; {ignored}; done"
    folder = tree(
        shell("reads", f"cat {far}../data"),
        shell("examines", "test -s ../examined"),
        shell("misses", "! test -e ../absent"),
        shell("lists", "echo ../listed/*"),
        shell("follows", "cat ../link"),
        shell("copies", copies),
        shell("goes_round", "exec 7<..; cat /proc/self/cwd/../other /dev/fd/7/data"),
        shell("is_blocked", "date +%N >../blocked"),
        entry("interprets", script(tmp_path / "script", f"#!{interpreter}\n")),
        shell("rewrites", rewrites),
        entry("executes", script(tmp_path / "tool", "true")),
        entry("imports", sys.executable, "-Sc", imports),
        shell("requires", REQUIRED_FILES=tmp_path / "required"),
        shell("enters", WORKING_DIRECTORY=tmp_path / "cwd"),
        shell("writes", "date +%N >out; cat out; date +%N >>log"),
    )
    run = changed(proctor, folder)
    assert (run.not_passed, why(proctor, folder)) == ({}, {})
    for name in "data", "examined", "absent", "listed/two", "moved", "py/module.py":
        (tmp_path / name).write_text("2")
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to("data")
    rebuild(interpreter, b"new")
    (tmp_path / "tool").chmod(0o644)
    (tmp_path / "required").unlink()
    (tmp_path / "cwd").rmdir()
    (tmp_path / "blocked").unlink()
    (tmp_path / "blocked").mkdir()
    reasons = why(proctor, folder)
    assert reasons.keys() == run.tests.keys() - {"writes"}
    assert reasons["misses"].endswith("absent has appeared")
    assert reasons["enters"].endswith("cwd is gone")


def test_the_end_of_another_job_cannot_interrupt_an_observed_start():
    def is_blocked():
        return signal.SIGCHLD in signal.pthread_sigmask(signal.SIG_BLOCK, ())

    assert Observer(States({})).start(1, is_blocked, ())
    assert not is_blocked()


def test_a_link_on_the_way_to_a_folder_is_turned_elsewhere(proctor, tree, tmp_path):
    for version in "good", "bad":
        (tmp_path / version / "data").mkdir(parents=True)
        (tmp_path / version / "data" / version).touch()
    (tmp_path / "current").symlink_to("good")
    folder = tree(
        shell("enters", "cd -P ../current/data && cat good"),
        shell("starts", "cat good", WORKING_DIRECTORY=tmp_path / "current" / "data"),
        shell("lists", "ls ../current/data | grep good"),
    )
    run = changed(proctor, folder)
    assert (run.code, why(proctor, folder)) == (0, {})
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to("bad")
    assert changed(proctor, folder).not_passed.keys() == run.tests.keys()


def test_each_job_rests_on_a_file_as_it_found_it(proctor, tree, tmp_path):
    """Between two jobs the files change through hard links, which proctor does not connect."""
    script(tmp_path / "shell", 'exec sh "$@"')
    for name, text in ("data", "old\n"), ("script", "#!/bin/sh\n"):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
        os.link(tmp_path / name, tmp_path / f"{name}2")
    folder = tree(
        shell("before", "cat ../data; ../script"),
        shell("edits", f"echo new >../data2; echo '#!{tmp_path}/shell' >../script2"),
        shell("reads", "grep new ../data"),
        shell("runs", "../script"),
    )
    time.sleep(SETTLED_NS / 1e9)
    assert changed(proctor, folder, "-j1").code == 0
    assert why(proctor, folder).keys() == {"before"}
    (tmp_path / "data").write_text("old\n")
    (tmp_path / "shell").unlink()
    reasons = why(proctor, folder)
    assert reasons["reads"].endswith("data has changed")
    assert reasons["runs"].endswith("shell is gone")


def test_a_test_that_finds_what_it_left_last_time_runs_again(proctor, tree):
    folder = tree(
        shell("marks", "! test -e mark && touch mark"),
        shell("counts", "echo >>count; test $(wc -l <count) = 1"),
        shell("tidies", "rm -f log; date +%N >log"),
        shell("numbers", "n=0; while test -e log$n; do n=$((n + 1)); done; >log$n"),
    )
    assert changed(proctor, folder).code == 0
    assert changed(proctor, folder).not_passed == {"marks": "failed", "counts": "failed"}
    assert why(proctor, folder).keys() == {"marks", "counts"}


def test_definitions_settings_and_variables(proctor, tree, toml):
    folder = tree(shell("a"), shell("b"))
    changed(proctor, folder)
    assert why(proctor, folder, env={"TERM": "other", "GITHUB_RUN_ID": "7"}) == {}
    assert why(proctor, folder, env={"SEED": "7"})["a"] == "the variable SEED has changed"
    assert why(proctor, folder, env={"HISTOGRAM_BINS": "7"}).keys() == {"a", "b"}
    assert why(proctor, folder, "--batch")["a"] == "--batch has changed"
    toml('[run]\nignore-variable = ["SE*"]')
    assert why(proctor, folder, env={"SEED": "7"}) == {}
    tree(shell("a", WILL_FAIL="ON"), shell("b"))
    assert why(proctor, folder).keys() == {"a"}
    assert changed(proctor, folder, "--timeout", "9").tests.keys() == {"a", "b"}


def test_a_restored_state_folder_goes_by_contents(proctor, tree, program, tmp_path):
    folder = tree(entry("a", program("a")))
    changed(proctor, folder)
    for name in "tree", ".proctor":
        shutil.move(tmp_path / name, tmp_path / "saved")
        shutil.copytree(tmp_path / "saved", tmp_path / name, symlinks=True)
        shutil.rmtree(tmp_path / "saved")
    rebuild(tmp_path / "a")
    assert why(proctor, folder, env={"HOSTNAME": "other"}) == {}


def test_an_unobserved_test_is_selected_unless_it_has_inputs(proctor, tree, toml, tmp_path):
    table = tmp_path / "tables" / "one"
    table.parent.mkdir()
    table.write_text("1")
    ssh = script(tmp_path / "ssh", "true")
    folder = tree(*(entry(name, ssh) for name in ("remote", "declared", "mistyped")))
    toml("""
        [[override]]
        name = "declared"
        inputs = "tables"
        [[override]]
        name = "mistyped"
        inputs = ["tabels/*"]
    """)
    run = changed(proctor, folder)
    assert (run.code, "so will select remote again: it runs ssh" in run.stdout) == (0, True)
    assert why(proctor, folder).keys() == {"remote", "mistyped"}
    table.write_text("2")
    assert why(proctor, folder)["declared"] == f"{table} has changed"
    changed(proctor, folder)
    table.with_name("two").touch()
    assert "declared" in why(proctor, folder)


def test_where_observing_is_refused_everything_runs(proctor, tree, tmp_path):
    """The kernel allows one listener in a chain of filters, so the inner proctor gets none."""
    inner = tree(shell("a"), name="inner")
    command = f"{sys.executable} -m proctor run {inner} --changed"
    run = changed(proctor, tree(shell("outer", f"{command} && {command}")))
    assert (run.code, run.log("outer").count(b"PASSED: 1 passed")) == (0, 2)
    assert b"refuses seccomp's notifications" in run.log("outer")


def test_the_referee_covers_a_test_that_fails_only_while_observed(proctor, tree):
    sensitive = [shell(f"minds{number}", f"! {IS_OBSERVED}") for number in range(3)]
    folder = tree(*sensitive, shell("flaky", "test -e ran || ! touch ran"), shell("bad", "false"))
    run = changed(proctor, folder)
    assert run.not_passed == {"flaky": "failed", "bad": "failed"}
    assert run.tests["minds0"]["details"]["departure"] == "--changed"
    run = changed(proctor, folder, "-R", "minds")
    assert (run.code, len(run.tests), len(run.report["processes"])) == (0, 3, 3)
    assert "it fails while it is observed" in run.stdout


def test_a_failure_now_and_then_is_excused_if_it_comes_only_while_observed(proctor, tree):
    counts = "echo >>{0}; test $(($(wc -l <{0}) % 3)) != 1"
    folder = tree(
        shell("minds", f"{IS_OBSERVED} || exit 0; {counts.format('minds')}"),
        shell("flaky", counts.format("flaky")),
    )
    run = changed(proctor, folder)
    assert run.not_passed == {"flaky": "failed"}
    assert run.tests["minds"]["details"]["departure"] == "--changed"


def test_a_plain_run_is_not_observed(proctor, tree):
    run = proctor.run(tree(shell("a", f"! {IS_OBSERVED}")))
    assert (run.code, len(run.report["processes"])) == (0, 1)


def test_observed_tests_end_when_proctor_is_killed(proctor, tree):
    folder = tree(shell("a", "echo $$ >pid; while :; do cat pid; done >/dev/null"))
    process = proctor.start_run(folder, "--changed")
    [pid] = wait_for_pids(folder / "pid")
    process.kill()
    proctor.finish(process)
    wait_until(lambda: not is_alive(pid))


def test_cases_that_did_not_pass_or_run_are_selected(proctor, puppet):
    binary = puppet(["A.good", "A.bad fail", "A.skips skip", "A.DISABLED_off", "B.unrun"])
    changed(proctor, binary, "-E", "unrun", "--isolate")
    assert changed(proctor, binary, "--isolate").tests.keys() == {"A.bad", "A.skips", "B.unrun"}


def test_only_a_skip_that_ctest_passes_is_left_out(proctor, puppet, tree):
    binary = puppet(["A.a skip"])
    folder = tree(entry("whole", binary), shell("by_code", "exit 77", SKIP_RETURN_CODE=77))
    assert set(changed(proctor, folder).statuses.values()) == {"skipped"}
    assert why(proctor, folder) == {"by_code": "it skipped when it last ran"}


def test_a_pass_holds_only_in_the_same_company(proctor, puppet):
    binary = puppet(["S.a mark=dirty", "S.b if=dirty fail", "S.c unless=dirty fail"])
    assert changed(proctor, binary, "-R", "S.[ac]").code == 0
    assert changed(proctor, binary, "-R", "S.[ac]", "--isolate").not_passed == {"S.c": "failed"}
    assert changed(proctor, binary, "-R", "S.b").code == 0
    assert changed(proctor, binary).not_passed == {"S.b": "failed"}


def test_dependents_and_fixtures_come_along(proctor, program, tree):
    links = {
        "produce": {},
        "use": {"DEPENDS": "produce"},
        "up": {"FIXTURES_SETUP": "f"},
        "user": {"FIXTURES_REQUIRED": "f"},
        "other_user": {"FIXTURES_REQUIRED": "f"},
        "down": {"FIXTURES_CLEANUP": "f"},
        "apart": {},
    }
    programs = {name: program(name) for name in links}
    folder = tree(*(entry(name, programs[name], **links[name]) for name in links))
    changed(proctor, folder)
    rebuild(programs["user"], b"new")
    assert set(changed(proctor, folder).statuses) == {"up", "user", "down"}
    rebuild(programs["up"], b"new")
    assert set(changed(proctor, folder).statuses) == {"up", "user", "other_user", "down"}
    rebuild(programs["produce"], b"new")
    changed(proctor, folder, "-R", "produce")
    assert why(proctor, folder).keys() == {"produce", "use"}


def test_a_pass_says_nothing_of_a_file_that_changed_after_it(proctor, tree, tmp_path):
    (tmp_path / "data").write_text("1")
    folder = tree(shell("reads", "cat ../data"), shell("edits", "echo 2 >../data"))
    changed(proctor, folder)
    assert changed(proctor, folder).tests.keys() == {"reads"}
    assert why(proctor, folder) == {}


def test_the_threads_of_jobs_end_with_their_last_processes(proctor, tree):
    leaves = [shell(f"leaves{n}", "sleep 0.05 >/dev/null 2>&1 &") for n in range(20)]
    waits = "until test $(ls /proc/$PPID/task | wc -l) -lt 10; do sleep 0.05; done"
    run = changed(proctor, tree(*leaves, shell("waits", waits, TIMEOUT=20)), "-j1")
    assert (run.code, run.tests["waits"]["attempts"]) == (0, 1)


@pytest.mark.parametrize(("passing", "failing"), [([], ["--split"]), (["--split"], [])])
def test_a_failure_in_a_plain_run_counts_whether_whole_or_split(
    proctor, puppet, tree, passing, failing
):
    binary = puppet(["A.one"])
    folder = tree(entry("all", binary), entry("other", puppet(["B.one"], "other")))
    assert changed(proctor, folder, *passing).code == 0
    binary.rewrite(["A.one fail"])
    assert proctor.run(folder, *failing).code == 1
    binary.rewrite(["A.one"])
    assert list(why(proctor, folder, *passing).values()) == ["it failed when it last ran"]
    assert changed(proctor, folder, *passing).code == 0
    assert why(proctor, folder, *passing) == {}


@pytest.mark.parametrize(
    "gate", [("--fail-on-skip", "told"), ("--min-passed", "4"), ("--batch", "--fail-on-flaky")]
)
def test_a_run_that_a_gate_turned_red_stays_red(proctor, puppet, tree, gate):
    binary = puppet(["S.a mark=dirty", "S.b if=dirty fail", "T.a", "T.b skip"])
    folder = tree(*(entry(one, binary, f"--gtest_filter={one}") for one in ("S.a", "S.b", "T.*")))
    assert [changed(proctor, folder, *gate).code for _ in range(3)] == [1, 1, 1]


def test_passes_that_still_hold_meet_min_passed(proctor, tree, toml):
    toml("[run]\nmin-passed = 2")
    assert changed(proctor, tree(shell("a"), shell("b"))).code == 0
    run = changed(proctor, tree(shell("a"), shell("b", "true; true")))
    assert (run.code, run.statuses) == (0, {"b": "passed"})


def test_a_resumed_run_keeps_its_selection_and_vouches_for_no_earlier_pass(proctor, tree):
    apart, hangs = shell("apart"), shell("hangs", "test -e ../go || { >began; sleep 60; }")
    changed(proctor, tree(apart))
    folder = tree(apart, shell("early"), hangs)
    process = proctor.start_run(folder, "--changed")
    wait_until((folder / "began").exists)
    process.terminate()
    proctor.finish(process)
    (folder.parent / "go").touch()
    run = changed(proctor, folder, "--resume")
    assert (run.code, run.statuses) == (0, {"early": "passed", "hangs": "passed"})
    assert why(proctor, folder).keys() == {"early"}
