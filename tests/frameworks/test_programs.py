"""Each framework's listing, selection and reader against real programs, without the engine."""

import shutil
import subprocess

import pytest
from frameworks.builds import ODD_NAMES, only, place
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import Puppet, compile_program
from proctor.evidence import placeholders
from proctor.evidence.collected import CollectedFiles
from proctor.frameworks.registry import framework, recognise
from proctor.model.command import Command
from proctor.model.evidence import MAX_MESSAGE, Ending
from proctor.model.recipe import Watch


def listed(build, binary, *selection):
    used, file = framework(build.framework), binary.path.with_name("listing")
    command = used.listing(Command((str(binary),)), selection, file)
    argv = [word for launcher in command.launchers for word in launcher.argv] + list(command.argv)
    return used.read_listing(file, subprocess.run(argv, capture_output=True).returncode, selection)


def events(build, binary, *arguments):
    """The exit code and the report."""
    file = binary.path.with_name("events")
    in_order = () if "--order" in arguments else ("--order", "decl")
    command = framework(build.framework).observe(
        Command((str(binary), *arguments, *in_order * (build.framework == "catch2"))),
        Watch.EVENTS,
        2,
    )
    argv = [word.replace(placeholders.EVENTS, str(file)) for word in command.argv]
    return subprocess.run(argv, capture_output=True, timeout=60).returncode, file.read_bytes()


def read(build, *chunks, arguments=()):
    reader = framework(build.framework).reader(Command(("program", *arguments)), Watch.EVENTS, ())
    for chunk in chunks:
        reader.feed(chunk)
    seen = CollectedFiles()
    seen.events = "events"
    return reader.finish(seen, b"")


def selecting(build, names):
    used = framework(build.framework)
    return used.tightened(used.select(names, ()), Command(("program",)), True).arguments


def endings(trace):
    return [(case.name, case.ending.name) for case in trace.cases]


def test_each_name_selects_its_case_and_only_what_is_said_to_come_along(build, puppet):
    binary, used = puppet(map(place, ODD_NAMES)), framework(build.framework)
    names = listed(build, binary).names
    assert len(names) == len(ODD_NAMES)
    for name in names:
        arguments = selecting(build, [name])
        code, report = events(build, binary, *arguments)
        ran = {case.name for case in read(build, report, arguments=arguments).cases}
        assert code == 0
        assert name in ran
        assert all(used.comes_along(name, other) for other in ran - {name}), (name, ran)
    _, report = events(build, binary, *selecting(build, names[::-1]))
    assert [case.name for case in read(build, report).cases] == names


@only("doctest-debian", "doctest-newest")
def test_a_case_without_a_name_can_be_selected(build, puppet):
    binary, used = puppet(["a", "b name=", "c"]), framework("doctest")
    assert listed(build, binary).names == ["a", "", "c"]
    assert used.select(["a", "", "c"], ()).taken == 1
    events(build, binary, *used.select(["", "c"], ()).arguments)
    assert binary.ran() == ["b"]


def test_a_listing_passes_over_banners_and_hidden_cases(build, puppet):
    names = [f"case{index}" for index in range(300)]
    binary = puppet(["@start print=Using+device+0", *names, f"secret {build.tag('hidden')}"])
    assert listed(build, binary).names == names + ["secret"] * build.is_doctest
    assert listed(build, binary, build.selecting("case29*")).names == ["case29", *names[290:]]
    assert listed(build, binary, build.selecting("none")).names == []
    assert binary.ran() == []


def test_a_program_that_ends_before_listing_has_no_list(build, puppet):
    assert listed(build, puppet(["@start exit=0", "a"])) is None


def test_a_report_cut_anywhere_claims_no_more_than_it_shows(build, puppet):
    _, report = events(build, puppet(["a say=%3C/TestCase%3E", "b fail", "c throw", "d"]))
    whole = read(build, report)
    assert endings(whole) == [("a", "PASSED"), ("b", "FAILED"), ("c", "FAILED"), ("d", "PASSED")]
    assert (whole.passed, whole.running, whole.incomplete_because) == (False, None, None)
    assert read(build, *(bytes([byte]) for byte in report)) == whole
    for size in range(len(report.rstrip())):
        trace = read(build, report[:size])
        assert trace.passed is None
        assert trace.cases == whole.cases[: len(trace.cases)]


def test_damage_never_upsets_the_reader(build, tmp_path):
    binary = Puppet.create(tmp_path / "puppet", ["a", "b fail", "c crash"], build.program())
    lines = events(build, binary)[1].splitlines(keepends=True)

    @settings(max_examples=150)
    @given(st.lists(st.sampled_from(lines) | st.binary(max_size=8), max_size=60))
    def check(chunks):
        trace = read(build, *chunks)
        assert not (trace.passed and any(case.ending is Ending.FAILED for case in trace.cases))

    check()


def test_a_failure_says_where_and_why(build, puppet):
    failed, threw = read(build, events(build, puppet(["a fail", "b throw"]))[1]).cases
    for part in "_puppet.cpp:", "CHECK( sum == 3 )", "2 == 3", "a was told to fail", ": sums":
        assert part in failed.message
    assert "b was told to throw" in threw.message


def test_a_message_is_bounded(build, puppet):
    (case,) = read(build, events(build, puppet([f"{'x' * 9000} name=a fail"]))[1]).cases
    assert 100 < len(case.message) <= MAX_MESSAGE


@pytest.mark.parametrize("meaning", [None, "may fail", "should fail"])
def test_a_crash_leaves_its_case_open(build, puppet, meaning):
    binary = puppet(["a", f"b crash {build.tag(meaning) if meaning else ''}", "c"])
    trace = read(build, events(build, binary)[1])
    assert (endings(trace), trace.running, trace.passed) == ([("a", "PASSED")], "b", None)
    assert "SIGSEGV" in trace.running_message


@pytest.mark.parametrize(
    ("script", "expected", "running"),
    [
        (["a", "b fork if=child crash", "c"], "a+ b+ c+", None),
        (["a", "b fork if=child fail", "c if=child fail"], "a+ b+ c+", None),
        (["a", "b fork unless=child fail", "c"], "a+ b- c+", None),
        (["a", "b fork unless=child fail"], "a+ b-", None),
        (["a fork unless=child crash"], "", "a"),
        (["a fork", "b unless=child exit=0", "c"], "a+", "b"),
    ],
)
def test_a_forked_child_supplies_no_evidence(build, puppet, script, expected, running):
    trace = read(build, events(build, puppet(script))[1])
    seen = " ".join(case.name + "+-"[case.ending is Ending.FAILED] for case in trace.cases)
    assert (seen, trace.running, trace.incomplete_because) == (expected, running, None)
    assert trace.passed == (None if running else "-" not in expected)


def test_a_parent_that_crashes_after_its_child_ran_on_has_not_passed(build, puppet):
    trace = read(build, events(build, puppet(["a", "b fork unless=child crash", "c"]))[1])
    assert (trace.cases, trace.passed) == ([], None)
    assert trace.incomplete_because


def test_an_empty_selection_ends_in_order(build, puppet):
    code, report = events(build, puppet(["a"]), build.selecting("typo"))
    trace = read(build, report, arguments=[build.selecting("typo")])
    assert (code, trace.started, trace.passed, trace.cases) == (0, True, True, [])


@only("catch2-debian", "catch2-newest")
def test_the_users_flags_are_not_given_twice(build, puppet):
    flags = ["-d", "no", "--order", "lex", "-r", "console", "-v", "high"]
    flags += ["--allow-running-no-tests"] * build.can_skip
    code, report = events(build, puppet(["b", "a"]), *flags)
    assert (code, endings(read(build, report))) == (0, [("a", "PASSED"), ("b", "PASSED")])


@only("doctest-debian")
def test_verdicts_are_worked_out_for_versions_that_write_none(build, puppet):
    script = ["a", "b fail", "c throw", "d fail tags=may_fail", "e tags=should_fail"]
    _, report = events(build, puppet([*script, "f throw tags=should_fail"]))
    older = report.replace(b"test_case_success", b"unknown")
    assert endings(read(build, older)) == endings(read(build, report))


def test_a_stripped_program_is_recognised(build, tmp_path):
    subprocess.run(["strip", build.program(), "-o", tmp_path / "stripped"], check=True)
    assert recognise(str(tmp_path / "stripped")) == build.framework


@only("catch2-debian", "doctest-debian")
def test_a_program_whose_framework_is_in_a_library_is_recognised(build):
    header = "doctest/doctest.h" if build.is_doctest else "catch2/catch.hpp"
    link = "-s", "-rdynamic", "-Wl,--unresolved-symbols=ignore-all", "-shared", "-fPIC"
    flags = f"-DHEADER=<{header}>", f"-I{build.prefix}/include", *link
    assert (
        recognise(str(compile_program("only_cases.cpp", *flags, libraries=()))) == build.framework
    )


def test_cases_decide_between_two_frameworks():
    for name, flags in ("doctest", ()), ("gtest", ("-DWITH_A_CASE",)):
        assert recognise(str(compile_program("two_frameworks.cpp", "-s", *flags))) == name


@only("doctest-debian")
def test_a_damaged_table_of_sections_is_passed_over(build, tmp_path):
    image = build.program().read_bytes()
    for index, damaged in enumerate([image[:-100], image[:40] + b"\xff" * 24 + image[64:]]):
        (tmp_path / str(index)).write_bytes(damaged)
        assert recognise(str(tmp_path / str(index))) == "doctest"


def test_a_program_that_only_names_a_framework_is_none(tmp_path):
    program = shutil.copy("/bin/true", tmp_path)
    with open(program, "ab") as file:
        file.write(b"\0Catch2\0libCatch2.so\0doctest\0[doctest] \0--list-test-names-only\0")
    assert recognise(program) is None
