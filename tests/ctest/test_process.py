"""What a test's process is given: arguments, variables, folder and input."""

import os
import subprocess

import pytest
from ctest.oracle import NEWEST, Pair, entry, shell, take_lines

from harness import PROCTOR, clean_environment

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
