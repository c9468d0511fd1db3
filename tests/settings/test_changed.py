"""`--changed` leaves out a test only if it passed with the same contents."""

import os
import shutil

import pytest

from harness import compile_program


@pytest.fixture
def program(tmp_path):
    built = compile_program("linked.c", compiler="gcc", libraries=())
    return lambda name: shutil.copy(built, tmp_path / name)


def rebuild(path, more=b""):
    data = open(path, "rb").read()  # noqa: SIM115
    os.unlink(path)
    with open(path, "wb") as file:
        file.write(data + more)
    os.chmod(path, 0o755)


def selected(proctor, *args, **settings):
    return {test["name"] for test in proctor.list(*args, "--changed", **settings).report["tests"]}


def test_only_the_tests_of_a_program_with_new_contents_run(proctor, program, tree):
    programs = [program(f"p{number}") for number in range(50)]
    folder = tree(
        *(f"add_test(t{n}{arg} {p} {arg})" for n, p in enumerate(programs) for arg in "ab")
    )
    assert proctor.run(folder).code == 0
    for one in programs:
        rebuild(one)
    run = proctor.run(folder, "--changed")
    assert (run.code, run.statuses, run.report["run"]["left_out"]) == (0, {}, 100)
    assert "left out 100 unchanged tests" in run.stdout
    assert "PASSED" not in run.stdout
    rebuild(programs[7], b"new")
    assert proctor.run(folder, "--changed").statuses == {"t7a": "passed", "t7b": "passed"}
    assert selected(proctor, folder) == set()
    assert proctor.run(folder, "--changed", "-R", "nothing").code == 4
    assert proctor.run(folder, "--changed", "--shard", "1/2").code == 2


def test_a_library_selects_all_its_users(proctor, program, tree, tmp_path):
    library = tmp_path / "lib" / "libanswer.so"
    library.parent.mkdir()
    shared = "-DLIBRARY", "-shared", "-fPIC", "-Wl,-soname,libanswer.so"
    shutil.copy(compile_program("linked.c", *shared, compiler="gcc", libraries=()), library)
    flags = f"-L{library.parent}", "-Wl,--no-as-needed", "-lanswer"
    user = compile_program("linked.c", compiler="gcc", libraries=flags)
    folder = tree(
        f"add_test(one {user})",
        f"add_test(two {user} 2)",
        f"add_test(apart {program('apart')})",
        "set_tests_properties(one two PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=../first:../lib)",
    )
    assert proctor.run(folder).code == 0
    assert selected(proctor, folder) == set()
    (tmp_path / "first").mkdir()
    rebuild(shadow := shutil.copy(library, tmp_path / "first"), b"other")
    assert selected(proctor, folder) == {"one", "two"}
    os.unlink(shadow)
    rebuild(library, b"new")
    assert selected(proctor, folder) == {"one", "two"}


def test_files_inputs_and_definitions(proctor, program, tree, toml, tmp_path):
    plain, data, table = program("plain"), tmp_path / "data", tmp_path / "tables" / "one"
    table.parent.mkdir()
    data.write_text("1")
    table.write_text("1")
    lines = [
        f"add_test(named {plain} --data=../data)",
        f"add_test(plain {plain})",
        *(f"add_test({name} sh -c true)" for name in ("script", "declared", "mistyped")),
    ]
    folder = tree(*lines)
    toml("""
        [[override]]
        name = "declared"
        inputs = ["tables/*"]
        [[override]]
        name = "mistyped"
        inputs = ["tabels/*"]
    """)
    proctor.run(folder)
    always = {"script", "mistyped"}
    assert selected(proctor, folder) == always
    assert len(selected(proctor, folder, env={"LD_LIBRARY_PATH": "/other"})) == 5
    before = data.stat()
    data.write_text("2")
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    table.with_name("two").write_text("2")
    tree(*lines, "set_tests_properties(plain PROPERTIES WILL_FAIL ON)")
    assert selected(proctor, folder) == always | {"named", "declared", "plain"}


@pytest.mark.parametrize("is_split", [False, True])
def test_cases_that_did_not_pass_or_run_are_selected(proctor, puppet, tree, is_split):
    binary = puppet(["A.good", "A.bad first=1 fail", "A.skips skip", "B.unrun"])
    target = [binary]
    if is_split:
        target = [tree(f"add_test(a {puppet(['C.bad fail'], 'a')})", f"add_test(b {binary})")]
        target += ["--split", "-j1"]
    proctor.run(*target, "-E", "unrun", "--isolate")
    binary.forget()
    proctor.run(*target, "--changed")
    assert set(binary.ran()) == {"A.bad", "A.skips", "B.unrun"}


def test_dependents_and_fixtures_come_along(proctor, program, tree):
    names = "produce", "use", "up", "user", "other_user", "down", "apart"
    programs = {name: program(name) for name in names}
    folder = tree(
        *(f"add_test({name} {path})" for name, path in programs.items()),
        "set_tests_properties(use PROPERTIES DEPENDS produce)",
        "set_tests_properties(up PROPERTIES FIXTURES_SETUP f)",
        "set_tests_properties(user other_user PROPERTIES FIXTURES_REQUIRED f)",
        "set_tests_properties(down PROPERTIES FIXTURES_CLEANUP f)",
    )
    proctor.run(folder)
    rebuild(programs["user"], b"new")
    assert set(proctor.run(folder, "--changed").statuses) == {"up", "user", "down"}
    rebuild(programs["up"], b"new")
    assert set(proctor.run(folder, "--changed").statuses) == {"up", "user", "other_user", "down"}
    rebuild(programs["produce"], b"new")
    proctor.run(folder, "-R", "produce")
    assert selected(proctor, folder) == {"produce", "use"}


def test_a_pass_says_nothing_of_a_file_that_changed_after_it(proctor, program, tree, tmp_path):
    (tmp_path / "data").write_text("1")
    folder = tree(
        f"add_test(reads {program('reads')} ../data)", 'add_test(edits sh -c "echo 2 >../data")'
    )
    proctor.run(folder)
    assert selected(proctor, folder) == {"reads", "edits"}
    proctor.run(folder, "--changed")
    assert selected(proctor, folder) == {"edits"}


@pytest.mark.parametrize(("passing", "failing"), [([], ["--split"]), (["--split"], [])])
def test_a_failure_counts_whether_its_entry_ran_whole_or_split(
    proctor, puppet, tree, passing, failing
):
    binary = puppet(["A.one"])
    folder = tree(f"add_test(all {binary})", f"add_test(other {puppet(['B.one'], 'other')})")
    assert proctor.run(folder, *passing).code == 0
    binary.rewrite(["A.one fail"])
    assert proctor.run(folder, *failing).code == 1
    assert list(proctor.run(folder, "--changed", *passing).statuses.values()) == ["failed"]
    binary.rewrite(["A.one"])
    proctor.run(folder, *passing)
    assert selected(proctor, folder, *passing) == set()


def test_one_part_of_a_driver_is_no_pass_of_the_whole(proctor, puppet, tree, toml, tmp_path):
    (tmp_path / "drive.sh").write_text(str(puppet(["A.good", "A.bad fail"])))
    folder = tree("add_test(driver sh ../drive.sh)")
    toml('[[override]]\nname = "driver"\ndriver = true\ninputs = []')
    assert proctor.run(folder, "--shard", "1/2").code == 0
    assert proctor.run(folder, "--changed").statuses == {"driver": "failed"}


def test_files_within_words_and_behind_links(proctor, program, tree, toml, tmp_path):
    plain, data = program("plain"), tmp_path / "store" / "data"
    data.parent.mkdir()
    data.write_text("1")
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "more").symlink_to(data.parent)
    (tmp_path / "tables" / "circle").symlink_to(".")
    folder = tree(
        f"add_test(listed {plain} --files=none,{data})",
        f'add_test(shell sh -c "{plain} <{data}")',
        *(f"add_test({name} {plain})" for name in ("variable", "linked", "apart")),
        f"set_tests_properties(variable PROPERTIES ENVIRONMENT OPTIONS=fast=1:rules={data})",
    )
    toml("""
        [[override]]
        name = "shell"
        inputs = []
        [[override]]
        name = "linked"
        inputs = "tables"
    """)
    proctor.run(folder)
    assert selected(proctor, folder) == set()
    data.write_text("2")
    assert selected(proctor, folder) == {"listed", "shell", "variable", "linked"}


def test_nothing_to_run_meets_min_passed(proctor, puppet, toml):
    binary = puppet(["A.one", "A.DISABLED_two"])
    toml("[run]\nmin-passed = 1")
    assert proctor.run(binary).code == proctor.run(binary, "--changed").code == 0
    binary.rewrite(["A.one", "A.new skip"])
    run = proctor.run(binary, "--changed")
    assert (run.code, "--changed left out do not count" in run.stdout) == (1, True)
