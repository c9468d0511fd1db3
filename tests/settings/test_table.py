"""The table of flags agrees with the settings, and the layers lie in their stated order."""

import os
from collections import Counter

import pytest

from harness import FOREIGN_PREFIXES
from proctor.cli.commands import COMMANDS
from proctor.cli.layers import settings_of
from proctor.cli.parser import parse
from proctor.settings.flags import FLAGS, NOT_FOR_TUNE, flags_of
from proctor.settings.parts import PARTS

FIELDS = Counter(field for part in PARTS.values() for field in part.__struct_fields__)
WITHOUT_A_FLAG = {
    "all_overrides", "architectures", "arguments", "as_ctest", "deadline", "found_file",
    "inherited_filter", "jobs_only_for_entries", "overrides", "preset_env", "runs_hooks", "tree",
}  # fmt: skip


def test_each_flag_has_one_field_and_each_field_a_flag():
    of_flags = {field for flag in FLAGS if not flag.is_ignored for field in flag.fields}
    assert of_flags == FIELDS.keys() - WITHOUT_A_FLAG
    assert set(FIELDS.values()) == {1}
    assert {flag.rival for flag in FLAGS if flag.rival} <= of_flags


def test_each_spelling_has_one_row_and_each_command_its_rows():
    spellings = Counter(spelling for flag in FLAGS for spelling in flag.spellings.split())
    assert set(spellings.values()) == {1}
    for words in (flag.spellings.split() for flag in FLAGS):
        assert words == sorted(words, key=lambda word: word.startswith("--"))
    assert {command for flag in FLAGS for command in flag.commands} == COMMANDS.keys()


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_names_each_flag_that_is_not_hidden(command, capsys):
    with pytest.raises(SystemExit):
        parse([command, "--help"])
    words = set(capsys.readouterr().out.replace(",", " ").split())
    for flag in flags_of(command):
        is_refused = command == "tune" and flag.field in NOT_FOR_TUNE
        assert is_refused or not flag.help or set(flag.spellings.split()) <= words


@pytest.fixture
def settings(monkeypatch, tmp_path, toml):
    """Returns the fields that a command line, a settings file and variables change."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(FOREIGN_PREFIXES)]:
        monkeypatch.delenv(name)

    def changed_fields(line, file, variables):
        toml(file)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        words = line.split()
        return settings_of(words[0], parse(words)).flat()

    return changed_fields


@pytest.mark.parametrize(
    ("line", "file", "variables", "field", "value"),
    [
        ("run --split", "run.batch = false", {}, "batch", True),
        ("run", "run.split = true", {}, "batch", True),
        ("run --shard 1/2", "", {}, "batch", None),
        ("run --exact", "run.split = true", {}, "batch", None),
        ("run --exact --batch", "run.batch = true", {}, "batch", True),
        ("list --exact", "run.warm = 2", {}, "warm", None),
        ("run --gtest_filter -A -- --gtest_filter=B", "", {}, "filter", "B"),
        ("run", "run.gtest_filter = 'A'", {"GTEST_FILTER": "B"}, "filter", None),
        ("run", "run.fail-fast = false", {"GTEST_FAIL_FAST": "1"}, "fail_fast", True),
        ("run --junit a", "", {"GTEST_OUTPUT": "xml:b"}, "junit", "a"),
        ("run", "run.junit = 'a'", {"GTEST_OUTPUT": "xml:b"}, "junit", "b"),
        ("run", "", {"CTEST_OUTPUT_ON_FAILURE": "off"}, "output_on_failure", None),
        ("run", "run.tier = 'quick'", {"TEST_TYPE": "full"}, "tier", "full"),
        ("history", "run.state-dir = 'a'", {"PROCTOR_STATE_DIR": "b"}, "state_dir", "b"),
        ("run --retries 0", "run.repeat = 'until-pass:2'", {}, "repeat", None),
        ("run -v", "run.quiet = true", {}, "quiet", None),
        ("run tree", "run.config = 'a.json'", {}, "configs", None),
        ("run -c a --test-dir b c", "", {}, "targets", ["c", "a", "b"]),
        ("run --only a", "run.junit = 'a'", {}, "junit", None),
        ("list", "run.json = 'a'", {}, "json", None),
        ("list", "run.timeout = 5", {}, "timeout", 5),
        ("bisect a", "run.timeout = 5", {}, "timeout", None),
        ("merge a", "run.min-passed = 5", {}, "min_passed", 5),
    ],
)
def test_layers(settings, line, file, variables, field, value):
    assert settings(line, file, variables).get(field) == value
