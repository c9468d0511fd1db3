"""Under `--changed`, tests that share files or a server run together, even if undeclared."""

import os
import resource
import socket
import sys
from functools import partial

import pytest
from ctest.oracle import entry, shell
from settings.changed import changed, why

SERVER = """
import ast, os, socket, sys
family, address = ast.literal_eval(sys.argv[2])
ours = socket.socket(family)
if sys.argv[1] == "asks":
    ours.connect(address)
    sys.exit(ours.recv(9) != b"good")
ours.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
ours.bind(address)
ours.listen()
answer = open("../data", "rb").read()
if not os.fork():
    os.closerange(1, 3)
    while True:
        ours.accept()[0].send(answer)
"""


def settled(proctor, folder, *args):
    """Runs all tests, and checks that nothing is selected then."""
    assert changed(proctor, folder, *args).code == 0
    assert why(proctor, folder) == {}


def test_a_file_that_tests_hand_over_ties_them_with_no_declaration(proctor, tree, tmp_path):
    for name in "source", "expected":
        (tmp_path / name).write_text("good")
    folder = tree(
        shell("writes", "cat ../source >passed"),
        shell("reads", "cmp passed ../expected"),
        shell("removes", "rm passed"),
        shell("apart"),
    )
    assert changed(proctor, folder).code == 0
    assert why(proctor, folder) == {}
    (tmp_path / "source").write_text("better")
    assert why(proctor, folder)["reads"] == "it follows writes, which has changed"
    assert changed(proctor, folder).not_passed == {"reads": "failed"}
    (tmp_path / "expected").write_text("better")
    assert changed(proctor, folder).statuses == {"writes": "passed", "reads": "passed"}


def test_a_file_is_handed_over_through_a_link_that_leads_nowhere_yet(proctor, tree, tmp_path):
    (tmp_path / "source").write_text("good")
    (tmp_path / "link").symlink_to("passed")
    folder = tree(
        shell("writes", "cat ../source >../link"),
        shell("reads", "grep good ../passed && rm ../passed"),
    )
    assert changed(proctor, folder, "-j1").code == 0
    assert why(proctor, folder) == {}
    (tmp_path / "source").write_text("bad")
    assert changed(proctor, folder, "-j1").not_passed == {"reads": "failed"}


def test_a_test_runs_after_all_if_the_run_changes_its_input(proctor, tree):
    reads = shell("reads", "! test -e poison")
    assert changed(proctor, tree(reads)).code == 0
    run = changed(proctor, tree(shell("new", ">poison"), reads))
    assert (run.code, run.statuses) == (1, {"new": "passed", "reads": "failed"})
    assert run.report["run"]["left_out"] == 0


def test_what_a_fixtures_server_reads_counts_for_its_users(proctor, tree, tmp_path):
    (tmp_path / "data").write_text("good")
    os.mkfifo(tmp_path / "pipe")
    folder = tree(
        shell("up", "(cat >../pipe ../data) >/dev/null 2>&1 &", FIXTURES_SETUP="f"),
        shell("user", "grep good ../pipe", FIXTURES_REQUIRED="f"),
    )
    assert changed(proctor, folder).code == 0
    (tmp_path / "data").write_text("bad")
    assert why(proctor, folder).keys() == {"up", "user"}


@pytest.mark.parametrize("detach", ["", "setsid -f"])
def test_what_a_server_reads_late_is_not_the_next_jobs(proctor, tree, tmp_path, detach):
    (tmp_path / "data").write_text("good")
    for name in "start", "done":
        os.mkfifo(tmp_path / name)
    server = "read _ <../start; cat ../data; echo >../done"
    folder = tree(
        shell("first"),
        shell("up", f"{detach} sh -c '{server}' >/dev/null 2>&1 &"),
        shell("next", "echo >../start; read _ <../done"),
    )
    assert changed(proctor, folder, "-j1").code == 0
    (tmp_path / "data").write_text("bad")
    assert why(proctor, folder)["up"].endswith("data has changed")
    assert not why(proctor, folder).get("next", "").endswith("data has changed")


def test_what_a_server_read_for_a_test_that_is_left_out_still_counts(proctor, tree, tmp_path):
    for name in "a", "b", "own":
        (tmp_path / name).write_text("good")
    for name in "questions", "answers":
        os.mkfifo(tmp_path / name)
    server = "while read name; do cat ../$name >../answers; done <>../questions"
    asks = "echo {} >../questions; grep good ../answers"
    needs = {"FIXTURES_REQUIRED": "f", "RUN_SERIAL": "ON"}
    folder = tree(
        shell("up", f"({server}) >/dev/null 2>&1 &", FIXTURES_SETUP="f"),
        shell("a", "cat ../own; " + asks.format("a"), **needs),
        shell("b", asks.format("b"), **needs),
    )
    assert changed(proctor, folder).code == 0
    (tmp_path / "own").write_text("other")
    assert changed(proctor, folder).statuses == {"up": "passed", "a": "passed"}
    assert why(proctor, folder) == {}
    (tmp_path / "b").write_text("bad")
    assert changed(proctor, folder).not_passed == {"b": "failed"}


@pytest.mark.parametrize("address", ["port", "path", "name"])
def test_a_client_follows_the_test_that_starts_its_server(proctor, tree, tmp_path, address):
    with socket.create_server(("127.0.0.1", 0)) as free:
        where = {
            "port": (int(socket.AF_INET), free.getsockname()),
            "path": (int(socket.AF_UNIX), "socket"),
            "name": (int(socket.AF_UNIX), f"\0proctor-{os.getpid()}"),
        }[address]
    (tmp_path / "data").write_text("good")
    (tmp_path / "server.py").write_text(SERVER)
    python = sys.executable, "-IS", tmp_path / "server.py"
    folder = tree(
        entry("serves", *python, "serves", repr(where)),
        entry("is_refused", *python, "serves", repr(where), WILL_FAIL="ON"),
        entry("asks", *python, "asks", repr(where)),
        shell("tidies", "rm -f socket"),
        shell("apart"),
    )
    settled(proctor, folder)
    (tmp_path / "data").write_text("bad")
    run = changed(proctor, folder)
    assert (run.not_passed, "apart" in run.tests) == ({"asks": "failed"}, False)


@pytest.mark.parametrize("first", ["whole", "red", "narrowed"])
def test_a_test_begins_to_overwrite_what_another_reads(proctor, tree, first):
    writes, reads = shell("writes", "echo good >file"), shell("reads", "grep good file")
    settled(proctor, tree(writes, shell("spoils"), reads))
    tests = writes, shell("spoils", "echo bad >file"), reads
    if first == "red":
        assert changed(proctor, tree(*tests, shell("fails", "false"))).not_passed.keys() == {
            "fails"
        }
    elif first == "narrowed":
        assert changed(proctor, tree(*tests), "-R", "spoils").code == 0
    assert changed(proctor, tree(*tests)).not_passed == {"reads": "failed"}


@pytest.mark.parametrize("instead", [[], [shell("mends")]], ids=["gone", "idle"])
def test_a_test_ceases_to_overwrite_what_another_reads(proctor, tree, instead):
    spoils, reads = shell("spoils", "echo bad >file"), shell("reads", "grep good file")
    settled(proctor, tree(spoils, shell("mends", "echo good >file"), reads))
    assert changed(proctor, tree(spoils, *instead, reads)).not_passed == {"reads": "failed"}


def test_a_test_begins_to_read_what_another_writes(proctor, tree):
    writes, mends = shell("writes", "echo bad >file"), shell("mends", "echo good >file")
    settled(proctor, tree(writes, shell("reads"), mends))
    run = changed(proctor, tree(writes, shell("reads", "grep good file"), mends))
    assert run.statuses == {"writes": "passed", "reads": "failed"}


def test_an_output_is_remembered_after_the_tree_is_cleaned(proctor, tree):
    writes = shell("writes", ">file")
    folder = tree(writes, shell("reads"))
    settled(proctor, folder)
    (folder / "file").unlink()
    assert changed(proctor, tree(writes, shell("reads", ":"))).tests.keys() == {"reads"}
    run = changed(proctor, tree(writes, shell("reads", "! test -e file")))
    assert run.not_passed == {"reads": "failed"}


def test_opening_a_file_for_writing_ties_no_tests_unless_it_changes(proctor, tree, tmp_path):
    (tmp_path / "database").write_text("good")
    tests = [shell(name, "grep good <>../database") for name in "abc"]
    settled(proctor, tree(*tests))
    tests[1] = shell("b", "grep -q good <>../database")
    assert changed(proctor, tree(*tests)).tests.keys() == {"b"}


def test_a_server_that_has_ended_ties_no_tests(proctor, tree):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    code = f"import socket as s; s.socket().connect_ex({address}); s.create_server({address})"
    tests = [entry(name, sys.executable, "-ISc", code) for name in "abc"]
    settled(proctor, tree(*tests))
    tests[1] = entry("b", sys.executable, "-ISc", code, "another")
    assert changed(proctor, tree(*tests)).tests.keys() == {"b"}


def test_a_clean_up_moves_before_the_reader(proctor, tree):
    writes, reads = shell("writes", "echo good >file"), shell("reads", "grep good file")
    settled(proctor, tree(writes, reads, shell("removes", "rm -f file")))
    folder = tree(writes, shell("removes", "rm -f file"), reads)
    assert "write its inputs" in why(proctor, folder)["reads"]
    assert changed(proctor, folder).not_passed == {"reads": "failed"}


def test_a_pass_without_the_writers_holds_only_without_them(proctor, tree):
    folder = tree(shell("writes", "echo good >file"), shell("reads", "grep good file"))
    settled(proctor, folder)
    assert why(proctor, folder, "-R", "reads") == {}
    folder = tree(shell("writes", "echo good >file"), shell("reads", "grep -q good file"))
    assert changed(proctor, folder, "-R", "reads").code == 0
    assert why(proctor, folder, "-R", "reads") == {}
    assert why(proctor, folder).keys() == {"writes", "reads"}


@pytest.mark.parametrize("meanwhile", ["true", "mkdir ../data; >../data/a; rm -r ../data"])
@pytest.mark.parametrize("spoiled", ["a", "new"])
def test_a_folder_is_moved_away_and_back(proctor, tree, tmp_path, meanwhile, spoiled):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a").write_text("good")
    folder = tree(
        shell("moves", f"mv ../data ../away; {meanwhile}; mv ../away ../data"),
        shell("reads", "for file in ../data/*; do grep good $file || exit 1; done"),
    )
    settled(proctor, folder)
    (tmp_path / "data" / spoiled).write_text("bad")
    assert changed(proctor, folder).not_passed == {"reads": "failed"}


@pytest.mark.parametrize(
    ("stages", "path"),
    [
        ("ln -s ../data staged", "staged/a"),
        ("ln -s ../data/a staged", "staged"),
        ("cp -r ../data half; mv half staged", "staged/a"),
    ],
)
def test_a_test_stages_data_and_another_removes_it(proctor, tree, tmp_path, stages, path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a").write_text("good")
    folder = tree(
        shell("stages", stages), shell("reads", f"grep good {path}"), shell("ends", "rm -r staged")
    )
    settled(proctor, folder)
    (tmp_path / "data" / "a").write_text("bad")
    assert changed(proctor, folder).not_passed == {"reads": "failed"}


@pytest.mark.parametrize("jobs", ["-j1", "-j3"])
def test_launches_of_open_mpi_are_not_tied(proctor, tree, tmp_path, jobs):
    launch = "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "2", "cat"
    for name in "abc":
        (tmp_path / name).write_text("good")
    own = {"ENVIRONMENT": f"TMPDIR={tmp_path}"}
    folder = tree(*(entry(name, *launch, tmp_path / name, **own) for name in "abc"))
    settled(proctor, folder, jobs)
    (tmp_path / "b").write_text("better")
    assert why(proctor, folder).keys() == {"b"}


def test_many_servers_do_not_use_up_the_open_files(proctor, tree):
    tests = (shell(f"leaves{n}", "sleep 60 >/dev/null 2>&1 &") for n in range(150))
    limits = 64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    lower = partial(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    run = proctor.finish(proctor.start_run(tree(*tests), "--changed", "-j8", preexec_fn=lower))
    assert (run.code, len(run.tests)) == (0, 150)
