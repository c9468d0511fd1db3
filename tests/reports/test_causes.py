"""Which failures are one cause, and which part of a long log is kept."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proctor.model.results import Result
from proctor.model.test import Status
from proctor.reports.causes import group_by_cause
from proctor.reports.logs import kept_ranges, read_excerpt


def causes(folder, *failures):
    results = []
    for number, (message, log) in enumerate(failures):
        (folder / str(number)).write_text(log)
        name = f"test{number}"
        results.append(Result(name, name, "suite", Status.FAILED, 1, 1, message, str(number)))
    return [cause.title for cause in group_by_cause(results, str(folder))]


@pytest.mark.parametrize(
    ("before", "clue"),
    [
        ("Errors so far: 0", "cannot open the device"),
        ("Errors so far: 3", "FATAL: the device is lost"),
        ("fatal errors: 0", "error: wrong sum"),
        ("0 failures, no errors", "the check failed"),
        ("0 fatal errors", "error: 0x7f is no device"),
        ("error tolerance is 0.1", "error: 0.5 is too much"),
        ("checking error handling", "ValueError: no such size"),
        ("terminate called after throwing an instance of 'X'", "what():  no-room"),
        ("==7==ERROR: AddressSanitizer: SEGV", "SUMMARY: AddressSanitizer: SEGV a.c:3 in f"),
    ],
)
def test_the_line_that_explains_most_is_the_title(tmp_path, before, clue):
    titles = causes(tmp_path, ("exit code 1", f"{before}\n{clue}\ndone\n"))
    assert titles == ["exit code 1: " + " ".join(clue.split())]


def test_the_rank_does_not_divide_a_cause(tmp_path):
    failures = [(f"rank {rank}: it was ended by SIGSEGV", "") for rank in (1, 2)]
    assert len(causes(tmp_path, *failures)) == 1


def test_a_title_keeps_lines_apart_and_drops_the_folder(tmp_path):
    message = "/src/a/b.cpp:7: Expected equality of these values:\n  n\n    Which is: 2\n  3"
    assert causes(tmp_path, (message, "")) == [
        "b.cpp:7: Expected equality of these values: n · Which is: 2 · 3"
    ]


@given(st.integers(1, 300), st.integers(12, 100), st.data())
def test_what_is_kept_fits_and_holds_both_ends_and_the_trouble(size, limit, data):
    trouble = data.draw(st.integers(0, size - 1))
    kept = [at for start, end in kept_ranges(size, limit, trouble) for at in range(start, end)]
    assert kept == sorted(set(kept))
    assert len(kept) == min(size, limit)
    assert {0, trouble, size - 1} <= set(kept)


def test_a_log_too_large_to_search_gives_its_ends(tmp_path):
    (tmp_path / "log").write_bytes(b"first" + b"." * 17_000_000 + b"last")
    text = read_excerpt(tmp_path / "log", 1000)
    assert text.replace(".", "").split("\n") == ["first", "[ 16,999,009 bytes left out ]", "last"]


def test_every_report_keeps_an_assertion_in_the_middle_of_a_log(proctor, tree, tmp_path):
    script = "seq 60000; echo a.cpp:7: Failure; echo the-detail; seq 60000; exit 1"
    summary = tmp_path / "summary.md"
    folder = tree(f'add_test(long sh -c "{script}")')
    run = proctor("run", folder, "--junit", "r.xml", env={"GITHUB_STEP_SUMMARY": summary})
    for text in (run.stdout, summary.read_text(), (tmp_path / "r.xml").read_text()):
        assert "a.cpp:7: Failure" in text
        assert "the-detail" in text
        assert "left out" in text
