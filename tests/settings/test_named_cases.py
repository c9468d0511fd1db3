"""Overrides that name the cases within entries, and those that name nothing."""


def test_an_entry_is_split_where_an_override_names_its_cases(proctor, toml, puppet, tree):
    unit, other = puppet(["A.good", "A.bad fail", "A.stuck hang"]), puppet(["B.good"], "other")
    folder = tree(f"add_test(unit {unit})", f"add_test(other {other})")
    toml("""
        [[override]]
        name = "A.bad"
        expect = "fail"
        reason = "wrong sum"
        [[override]]
        name = "*.stuck"
        skip = true
        reason = "it hangs"
    """)
    run = proctor.run(folder)
    expected = {"A.good": "passed", "A.bad": "skipped", "A.stuck": "skipped", "other": "passed"}
    assert (run.code, run.statuses) == (0, expected)
    assert proctor("check", folder).code == 0


def test_a_later_override_excepts_a_case_of_a_skipped_entry(proctor, toml, puppet, tree):
    toml("""
        [[override]]
        name = "unit"
        skip = true
        reason = "not ported"
        [[override]]
        name = "A.ported"
        skip = false
    """)
    run = proctor.run(tree(f"add_test(unit {puppet(['A.ported fail', 'A.rest fail'])})"))
    assert run.statuses == {"A.ported": "failed", "A.rest": "skipped"}


def test_check_reports_overrides_that_do_nothing(proctor, toml, puppet, tree):
    binary, inverted = puppet(["Gemm.small"]), puppet(["Neg.one fail"], "inverted")
    folder = tree(
        f"add_test(unit {binary})",
        f"add_test(empty {binary} --gtest_filter=None.*)",
        f"add_test(inverted {inverted})",
        "set_tests_properties(inverted PROPERTIES WILL_FAIL ON)",
    )
    toml("""
        override = [
            { name = "Gemm.smal", timeout = 1 },
            { name = "Gemm.*:Gone.*", inputs = "no/file" },
            { label = "gpu", arch = "gfx942", timeout = 1 },
            { name = "Neg.one", timeout = 1 },
            { name = "empty", allow_empty = true },
        ]
    """)
    checked = proctor("check", folder, "--arch", "gfx90a")
    lines = [line.replace("proctor.toml: ", "") for line in checked.stdout.splitlines()]
    assert (checked.code, lines[-1]) == (1, "3 mistakes, 3 notes")
    for start in (
        "mistake: override[0] (name Gemm.smal) matches no test; did you mean 'Gemm.small'?",
        "mistake: override[1]: 'no/file' in its inputs matches no file",
        "note: override[1]: 'Gone.*' in its name matches no test",
        "note: override[2] (label gpu) matches no test",
        "mistake: override[3] names cases of inverted, which cannot be split",
    ):
        assert any(line.startswith(start) for line in lines), start
