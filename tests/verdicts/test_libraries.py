"""A verdict belongs to one build of the libraries too."""

import os
import shutil
import subprocess

from harness import compile_program
from proctor.builds.programs import is_of_system, libraries
from proctor.model.command import Command


def test_a_library_that_is_replaced_in_mid_run_makes_it_red(proctor, puppet, tmp_path):
    built = compile_program(
        "linked.c", "-DLIBRARY", "-shared", "-fPIC", compiler="gcc", libraries=()
    )
    library, newer = (shutil.copy(built, tmp_path / name) for name in ("lib.so", "new.so"))
    with open(newer, "ab") as file:
        file.write(b"more")
    binary = puppet([f"A.a sleep=1000 run=mv+{newer}+{library}", "A.b"])
    folder = tmp_path / "tree"
    folder.mkdir()
    (folder / "CTestTestfile.cmake").write_text(
        f"add_test(t {binary})\nset_tests_properties(t PROPERTIES ENVIRONMENT LD_PRELOAD={library})"
    )
    run = proctor.run(folder)
    assert (run.code, run.statuses) == (1, {"t": "passed"})
    assert f"{library} was replaced" in run.output


def test_programs_that_are_linked_alike_each_get_their_own_libraries(tmp_path):
    def link(output, *flags):
        (tmp_path / output).parent.mkdir(exist_ok=True)
        command = ["gcc", "-fPIC", "-xc", "-", "-o", output, "-L.", "-Wl,--no-as-needed", *flags]
        subprocess.run(command, input=b"int main() {}", cwd=tmp_path, check=True)

    def copy(old, new):
        shutil.copy(tmp_path / old, tmp_path / new)

    def found(program):
        paths = libraries(str(tmp_path / program), Command(()))
        return {os.path.relpath(path, tmp_path) for path in paths if not is_of_system(path)}

    origin = "-Wl,-rpath,$ORIGIN"
    link("libone.so", "-shared")
    copy("libone.so", "libtwo.so")
    link("first", "-lone", origin)
    link("other/second", "-ltwo", origin)
    for name in "twin", "late", "other/first":
        copy("first", name)
    for name in "second", "other/late":
        copy("other/second", name)
    copy("libone.so", "other/libone.so")
    assert found("first") == found("twin") == {"libone.so"}
    assert found("second") == {"libtwo.so"}
    assert found("other/first") == {"other/libone.so"}

    assert found("other/second") == set()
    copy("libtwo.so", "other/libtwo.so")
    assert found("other/late") == {"other/libtwo.so"}

    link("libone.so", "-shared", "-ltwo", origin)
    assert found("late") == {"libone.so", "libtwo.so"}
