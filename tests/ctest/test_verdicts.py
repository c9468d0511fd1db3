"""CTest's table of verdicts, entry by entry."""

import itertools

from ctest.oracle import NEWEST, Pair, entry, shell, take_lines

from harness import ROOMY_LIMIT

ENDINGS = {"zero": "exit 0", "one": "exit 1", "skip": "exit 77", "signal": "kill -SEGV $$"}
RULES = {
    "WILL_FAIL": [None, "ON"],
    "PASS_REGULAR_EXPRESSION": [None, ["absent", "out.*err"], "absent"],
    "FAIL_REGULAR_EXPRESSION": [None, "stderr"],
    "SKIP_REGULAR_EXPRESSION": [None, "stdout"],
    "SKIP_RETURN_CODE": [None, 77],
}


def test_every_mix_of_ending_and_rules(pair, tree):
    entries = []
    for ending, script in ENDINGS.items():
        for number, values in enumerate(itertools.product(*RULES.values())):
            rules = {key: value for key, value in zip(RULES, values, strict=True) if value}
            speech = "echo stdout; echo stderr >&2"
            entries.append(shell(f"{ending}_{number}", f"{speech}; {script}", **rules))
    run = pair.agree(tree(*entries), "-j4")
    assert set(run.statuses.values()) == {"passed", "failed", "skipped", "crashed"}


def test_what_cannot_start(pair, tree):
    folder = tree(
        shell("disabled", "exit 1", DISABLED="ON"),
        entry("disabled_and_missing", "./missing", DISABLED="ON"),
        shell("no_folder", WORKING_DIRECTORY="/no/such/folder", WILL_FAIL="ON"),
        shell("no_file", REQUIRED_FILES=["CTestTestfile.cmake", "missing"]),
        shell("has_file", REQUIRED_FILES="CTestTestfile.cmake"),
        shell("makes_file", "touch made"),
        shell("file_is_sought_at_the_start", REQUIRED_FILES="made", DEPENDS="makes_file"),
        entry("no_program", "./missing", WILL_FAIL="ON"),
        entry("not_executable", "./CTestTestfile.cmake"),
        entry("not_available", "NOT_AVAILABLE"),
        entry("disabled_and_not_available", "NOT_AVAILABLE", DISABLED="ON"),
        shell("unknown_operation", ENVIRONMENT_MODIFICATION="A=frobnicate:1"),
        shell("no_operation", ENVIRONMENT_MODIFICATION="A=1"),
    )
    run = pair.agree(folder, between=(folder / "made").unlink)
    assert "./missing" in run.tests["no_program"]["message"]
    assert "-C" in run.tests["not_available"]["message"]
    assert "frobnicate" in run.tests["unknown_operation"]["message"]


def test_exit_codes_that_look_like_something_else(pair, tree):
    pair.agree(
        tree(
            shell("wrapped_crash", "exit 139"),
            shell("wrapped_crash_expected", "exit 139", WILL_FAIL="ON"),
            shell("wrapped_timeout", "exit 124"),
            shell("zero_skips", SKIP_RETURN_CODE=0),
            shell("skip_code_out_of_range", "exit 0", SKIP_RETURN_CODE=256),
            shell("terminated", "kill -TERM $$", WILL_FAIL="ON"),
        )
    )


def test_output_is_seen_as_ctest_sees_it(pair, tree):
    samples = {
        "anchors_mean_all_output": ("echo ok", "^ok$"),
        "newline_at_the_end": ("printf ok", "^ok.$"),
        "dot_takes_newline": ("echo a; echo b", "a.b"),
        "returns_go": (r"printf 'a\r\r\nb'", "^a.b"),
        "nul_is_newline": (r"printf 'a\0b'", "a\nb"),
        "tagged_line_goes": ("echo 'ok <CTestDetails>x</CTestDetails>'", "ok"),
        "no_perl_classes": ("echo 1", r"\d"),
        "braces_are_plain": ("echo 'a{2}'", "a{2}"),
        "does_not_compile": ("echo a", "a*?"),
        "silence": ("true", "^$"),
        "accents": ("echo café", "caf..\n"),
        "beyond_any_cap": (
            "echo START; head -c 12000000 /dev/zero | tr '\\0' x; echo BAD",
            "^ST.*BAD",
        ),
    }
    folder = tree(
        *(
            shell(f"{name}_{kind}", script, **{f"{kind}_REGULAR_EXPRESSION": pattern})
            for name, (script, pattern) in samples.items()
            for kind in ("PASS", "FAIL")
        )
    )
    run = pair.agree(folder, "-j2")
    assert run.statuses["beyond_any_cap_FAIL"] == "failed"


def test_the_tag_of_a_skipped_case_wherever_it_is_printed(pair, tree):
    scripts = {
        "absent": "echo '[ SKIPPED ]'",
        "in_two_pieces": "printf '[  SKIP'; sleep 0.05; echo 'PED ]'",
        "after_long_output": "seq 5000; sleep 0.05; echo '[  SKIPPED ]'",
        "before_long_output": "echo '[  SKIPPED ]'; sleep 0.05; seq 5000",
        "in_a_line_that_ctest_drops": "echo '<CTestDetails>[  SKIPPED ]</CTestDetails>'",
    }
    rule = {"SKIP_REGULAR_EXPRESSION": r"\[  SKIPPED \]"}
    pair.agree(tree(*(shell(name, script, **rule) for name, script in scripts.items())), "-j2")


def test_time_limits(proctor, tree):
    # CTest 3.25 lets --timeout beat a TIMEOUT of 0.
    pair = Pair(NEWEST, proctor)
    folder = tree(
        entry("own", "sleep", 60, TIMEOUT=0.3, WILL_FAIL="ON"),
        shell(
            "regex_changes_nothing", "echo x; sleep 60", TIMEOUT=0.3, SKIP_REGULAR_EXPRESSION="x"
        ),
        entry("flag", "sleep", 60),
        entry("own_beats_flag", "sleep", 1.4, TIMEOUT=60),
        entry("zero_is_none", "sleep", 1.4, TIMEOUT=0),
        shell("match_shortens", "echo go; sleep 60", TIMEOUT=60, TIMEOUT_AFTER_MATCH=[0.3, "go"]),
        shell("match_extends", "echo go; sleep 2.3", TIMEOUT=2, TIMEOUT_AFTER_MATCH=[60, "go"]),
        shell("no_match", "echo no; sleep 1", TIMEOUT=60, TIMEOUT_AFTER_MATCH=[0.1, "go"]),
    )
    run = pair.agree(folder, "-j8", "--timeout", 1)
    assert list(run.statuses.values()).count("timeout") == 4


def test_the_default_limit_gives_way_to_the_flag(system_pair, tree):
    folder = tree(entry("slow", "sleep", 1.5), entry("unlimited", "sleep", 1.5, TIMEOUT=0))
    (folder / "DartConfiguration.tcl").write_text("# TimeOut: 50\nSite: here\nTimeOut: 1\n")
    assert system_pair.agree(folder, "-j2").statuses == {"slow": "timeout", "unlimited": "passed"}
    assert system_pair.ours(folder, "-j2", "--timeout", 60).code == 0


def test_timeout_signals_work_whichever_ctest_lists_them(pair, tree):
    trap = "trap 'echo caught >> signals; exit 0' USR1; echo go; while :; do sleep 0.05; done"
    folder = tree(
        shell(
            "told",
            trap,
            TIMEOUT_AFTER_MATCH=[0.1, "go"],
            TIMEOUT_SIGNAL_NAME="SIGUSR1",
            TIMEOUT_SIGNAL_GRACE_PERIOD=30,
        ),
        shell(
            "deaf",
            "trap '' INT; sleep 60",
            TIMEOUT=0.2,
            TIMEOUT_SIGNAL_NAME="SIGINT",
            TIMEOUT_SIGNAL_GRACE_PERIOD=0.2,
        ),
        shell("bad_signal", TIMEOUT_SIGNAL_NAME="SIGKILL"),
        shell("no_grace", TIMEOUT_SIGNAL_GRACE_PERIOD=0),
        shell("long_grace", TIMEOUT_SIGNAL_GRACE_PERIOD=61),
        shell("keeps_the_rest", 'test "$A" = \'x "y" ${z}\'', ENVIRONMENT='A=x "y" ${z}'),
    )
    expected = NEWEST.run(folder, "-j4").statuses
    assert take_lines(folder / "signals") == ["caught"]
    assert pair.ours(folder, "-j4").statuses == expected
    assert take_lines(folder / "signals") == ["caught"]


def test_a_child_that_holds_the_pipe_is_no_timeout(proctor, tree):
    folder = tree(shell("leaves_a_child", f"sleep {ROOMY_LIMIT + 2} &", TIMEOUT=ROOMY_LIMIT))
    pair = Pair(NEWEST, proctor)
    assert pair.ctest.run(folder).statuses == {"leaves_a_child": "timeout"}
    result = pair.ours(folder).tests["leaves_a_child"]
    assert result["status"] == "passed"
    assert result["details"]["leaked"]
