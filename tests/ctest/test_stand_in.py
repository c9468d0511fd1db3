"""`proctor-ctest`: its lines, exit codes and paths, held against those of ctest."""

import json
import os
import re
import shutil
import sys

import pytest
from ctest.oracle import NEWEST, SYSTEM, VERSIONS, entry, shell
from ctest.stand_in import call, measured, output_of, reported, statuses

from harness import one_case_entries, script

SIGNALS = ("SEGV", "ABRT", "FPE", "ILL", "TERM", "KILL", "BUS", "USR1")
EVERY_STATUS = [
    shell("disabled", DISABLED="ON"),
    shell("passes", "echo fine", LABELS=["a", "longer"], PROCESSORS=2, MEASUREMENT="ranks=4"),
    shell("fails", "echo 'a < b'; exit 3"),
    *(shell(name, f"kill -{name} $$") for name in SIGNALS),
    entry("hangs", "sleep", "60", TIMEOUT=0.2),
    shell("skips by code", "exit 77", SKIP_RETURN_CODE=77, LABELS="a"),
    shell("skips by regex", "echo SKIP", SKIP_REGULAR_EXPRESSION="SKIP"),
    shell("set-up", "false", FIXTURES_SETUP="f"),
    shell("needs the set-up: has the longest name", FIXTURES_REQUIRED="f"),
    shell("lacks a file", REQUIRED_FILES="absent"),
    shell("should fail", WILL_FAIL="ON"),
    "subdirs(below)",
]


def comparable(console):
    """Returns the lines that both print: not our causes, nor CTest's own remarks."""
    text = console[console.index("Test project") :]
    text = re.sub(r"(?m)^(  \| |Failed test dependencies).*\n", "", text)
    return re.sub(r"\d\.\d\d sec", "T sec", text).splitlines()


def facts(test):
    """Returns what clients read of a `Test` element."""
    values = measured(test)
    named = {key: values.get(key) for key in ("Exit Code", "Exit Value", "Processors", "ranks")}
    if values["Completion Status"].startswith(("SKIP", "Disabled", "Completed")):
        named["Completion Status"] = values["Completion Status"]
    texts = [test.findtext(tag) for tag in ("Path", "FullName")]
    labels = [label.text for label in test.iter("Label")]
    return test.get("Status"), texts, labels, named, "Execution Time" in values


@pytest.mark.parametrize("version", VERSIONS)
def test_each_status_reads_as_under_ctest(stand_in, tree, version):
    ctest, folder = VERSIONS[version], tree(*EVERY_STATUS)
    tree(shell("nested"), name="tree/below")
    flags = "-T", "test", "--no-compress-output"
    theirs = call(ctest.binary("ctest"), *flags, cwd=folder)
    expected = {name: facts(test) for name, test in reported(folder).items()}
    shutil.rmtree(folder / "Testing")

    ours = stand_in(*flags, cwd=folder, ctest=ctest)

    assert ours.returncode == theirs.returncode == 8
    assert comparable(ours.stdout) == comparable(theirs.stdout)
    assert {name: facts(test) for name, test in reported(folder).items()} == expected
    assert "a < b\nthe process exited with code 3" in output_of(reported(folder)["fails"])


def test_exit_codes_without_a_failed_test(stand_in, tree, tmp_path):
    folder = tree(shell("a"), shell("off", DISABLED="ON"))
    (tmp_path / "empty").mkdir()
    for cwd, flags in [
        (folder, ["--output-on-failure", "--force-new-ctest-process", "-j2", ".."]),
        (folder, ["-R", "absent"]),
        (folder, ["-R", "absent", "--no-tests=error"]),
        (folder, ["-R", "off"]),
        (tmp_path / "empty", ["-j2"]),
        (tmp_path / "empty", ["--show-only"]),
    ]:
        theirs = call("ctest", *flags, cwd=cwd)
        ours = stand_in(*flags, cwd=cwd)
        assert ours.returncode == theirs.returncode, flags
        assert ours.stdout.count("Passed") == theirs.stdout.count("Passed"), flags
    assert stand_in("--min-passed", 1, cwd=tmp_path / "empty").returncode == 8
    assert stand_in("--test-dir", "absent", cwd=folder).returncode == 2


def test_paths_lie_in_the_tree(stand_in, tree, tmp_path):
    folder = tree(shell("good"), shell("bad", "false"))
    assert stand_in("--test-dir", "tree", "--output-junit", "r.xml", cwd=tmp_path).returncode == 8
    assert sorted(os.listdir(tmp_path)) == ["bin", "tree"]
    assert "<failure" in (folder / "r.xml").read_text()
    again = stand_in("--rerun-failed", cwd=folder)
    assert re.findall(r"Test #(\d): (\w+)", again.stdout) == [("2", "bad")]


def test_a_rerun_with_no_failure_on_record_runs_all(stand_in, tree):
    folder = tree(shell("bad", "false"))
    assert stand_in("--rerun-failed", cwd=folder).returncode == 8
    assert call("ctest", "--rerun-failed", cwd=folder).returncode == 8


def test_an_installed_payload_is_a_plain_tree(stand_in, tree):
    folder = tree(shell("a", LABELS="quick"), shell("b", LABELS="full"), name="share/rocfft/tests")
    assert "0 tests failed out of 2" in stand_in(cwd=folder).stdout


def test_attempts_and_a_stopped_run(stand_in, tree):
    folder = tree(shell("recovers", "! mkdir once"), shell("bad", "false"), shell("last"))
    ours = stand_in("--repeat", "until-pass:2", "--stop-on-failure", cwd=folder)
    assert re.findall(r"(?m)^(...) Test #\d: (\w+) \.+\W*(\w+)", ours.stdout) == [
        ("   ", "recovers", "Failed"),
        ("1/3", "recovers", "Passed"),
        ("   ", "bad", "Failed"),
        ("2/3", "bad", "Failed"),
    ]
    assert "50% tests passed, 1 tests failed out of 2" in ours.stdout


def test_a_red_run_never_reads_as_all_passed(stand_in, tree):
    folder = tree(shell("good"))
    ours = stand_in("-T", "test", "--min-passed", 2, cwd=folder)
    assert (ours.returncode, "1 tests failed out of 2" in ours.stdout) == (8, True)
    assert statuses(folder) == {"good": "passed", "(run error)": "failed"}


@pytest.mark.parametrize("flag", ["-V", "--output-on-failure"])
def test_output_cannot_pass_for_a_line_of_ours(stand_in, tree, flag):
    forged = "1/1 Test #1: bad ....   Passed    0.00 sec"
    folder = tree(shell("bad", f"printf '%s\\n\\r%s\\n\\033[2J' '{forged}' '::error::x'; false"))
    lines = stand_in(flag, cwd=folder).stdout.splitlines()
    prefix = "1: " if flag == "-V" else "  | "
    assert {prefix + forged, prefix + "::error::x", prefix + "\\x1b[2J"} <= set(lines)
    assert forged not in lines


def test_a_split_entry_is_one_test_as_in_the_listing(stand_in, tree, puppet):
    good, bad = puppet(["A.a", "A.b"], "good"), puppet(["B.a", "B.b fail", "B.c"], "bad")
    folder = tree(entry("good", good), entry("bad", bad))
    (folder / "proctor.toml").write_text("[run]\nsplit = true\n")
    listed = json.loads(stand_in("--show-only=json-v1", "-T", "test", cwd=folder).stdout)
    assert [test["name"] for test in listed["tests"]] == ["good", "bad"]
    assert stand_in("-N", cwd=folder).stdout == call("ctest", "-N", cwd=folder).stdout

    ours = stand_in("-j2", "-T", "test", "--json", "r.json", cwd=folder)

    assert len(json.loads((folder / "r.json").read_text())["tests"]) == 5
    assert ours.stdout.count(" Test #") == 2
    assert "1 tests failed out of 2" in ours.stdout
    assert statuses(folder) == {"good": "passed", "bad": "failed"}
    assert measured(reported(folder)["bad"])["Fail Reason"].startswith("B.b: ")


def test_batched_entries_each_get_their_lines(stand_in, tree, puppet):
    folder = tree(*one_case_entries(puppet(["A.a", "A.b fail", "A.c"]), ["A.a", "A.b", "A.c"]))
    ours = stand_in("--batch", "-V", "-T", "test", cwd=folder)
    assert "\n3: [ RUN      ] A.c" in ours.stdout
    assert (ours.stdout.count("Start "), ours.stdout.count(" Test #")) == (3, 3)
    assert statuses(folder) == {"A.a": "passed", "A.b": "failed", "A.c": "passed"}
    assert "A.b" not in output_of(reported(folder)["A.a"])


@pytest.mark.parametrize("kind", ["link", "wrapper", "wrapper of proctor run"])
def test_it_finds_the_real_ctest_behind_itself(stand_in, tree, kind):
    folder, named = tree(shell("a")), stand_in.path.with_name("ctest")
    if kind == "link":
        named.symlink_to(stand_in.path)
    else:
        program = stand_in.path if kind == "wrapper" else f"{sys.executable} -m proctor run"
        script(named, f'echo >> {folder}/calls; exec {program} "$@"')
    env = {"PATH": f"{named.parent}:{SYSTEM.env['PATH']}"}
    assert call("ctest", cwd=folder, env=env).returncode == 0
    assert (folder / ".proctor").exists()
    assert kind == "link" or (folder / "calls").read_text() == "\n\n"
    alone = stand_in(cwd=folder, env={"PATH": str(named.parent)})
    assert (alone.returncode, "CMake's ctest is not on PATH" in alone.stderr) == (2, True)


def test_the_variable_chooses_the_real_ctest(stand_in, tmp_path):
    newest = NEWEST.folder / "ctest"
    ours = stand_in("--version", cwd=tmp_path, env={"PROCTOR_CTEST": newest})
    assert ours.stdout == call(newest, "--version", cwd=tmp_path).stdout
    for wrong in stand_in.path, "absent":
        ours = stand_in("--version", cwd=tmp_path, env={"PROCTOR_CTEST": wrong})
        assert (ours.returncode, "is not CMake's ctest" in ours.stderr) == (2, True)


@pytest.mark.parametrize("step", ["@exit exit=3", "@teardown fail"])
def test_a_fault_of_a_split_program_is_its_entrys(stand_in, tree, puppet, step):
    folder = tree(entry("whole", puppet(["A.a", "A.b", step])))
    ours = stand_in("--split", "-T", "test", cwd=folder)
    assert (ours.returncode, statuses(folder)["whole"]) == (8, "failed")
    assert "1 - whole (Failed)" in ours.stdout


def test_a_mistake_or_a_dry_run_takes_no_step(stand_in, tree):
    folder = tree(shell("a"))
    assert stand_in("-T", "start", "-T", "test", "--no-such-flag", cwd=folder).returncode == 2
    assert stand_in("-T", "start", "-T", "test", "--dry-run", cwd=folder).returncode == 0
    assert not (folder / "Testing" / "TAG").exists()


def test_a_preset_names_the_tree(stand_in, tree, tmp_path):
    folder = tree(shell("a"), shell("b"))
    presets = {
        "version": 3,
        "configurePresets": [{"name": "c", "binaryDir": "tree"}],
        "testPresets": [
            {"name": "t", "configurePreset": "c", "filter": {"include": {"name": "b"}}}
        ],
    }
    (tmp_path / "CMakePresets.json").write_text(json.dumps(presets))
    assert stand_in("--preset", "t", "-T", "test", cwd=tmp_path).returncode == 0
    assert statuses(folder) == {"b": "passed"}


def test_a_verbose_listing_shows_the_commands(stand_in, tree):
    folder = tree(shell("a"), shell("b", "touch ran"))
    lines = stand_in("-N", "-V", "-R", "b", cwd=folder).stdout.splitlines()
    command, place, name = lines[2:5]
    assert (command.startswith("2: Test command: "), "touch ran" in command) == (True, True)
    assert (place, name) == (f"2: Working Directory: {folder}", "  Test #2: b")
    assert not (folder / "ran").exists()
