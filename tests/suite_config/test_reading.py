import json

import jsonschema
import pytest

from harness import ROOT
from proctor.sources.suite_config.reading import PRESETS
from proctor.sources.suite_config.schema import make_schema

SCHEMA = json.loads((ROOT / "docs" / "suite-config.schema.json").read_text())
YAML = """\
preset: generic
build_configuration: {enabled: no}
x-common: &common
  binary: ./probe
  test_binary_dir: .
  is_gtest: false
test_configurations:
  c:
    <<: *common
    timeout: 1.50
    env_variables: {SWITCH: ON, VERSION: 1.10, MASK: 010, PLACE: Zürich}
    args: [-n, 010]
    tests:
      - Größe
      - name: 2026
test_suites:
  - config: c
"""


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_yaml_values_reach_a_test_as_written(site, encoding, line_end):
    site.file = site.folder / "my süite.yaml"
    site.file.write_bytes(YAML.replace("\n", line_end).encode(encoding))
    run = site.run()
    assert run.statuses == {"Größe": "passed", "2026": "passed"}
    assert run.tests["2026"]["suite"] == "c"
    seen = site.seen()[0]
    assert seen["argv"] == ["-n", "010"]
    values = [seen["env"][name] for name in ("SWITCH", "VERSION", "MASK", "PLACE")]
    assert values == ["ON", "1.10", "010", "Zürich"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"block": {"timeout": "soon"}}, 'test_configurations.c.timeout: expected a number, not "'),
        ({"block": {"timeout": -1}}, "test_configurations.c.timeout: must be from 0"),
        ({"block": {"timeout": float("nan")}}, "test_configurations.c.timeout: must be from 0"),
        ({"block": {"num_ranks": "Auto"}}, 'did you mean "auto"?'),
        ({"block": {"num_ranks": "2"}}, "remove the quotes"),
        ({"block": {"num_ranks": True}}, "c.num_ranks: expected a whole number"),
        ({"block": {"tests": [{"nmae": "t"}]}}, 'c.tests[0]: the key "name" is missing; is "nmae"'),
        ({"block": {"command_args": "-x 'a"}}, "c.command_args: a quote (') is not closed"),
        ({"block": {"extends": "bse"}, "blocks": {"base": {}}}, 'did you mean "base"?'),
        ({"block": {"binary": None}}, 'test "t": binary is missing'),
        ({"suite": {"config": "C", "enabled": False}}, "test_suites[0].config: no configuration"),
        ({"env_variables": {"A": ["x"]}}, "env_variables.A: expected text or"),
        ({"env_variables": {"A": None}}, 'for an empty value, write ""'),
        ({"env_variables": {"A=B": "x"}}, "cannot be the name of a variable"),
        ({"env_variables": {"A": "a\0b"}}, "env_variables.A: holds a NUL"),
        ({"paths": {"workdir": "${A:-x"}}, "paths.workdir: a ${ is not closed"),
        ({"preset": "genric"}, 'did you mean "generic"?'),
        ({"test_suites": []}, "test_suites: must not be empty"),
        ({"test_suites": None}, 'the key "test_suites" is missing'),
    ],
)
def test_a_mistake_names_the_file_and_the_key(site, changes, message):
    site.write(**changes)
    run = site.list()
    assert run.code == 2
    assert "suite.json: " in run.stderr
    assert message in run.stderr


def test_a_whole_number_may_have_a_point(site):
    site.write(block={"num_ranks": 2.0})
    assert " -np 2 " in site.dry_run()


def test_an_unknown_key_warns_and_fails_check(site):
    site.write({"name": "t", "timout": 5})
    message = 'test_configurations.c.tests[0].timout: unknown key, ignored; did you mean "timeout"?'
    run, check = site.run(), site.call("check")
    assert (run.code, check.code) == (0, 1)
    assert message in run.stderr
    assert message in check.output


def test_what_loses_tests_silently_is_a_mistake(site):
    suites = [{"config": "c"}, {"config": "empty"}]
    site.write(blocks={"empty": {}, "unused": {"extends": "gone"}}, test_suites=suites)
    site.file.write_text(site.file.read_text().replace('"tests"', '"tests": ["lost"], "tests"'))
    run = site.list()
    assert run.code == 0
    for message in ('"tests" is repeated', '"empty" has no tests', '"gone"'):
        assert message in run.stderr


def test_comments_are_free_and_the_schema_agrees(site):
    note = {"_comment_1": "why"}
    site.write({"name": "t", **note}, blocks=note, env_variables=note, **note, **{"$schema": "x"})
    assert "warning" not in site.list().stderr
    assert site.call("check").code == 0
    jsonschema.validate(json.loads(site.file.read_text()), SCHEMA)


def test_the_published_schema_is_current():
    remedy = "python -m proctor.sources.suite_config.schema > docs/suite-config.schema.json"
    assert make_schema() == SCHEMA, remedy
    jsonschema.Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("name", ["rccl", "generic"])
def test_the_schema_accepts_every_key_of_a_preset(site, name):
    site.write(preset=json.loads((PRESETS / f"{name}.json").read_text()))
    jsonschema.validate(json.loads(site.file.read_text()), SCHEMA)
    assert "warning" not in site.list().stderr


@pytest.mark.parametrize("block", [{"timout": 5}, {"num_ranks": 0}, {"tests": [{}]}])
def test_the_schema_refuses_mistakes(site, block):
    site.write(block=block)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(site.file.read_text()), SCHEMA)


def test_too_many_tests_are_refused(site):
    site.write(*map(str, range(1000)), test_suites=[{"config": "c"}] * 201)
    assert "more than 200,000 tests" in site.list().stderr
