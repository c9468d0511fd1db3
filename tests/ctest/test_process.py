"""What a test's process is given: arguments, variables, folder, input and signals."""

import os
import subprocess

import pytest
from ctest.oracle import NEWEST, Pair, entry, shell, take_lines

from harness import PROCTOR, clean_environment, compile_program
from harness.terminal import Terminal

SHOW = "env | grep -E '^(V_|CTEST_|CMAKE_)' | sort >> seen; echo >> seen"


def test_variables(pair, tree):
    operations = [
        "V_SET=set:a=b:c",
        "V_EMPTY=set:",
        "V_GONE=unset:",
        "V_RESET=set:changed",
        "V_RESET=reset:",
        "V_OUTER=path_list_prepend:/first",
        "V_OUTER=path_list_append:/last",
        "V_NEW=path_list_append:/only",
        "V_LIST=cmake_list_append:b",
        "V_LIST=cmake_list_prepend:c",
        "V_TEXT=set:",
        "V_TEXT=string_append:x",
        "V_TEXT=string_prepend:y",
        "V_TREE=string_append:+",
    ]
    folder = tree(
        "set(ENV{V_TREE} from-the-tree)",
        "unset(ENV{V_REMOVED})",
        shell("plain", SHOW),
        shell("set", SHOW, ENVIRONMENT=["V_A=1", "V_A=2 $HOME 'é'", "V_GONE", "V_BLANK="]),
        shell(
            "modified",
            SHOW,
            ENVIRONMENT=["V_RESET=kept", "V_LIST=a", "V_TEXT=old"],
            ENVIRONMENT_MODIFICATION=operations,
        ),
        shell("plain_again", SHOW),
    )
    (folder / "CTestCustom.cmake").write_text("set(ENV{V_CUSTOM} $ENV{V_OUTER}-custom)\n")
    inherited = {"V_OUTER": "/outer", "V_GONE": "here", "V_REMOVED": "here"}
    pair.agree(folder, "-C", "Fast", env=inherited, files=["seen"])
    assert {
        "CTEST_INTERACTIVE_DEBUG_MODE=1",
        "CMAKE_CONFIG_TYPE=Fast",
        "V_CUSTOM=/outer-custom",
        "V_OUTER=/first:/outer:/last",
    } <= set(pair.written["seen"])


@pytest.mark.parametrize(
    "also", ["", "# NOT_AVAILABLE TIMEOUT_SIGNAL_NAME"], ids=["plain", "revealed"]
)
def test_arguments_stay_text(pair, tree, also):
    words = ["", "a b", "a;b", "$HOME ${x}", '"', "\\", "`id`", "<b>&", "é", "two\nlines", "[x"]
    command = ["/bin/sh", "-c", "printf '<%s>\\n' \"$@\" > seen", "sh", *words]
    folder = tree(also, entry("odd name; é", *command), name="a tree é ]] $x;y")
    pair.agree(folder, files=["seen"])
    assert len(pair.written["seen"]) == len(words) + 1


def test_folders_and_relative_programs(pair, tree):
    folder = tree(
        "subdirs(sub)",
        entry("beside", "./tool"),
        entry("bare_name", "tool"),
        entry("relative_folder", "./tool", WORKING_DIRECTORY="sub/inner"),
    )
    tree(
        entry("in_subfolder", "tool"),
        entry("counts_from_the_top", "./tool", WORKING_DIRECTORY="sub/inner"),
        name="tree/sub",
    )
    for place in (folder, folder / "sub", folder / "sub" / "inner"):
        place.mkdir(exist_ok=True)
        (place / "tool").write_text(f'echo {place.name} "$(pwd -P)" >> {folder}/seen\n')
        (place / "tool").chmod(0o755)
    assert pair.agree(folder, files=["seen"]).code == 0


def test_an_earlier_test_may_build_the_executable(pair, tree):
    folder = tree(
        entry("too_early", "./late", "-c", "exit 0"),
        entry("build", "cp", "/bin/sh", "late"),
        entry("passes", "./late", "-c", "echo $0 >> seen", "argument", DEPENDS="build"),
        entry("fails", "late", "-c", "exit 1", DEPENDS="build"),
        entry("never_built", "./other", DEPENDS="build"),
    )
    run = pair.agree(folder, files=["seen"], between=(folder / "late").unlink)
    assert list(run.statuses.values()) == ["not_run", "passed", "passed", "failed", "not_run"]


def test_standard_input_is_inherited(tree, tmp_path):
    folder = tree(shell("reads", "cat > seen"))
    command = [*PROCTOR, "run", folder]
    subprocess.run(command, input=b"typed\n", cwd=tmp_path, env=clean_environment(), timeout=60)
    assert take_lines(folder / "seen") == ["typed"]


def test_pinned_tests_get_cpus_of_their_own(proctor, tree):
    # Debian's ctest is built without support for this.
    pair = Pair(NEWEST, proctor)
    count = "nproc >> seen"
    folder = tree(
        shell("pinned", count, PROCESSOR_AFFINITY="ON"),
        shell("free", count, DEPENDS="pinned"),
    )
    pair.agree(folder, "-j2", files=["seen"])
    assert pair.written["seen"] == ["1", str(len(os.sched_getaffinity(0)))]


# A caller that leaves as much as it can unusual.
ODD_CALLER = (
    "env", "--block-signal=USR1,CHLD", "--ignore-signal=USR2,ALRM,TSTP", "nice", "-n3", "sh", "-c",
    'umask 027; ulimit -Sn 100; ulimit -Ss 4000; exec 9</etc/passwd; "$@"', "sh",
)  # fmt: skip


def start_state(command, folder, has_terminal, **variables):
    """Returns what programs/start_state.c sees when `command` runs it, with no locale set."""
    env = {"PATH": os.environ["PATH"], "SEEN": str(folder / "seen"), **variables}
    argv = [*ODD_CALLER, *command]
    if has_terminal:
        assert Terminal(argv, folder, env).finish() == 0
    else:
        subprocess.run(
            argv, cwd=folder, env=env, input=b"", capture_output=True, start_new_session=True,
            check=True, timeout=60,
        )  # fmt: skip
    return set(take_lines(folder / "seen"))


@pytest.mark.parametrize(
    ("jobs", "has_terminal", "variables"),
    [("-j1", True, {}), ("-j20", False, {"LC_CTYPE": "C"}), ("-j1", False, {"LC_CTYPE": "C.utf8"})],
)
def test_a_test_starts_as_under_ctest(pair, tree, jobs, has_terminal, variables):
    program = compile_program("start_state.c", compiler="gcc", libraries=())
    folder = tree(entry("state", program, "argument", WORKING_DIRECTORY=".."))
    theirs = start_state([pair.ctest.binary("ctest"), jobs], folder, has_terminal, **variables)
    ours = start_state([*PROCTOR, "run", ".", jobs], folder, has_terminal, **variables)
    assert ours == theirs
    assert {"descriptor 9 /etc/passwd", f"in the foreground {has_terminal:d}"} <= ours


def test_a_bare_program_starts_as_from_a_shell(tmp_path):
    program = compile_program("start_state_case.cpp")
    bash = ["bash", "-c", '"$@" 2>&1 </dev/tty | cat; exit "${PIPESTATUS[0]}"', "bash"]
    plain = ["env", "--default-signal"]
    theirs = start_state([*plain, *bash, program], tmp_path, has_terminal=True)
    ours = start_state([*bash, *PROCTOR, "run", program], tmp_path, has_terminal=True)
    # These ask GoogleTest for the evidence of its cases.
    watching = ("variable GTEST_", "variable TEST_PREMATURE_EXIT_FILE", "descriptor 3 socket")
    assert {line for line in ours if not line.startswith(watching)} == theirs
    assert {f"variable _={program}", "descriptor 0 terminal"} <= ours


def test_a_hook_gets_the_callers_variables_and_default_signals(tree):
    program = compile_program("start_state.c", compiler="gcc", libraries=())
    folder = tree(shell("any"))
    (folder / "CTestCustom.cmake").write_text(f"set(CTEST_CUSTOM_PRE_TEST {program})\n")
    seen = start_state([*PROCTOR, "run", "."], folder, has_terminal=True)
    assert {"SigBlk:\t" + "0" * 16, "SigIgn:\t" + "0" * 16, "in the foreground 1"} <= seen
    assert not any("LC_CTYPE" in line for line in seen)


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
@pytest.mark.parametrize("command", [["run", "."], ["list", "."], ["--version"]])
def test_a_preloaded_sanitizer_does_not_judge_proctor(tree, command, sanitizer):
    library = subprocess.check_output(["g++", f"-print-file-name=lib{sanitizer}.so"], text=True)
    folder = tree(entry("preloads", "printenv", "LD_PRELOAD", PASS_REGULAR_EXPRESSION=sanitizer))
    env = clean_environment(LD_PRELOAD=library.strip())
    run = subprocess.run([*PROCTOR, *command], cwd=folder, env=env, capture_output=True, timeout=90)
    assert run.returncode == 0
    assert b"Sanitizer" not in run.stderr


def test_a_regex_judges_what_a_child_prints_later(pair, tree):
    late = "(sleep 1.3; echo late) &"
    folder = tree(
        shell("fails", late, FAIL_REGULAR_EXPRESSION="late"),
        shell("passes", late, PASS_REGULAR_EXPRESSION="late"),
        shell("skips", late, SKIP_REGULAR_EXPRESSION="late"),
        shell("lets_go", "sleep 5 >/dev/null 2>&1 &", FAIL_REGULAR_EXPRESSION="late", TIMEOUT=4),
    )
    statuses = pair.agree(folder, "-j4").statuses
    assert list(statuses.values()) == ["failed", "passed", "skipped", "passed"]


def test_the_time_limit_holds_while_a_child_has_the_output(proctor, tree):
    folder = tree(shell("holds", "sleep 3 &", FAIL_REGULAR_EXPRESSION="late", TIMEOUT=0.5))
    assert Pair(NEWEST, proctor).agree(folder).statuses == {"holds": "timeout"}


def test_a_server_lives_on_for_later_tests(pair, tree):
    folder = tree(
        shell("starts", "sleep 20 >/dev/null 2>&1 & echo $! >pid"),
        shell("uses", 'kill "$(cat pid)"', DEPENDS="starts"),
    )
    assert pair.agree(folder).code == 0
