"""Loads a project's tests as its preset says: a CTest folder, or commands and pytest runs."""

import os
import shutil
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from proctor.frameworks.environment import child_environment
from proctor.frameworks.registry import framework
from proctor.model.command import Command, Environment
from proctor.model.errors import ProctorError
from proctor.model.recipe import FrameworkUse, Limit, Recipe
from proctor.model.test import Entry, Ids, Obstacle, Role, Status
from proctor.programs.commands import identify
from proctor.settings import architecture
from proctor.settings.parts import Settings
from proctor.sources.ctest import load as ctest
from proctor.sources.defaults import RocmDefaults
from proctor.sources.rocm import tiers
from proctor.sources.rocm.filled_preset import FilledPreset
from proctor.sources.rocm.presets import Facts, PresetTest, ProjectPreset, load_presets
from proctor.sources.target import Target
from proctor.support.patterns.dialect import compile_pattern

DEFAULT_ROCM_PATH = "/opt/rocm"


def facts(tier: str, settings: Settings) -> Facts:
    """Returns the lookup by which a preset's conditions are decided."""

    @cache
    def fact(subject: str) -> str:
        if subject == "arch":
            return " ".join(architecture.names(settings.origin.arch))
        return tier.lower() if subject == "tier" else os.environ.get(subject, "")

    return fact


def load_payload(
    folder: Path, settings: Settings, ids: Ids, suite: str, defaults: RocmDefaults
) -> Target:
    """Loads the tests that are installed in `folder`, which is PREFIX/share/PROJECT/tests."""
    presets = load_presets(settings.sources.components)
    name, tier = folder.parent.name, tiers.asked_for(settings)
    rocm = Path(os.path.realpath(os.getenv("ROCM_PATH") or DEFAULT_ROCM_PATH))
    rocm_bin = Path(os.path.realpath(os.getenv("ROCM_BIN_DIR") or rocm / "bin"))
    known = {"prefix": folder.parents[2], "rocm": rocm, "rocm_bin": rocm_bin, "tests": folder}
    preset = FilledPreset(
        name, presets.payload(name, facts(tier, settings)), {**known, "tier": tier}
    )
    return load(preset, settings, ids, suite, defaults)


def load(
    preset: FilledPreset, settings: Settings, ids: Ids, suite: str, defaults: RocmDefaults
) -> Target:
    project, folder = preset.project, preset.path("tests")
    if project.names_its_tests:
        target = _load_named_tests(preset, ids, suite, defaults, facts("", settings))
    else:
        target = ctest.load(folder, settings, ids, suite=suite, env=preset.environment())
        target.history_note = None  # Nothing is written into an installation.
        defaults.apply(target)
    preflight = project.preflight and preset.fill(project.preflight)
    target.entries = [_adjusted(test, project, test.name == preflight) for test in target.entries]
    for reason, patterns in project.skip.items():
        _skip(target, matcher(preset, patterns), reason)
    target.serial = project.serial
    runnable = {test.name for test in target.entries if not test.is_disabled}
    if project.requires_preflight and preflight not in runnable:
        raise ProctorError(
            f"{folder} has no enabled test named {preflight}, the set-up check that "
            f"{preset.name} must pass first; install its tests again{project.install_hint}"
        )
    return target


def matcher(preset: FilledPreset, patterns: Sequence[str]) -> Callable[[str], bool]:
    """Returns a function that searches a name with each of the regexes, as CTest's -R does."""
    searches = []
    for pattern in patterns:
        if not pattern or (compiled := compile_pattern(pattern)) is None:
            raise ProctorError(
                f"the preset of {preset.name} has {pattern!r}, which is not a regular expression "
                "that CTest can compile; correct it in the --components file"
            )
        searches.append(compiled.search)
    return lambda name: any(search(name) for search in searches)


def _skip(target: Target, matches: Callable[[str], bool], reason: str) -> None:
    skipped = Obstacle(Status.SKIPPED, reason)
    target.entries = [
        replace(t, obstacle=skipped) if matches(t.name) else t for t in target.entries
    ]


def _adjusted(test: Entry, project: ProjectPreset, is_preflight: bool) -> Entry:
    recipe = test.recipe
    if project.timeout is not None:
        recipe = replace(recipe, limit=replace(recipe.limit, default=project.timeout))
    if is_preflight:
        return replace(test, recipe=recipe, role=Role.PREFLIGHT)
    return replace(test, recipe=recipe, policy=replace(test.policy, retries=project.attempts - 1))


def _load_named_tests(
    preset: FilledPreset, ids: Ids, suite: str, defaults: RocmDefaults, facts: Facts
) -> Target:
    project, env = preset.project, preset.environment()
    target = Target(str(preset.path("tests")), [])
    for name, program in project.tests.items():
        test = _test(ids.make(suite, name), name, suite, _recipe(name, program, preset, env))
        target.entries.append(defaults.adjust(test, program.gpus))
    if project.pytest_categories:
        from proctor.sources.rocm import pytest_categories

        architecture = facts("arch").partition(" ")[0]
        host = pytest_categories.PytestHost(_python(env), preset.fill("{rocm}"), architecture)
        file = pytest_categories.read(preset.fill(project.pytest_categories), host)
        target.mistakes += file.mistakes
        for run in file.runs:
            recipe = _pytest(run.arguments, file.folder, env + file.env, run.timeout)
            test = _test(ids.make(suite, run.name), run.name, suite, recipe)
            target.entries.append(defaults.adjust(replace(test, labels=(run.category,))))
    target.has_bare_program = any(test.is_bare_program for test in target.entries)
    return target


def _test(test_id: str, name: str, suite: str, recipe: Recipe) -> Entry:
    cases = recipe.cases
    is_pytest = cases and cases.framework == "pytest"
    by_case = is_pytest and framework("pytest").may_share(recipe.command)
    return Entry(test_id, name, suite, recipe, role=Role.BARE_PROGRAM if by_case else Role.TEST)


def _recipe(name: str, program: PresetTest, preset: FilledPreset, env: Environment) -> Recipe:
    if (program.command is None) == (program.pytest is None):
        raise ProctorError(
            f"the test {name} in the preset of {preset.name} needs either `command` or `pytest`; "
            "correct it in the --components file"
        )
    cwd, env = preset.fill(program.cwd), env + preset.variables(program.env)
    words = [preset.fill(word) for word in program.command or program.pytest or ()]
    if program.command is None:
        return _pytest(words, cwd, env, None)
    recipe, case = identify(Recipe(Command(tuple(words), cwd, env)))
    return identify(Recipe(Command(tuple(words), cwd, env)), is_whole=True)[0] if case else recipe


def _pytest(arguments: list[str], cwd: str, env: Environment, timeout: float | None) -> Recipe:
    from proctor.frameworks.pytest.framework import command_of

    python = _python(env)
    return Recipe(
        command_of(python, arguments, cwd, env),
        limit=Limit(own=timeout, includes_startup=False),
        cases=FrameworkUse("pytest", python, must_run_cases=True),
    )


def _python(env: Environment) -> str:
    """Returns the job's own Python, which has the tests' requirements, unlike proctor's."""
    if python := shutil.which("python3", path=child_environment(env).get("PATH")):
        return python
    raise ProctorError("python3 is not on PATH; activate the environment that has pytest")
