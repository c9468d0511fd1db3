"""Listing a tree, and the files beside its entries."""

import pytest
from ctest.oracle import entry, logged, shell, take_lines

from harness import is_alive


def customise(folder, pre="true", post="true", more="", name="CTestCustom.cmake"):
    (folder / name).write_text(
        f"set(CTEST_CUSTOM_PRE_TEST [[sh -c 'echo pre >> order']] [[{pre}]])\n"
        f"set(CTEST_CUSTOM_POST_TEST [[{post}]] [[sh -c 'echo post >> order']])\n{more}\n"
    )
    return folder


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


def test_listing_leaves_the_tree_untouched(pair, proctor, tree):
    folder = customise(tree(logged("a"), entry("b", "./missing")))
    pair.ctest.run(folder)
    take_lines(folder / "order")
    before = snapshot(folder)
    assert list(proctor.list(folder, env=pair.ctest.env).tests) == ["a", "b"]
    assert proctor("run", folder, "--dry-run", env=pair.ctest.env).code == 0
    assert proctor("check", folder, env=pair.ctest.env).code == 1
    assert snapshot(folder) == before


@pytest.mark.parametrize("name", ["CTestCustom.cmake", "CTestCustom.ctest"])
def test_custom_commands_run_once_around_the_tests(pair, tree, name):
    folder = tree(logged("ignored"), logged("a", "false"), logged("b", DEPENDS="ignored"))
    customise(folder, more="set(CTEST_CUSTOM_TESTS_IGNORE ignored)", name=name)
    run = pair.agree(folder, files=["order"])
    assert pair.written["order"] == ["pre", "a", "b", "post"]
    assert "DEPENDS" not in run.stderr


@pytest.mark.parametrize("command", ["sh -c 'echo no licence && exit 3'", "no-such-program"])
def test_a_failed_pre_test_command_stops_the_run(pair, tree, command):
    folder = customise(tree(logged("a")), pre=command)
    assert pair.ctest.run(folder).code
    assert take_lines(folder / "order") == ["pre"]
    run = pair.ours(folder)
    assert run.code == 2
    assert command in run.stderr
    assert take_lines(folder / "order") == ["pre"]


def test_a_failed_post_test_command_fails_the_run(pair, tree):
    folder = customise(tree(logged("a")), post="sh -c 'echo left over && exit 1'")
    assert pair.ctest.run(folder).code
    expected = take_lines(folder / "order")
    run = pair.ours(folder)
    assert (run.code, run.statuses) == (1, {"a": "passed", "CTEST_CUSTOM_POST_TEST": "failed"})
    assert b"left over" in run.log("CTEST_CUSTOM_POST_TEST")
    assert take_lines(folder / "order") == expected


def test_a_pre_test_command_may_build_an_executable(proctor, tree):
    folder = customise(tree(entry("late", "./late")), pre="cp /bin/true late")
    assert proctor.run(folder).statuses == {"late": "passed"}


def test_what_a_pre_test_command_starts_lives_through_the_tests(proctor, tree):
    folder = tree(shell("first"), shell("second", "sleep 0.2; kill -0 $(cat server)"))
    customise(folder, pre="sh -c 'sleep 600 & echo $! > server'")
    assert proctor.run(folder).code == 0
    assert not is_alive((folder / "server").read_text())


def test_post_test_commands_run_even_if_nothing_is_selected(proctor, tree):
    folder = customise(tree(logged("a")))
    assert proctor.run(folder, "-R", "nothing").code == 4
    assert take_lines(folder / "order") == ["pre", "post"]


def test_tests_that_a_pre_test_command_adds_are_not_missed(proctor, tree):
    folder = tree(shell("a"), "include(more.cmake OPTIONAL)")
    customise(folder, pre="sh -c 'echo \"add_test(b false)\" > more.cmake'")
    assert proctor.run(folder).statuses == {"a": "passed", "b": "failed"}


def test_a_tree_is_listed_once_and_once_more_for_all_missing_executables(proctor, tree):
    count = f"file(APPEND {tree()}/listings once\\n)"
    folder = tree(count, shell("a", TIMEOUT=9, DEPENDS="b"), shell("b", WORKING_DIRECTORY="/"))
    assert proctor.run(folder).code == 0
    assert take_lines(folder / "listings") == ["once"]
    run = proctor.run(tree(count, *(entry(f"t{number}", "./missing") for number in range(50))))
    assert set(run.statuses.values()) == {"not_run"}
    assert len(take_lines(folder / "listings")) == 2


def test_noise_before_the_listing(pair, tree):
    noise = (
        """execute_process(COMMAND printf [[{\\n  "backtraceGraph" : 1, "tests": []}\\n\\377]])"""
    )
    pair.agree(tree(noise, 'message(STATUS "{")', shell("a", FAIL_REGULAR_EXPRESSION="(")))


@pytest.mark.parametrize("file", ["CTestTestfile.cmake", "CTestCustom.cmake"])
def test_a_broken_file_is_an_error_that_names_the_line(pair, tree, file):
    folder = tree(shell("a"))
    with open(folder / file, "a") as script:
        script.write('\nmessage(FATAL_ERROR "no GPU was found")\n')
    run = pair.ours(folder)
    assert run.code == 2
    assert "no GPU was found" in run.stderr
    assert f"{folder / file}:" in run.stderr


def test_an_empty_tree_is_not_green(proctor, tree):
    assert proctor.run(tree()).code == 4


def test_a_missing_ctest_is_named(proctor, tree, tmp_path):
    run = proctor.run(tree(shell("a")), env={"PATH": tmp_path})
    assert run.code == 2
    assert "install CMake" in run.stderr


def test_a_bad_parallel_level_is_named(proctor, tree):
    run = proctor.run(tree(shell("a")), env={"CTEST_PARALLEL_LEVEL": "many"})
    assert run.code == 2
    assert "CTEST_PARALLEL_LEVEL" in run.stderr


def test_configurations(pair, proctor, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(Rings NONE)\nenable_testing()\n"
        "set_directory_properties(PROPERTIES LABELS everywhere)\n"
        "add_test(NAME knows COMMAND test $<CONFIG> = Release)\n"
        "add_test(NAME debug_only CONFIGURATIONS Debug COMMAND true)\n"
        "add_test(old_style true)\n"
        "set_tests_properties(old_style PROPERTIES DEPENDS know)\n"
    )
    build = tmp_path / "build"
    pair.ctest.cmake("-S", tmp_path, "-B", build, "-G", "Ninja Multi-Config")
    assert pair.agree(build).statuses == {"knows": "not_run", "old_style": "passed"}
    assert pair.agree(build, "-C", "Debug").statuses["knows"] == "failed"
    run = pair.agree(build, "-C", "Release", "-L", "everywhere")
    assert run.tests["knows"]["id"] == "Rings::knows"
    assert f"{tmp_path}/CMakeLists.txt:7: 'old_style' DEPENDS on 'know'" in run.stderr
