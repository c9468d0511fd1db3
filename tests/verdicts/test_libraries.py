"""A verdict belongs to one build of the libraries too."""

import shutil

from harness import compile_program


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
