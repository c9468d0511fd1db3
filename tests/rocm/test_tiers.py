import pytest


@pytest.fixture
def variants(tree, entry):
    return tree(
        entry("lib_quick_suite", LABELS="quick"),
        entry("lib_quick_gfx11X_suite", LABELS="quick;ex_gpu_gfx11X"),
        entry("lib_quick_gfx115X_suite", LABELS="quick;ex_gpu_gfx115X"),
        entry("lib_quick_gfx1151_suite", LABELS="quick;ex_gpu_gfx1151"),
        entry("lib_quick_gfx942_suite", LABELS="quick;ex_gpu_gfx942"),
        entry("without_variant", LABELS="quick"),
        entry("lib_full_suite", LABELS="full"),
    )


def test_whole_labels_are_matched(proctor, tree, entry):
    folder = tree(
        entry("start", FIXTURES_SETUP="server"),
        entry("full", LABELS="full", FIXTURES_REQUIRED="server"),
        entry("simulated", LABELS="ffm-full"),
        entry("many", LABELS="multigpu_full"),
        entry("excluded", LABELS="full;full_exclude"),
        entry("excluded_elsewhere", LABELS="full;ffm-full_exclude;full_therock_ci_exclude"),
    )
    assert list(proctor.run(folder, "--tier", "full").tests) == [
        "start",
        "full",
        "excluded_elsewhere",
    ]
    assert list(proctor.list(folder, "--tier", "ffm-full").tests) == ["simulated"]
    assert list(proctor.list(folder, "--tier", "multigpu_full").tests) == ["many"]


def test_a_plain_tree_has_no_default_tier_and_one_attempt(proctor, tree, entry):
    folder = tree(entry("quick", "false", LABELS="quick"), entry("unlabelled"))
    assert len(proctor.list(folder, env={"TEST_TYPE": "quick"}).tests) == 2
    assert proctor.run(folder, "--tier", "quick").tests["quick"]["attempts"] == 1


def test_a_typo_is_refused_and_an_empty_tier_fails(proctor, variants):
    typo = proctor.run(variants, "--tier", "quik")
    assert typo.code == 2
    assert "did you mean quick" in typo.stderr
    assert proctor.run(variants, "--tier", "standard").code == 4


@pytest.mark.parametrize(
    ("family", "chosen"),
    [
        (None, "lib_quick_suite"),
        ("gfx1151", "lib_quick_gfx1151_suite"),
        ("gfx1150", "lib_quick_gfx115X_suite"),
        ("gfx110X-all", "lib_quick_gfx11X_suite"),
        ("gfx950-dcgpu", "lib_quick_suite"),
    ],
)
def test_one_variant_runs_and_other_entries_fall_back(proctor, variants, family, chosen):
    run = proctor.list(variants, "--tier", "quick", env={"AMDGPU_FAMILIES": family})
    assert list(run.tests) == [chosen, "without_variant"]
    assert "warning" not in run.stderr


def test_a_tier_without_variants_is_not_emptied(proctor, variants):
    run = proctor.list(variants, "--tier", "full", env={"AMDGPU_FAMILIES": "gfx1151"})
    assert list(run.tests) == ["lib_full_suite"]


@pytest.mark.parametrize(
    ("family", "warning"),
    [("gfx94X-dcgpu", "never selects ex_gpu_gfx942"), ("gfx950;gfx1151", "only gfx950")],
)
def test_families_that_mislead_are_warned_of(proctor, variants, family, warning):
    run = proctor.list(variants, "--tier", "quick", env={"AMDGPU_FAMILIES": family})
    assert "lib_quick_suite" in run.tests
    assert warning in run.stderr
