"""`-V` shows output while its test still runs."""

import re

from ctest.oracle import shell


def test_lines_come_as_they_are_written_and_name_their_test(proctor, puppet, tree, tmp_path):
    go = tmp_path / "go"
    binary = puppet(["A.first print=one", f"A.second print=two await={go} print=three"])
    waiting = f"printf 'half '; sleep 0.3; echo whole; until [ -e {go} ]; do sleep 0.05; done"
    folder = tree(shell("script", f"{waiting}; printf 'no newline'"))
    process = proctor.start_run(binary, folder, "-V", "-j3")
    awaited = {"  A.first | one\n", "  A.second | two\n", "  script | half whole\n"}
    while awaited:
        awaited.discard(line := process.stdout.readline())
        assert line
    go.touch()
    rest = process.stdout.read()
    assert proctor.finish(process).code == 0
    assert rest.count("  A.second | three\n") == 1
    assert rest.index("  script | no newline\n") < rest.index("PASSED  script")


def test_the_end_of_a_capped_log_is_shown(proctor, tree):
    shown = proctor.run(tree(shell("long", "seq -f %0999.0f 9000; echo last")), "-V").stdout
    assert shown.count("bytes of output left out") == 1
    assert "  long | last\n" in shown
    numbers = [int(n) for n in re.findall(r"^  long \| (\d{999})$", shown, re.M)]
    assert numbers == [*range(1, 4195), *range(4807, 9001)]
