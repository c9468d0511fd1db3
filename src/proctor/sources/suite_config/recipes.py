"""Turns a config's entry into a test that the engine can run."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from proctor.frameworks.registry import DEFAULT
from proctor.model.command import Command, Environment
from proctor.model.errors import ProctorError
from proctor.model.recipe import Limit, Recipe, Rules
from proctor.model.test import Entry, Obstacle, Status
from proctor.programs.commands import identify
from proctor.sources.steps import Step
from proctor.sources.suite_config.expansion import shell_operator
from proctor.sources.suite_config.flags import join_arguments
from proctor.sources.suite_config.launcher import launch_of, launcher_shortage
from proctor.sources.suite_config.machine import Machine, Size, gpu_shortage, needs_of, size_of
from proctor.sources.suite_config.project import Project
from proctor.sources.suite_config.reading import ConfigEntry
from proctor.sources.suite_config.records import TestEntry, Variables

TIMEOUT_CODE = 124
"""What timeout(1) exits with."""
LIBRARY_PATH = "LD_LIBRARY_PATH"

NO_FILTER = (None, "", "*", "ALL")


class ProgramCall(NamedTuple):
    argv: list[str]
    cwd: Path
    missing: str | None
    """The reason why it cannot start, if it cannot."""


class TestMaker:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.machine = Machine(project)

    def make(
        self, test_id: str, entry: ConfigEntry, junit_report: Path, *, is_built: bool
    ) -> Entry:
        """Returns the test of an entry. It gets an obstacle only once all `is_built`."""
        project, test = self.project, entry.settings
        size = size_of(test, project, self.machine)
        if test.is_pytest:
            program = _pytest_call(entry, project, junit_report)
        else:
            program = _binary_call(entry, project)
        env = self._environment(entry, size, {})
        argv = (*program.argv, *self._arguments(entry, env))
        mpi = (launch_of(entry, size, project, self.machine),) if size.ranks > 1 else ()
        recipe = Recipe(
            Command(argv, str(program.cwd), tuple(env.items()), launchers=mpi),
            needs=needs_of(test, size, project),
            rules=Rules(timeout_code=TIMEOUT_CODE),
            limit=Limit(own=float(test.timeout) if test.timeout else None),
            rerun_env=self._rerun_environment(entry, size),
        )
        recipe, _ = identify(recipe, _declared_framework(test), is_whole=True)
        obstacle = self._obstacle(entry, program, recipe, size) if is_built else None
        return Entry(test_id, test.name, entry.suite_name, recipe, obstacle=obstacle)

    def _arguments(self, entry: ConfigEntry, env: dict[str, str]) -> list[str]:
        expander = self.project.forgiving(self.project.variables | env)
        with self.project.reading(entry.place("args")):
            levels = [[expander.text(str(arg)) for arg in at.args or ()] for at in entry.levels]
        with self.project.reading(entry.place("command_args")):
            return join_arguments(levels) + expander.words(entry.settings.command_args or "")

    def _environment(self, entry: ConfigEntry, size: Size, more: Variables) -> dict[str, str]:
        project, test = self.project, entry.settings
        env = dict(project.exported)
        if test.is_pytest:
            env |= project.preset_values(project.preset.pytest_env)
        if size.ranks > 1 and (preload := os.environ.get("LD_PRELOAD")):
            env["LD_PRELOAD"] = preload
        configured = project.global_variables | (test.env_variables or {}) | more
        env |= project.values(configured, lambda name: entry.place(f"env_variables.{name}"))
        folders = [
            str(project.build_dir),
            *env.get(LIBRARY_PATH, "").split(":"),
            *os.environ.get(LIBRARY_PATH, "").split(":"),
            *(f"{prefix}/lib" for prefix in project.toolchain.values()),
        ]
        return env | {LIBRARY_PATH: ":".join(dict.fromkeys(filter(None, folders)))}

    def _rerun_environment(self, entry: ConfigEntry, size: Size) -> Environment:
        added = entry.settings.rerun_env_variables
        if not added or not self.project.asked.selection.rerun_failed:
            return ()
        env = self._environment(entry, size, added)
        return tuple((name, env[name]) for name in added)

    def _obstacle(
        self, entry: ConfigEntry, program: ProgramCall, recipe: Recipe, size: Size
    ) -> Obstacle | None:
        if operator := shell_operator(entry.settings.command_args or ""):
            return Obstacle(
                Status.NOT_RUN,
                f"{entry.place('command_args')} holds the shell's {operator}, and no shell runs; "
                "put the command in a script and name that as the binary, or quote it as text",
            )
        # The binary comes first, so that --skip-unavailable cannot hide a broken build.
        if program.missing:
            status = Status.SKIPPED if entry.settings.skip_if_missing else Status.NOT_RUN
            return Obstacle(status, program.missing)
        if self.project.tentative:
            return None
        mpi = recipe.command.mpi if size.ranks > 1 else None
        if mpi and not os.access(program.argv[0], os.X_OK):
            return Obstacle(Status.NOT_RUN, f"{program.argv[0]} is not executable; chmod +x it")
        lack = mpi and launcher_shortage(mpi, size, self.project, self.machine)
        lack = lack or gpu_shortage(entry.settings, size, self.project, self.machine)
        return Obstacle(Status.NOT_RUN, lack, machine_lacks=True) if lack else None


def _declared_framework(test: TestEntry) -> str | None:
    if test.is_pytest:
        return "junit"
    return None if test.is_gtest is False else DEFAULT


def _binary_call(entry: ConfigEntry, project: Project) -> ProgramCall:
    test = entry.settings
    binary = _binary(entry, project)
    argv = [str(binary)]
    if test.is_gtest is not False and test.test_filter not in NO_FILTER:
        argv.append(f"--gtest_filter={test.test_filter}")
    folders = [project.build_dir / "test", project.build_dir]
    cwd = next((folder for folder in folders if os.path.isdir(folder)), binary.parent)
    missing = f"there is no binary {binary}; build it, or correct its path"
    return ProgramCall(argv, cwd, None if os.path.isfile(binary) else missing)


def _binary(entry: ConfigEntry, project: Project) -> Path:
    test = entry.settings
    if not (written := test.binary or project.preset.binary):
        raise ProctorError(
            f"{project.file.name}: {entry.place('binary')} is missing; name the program to run"
        )
    name = project.text(written, entry.place("binary"))
    if os.path.isabs(name):
        return Path(name)
    if own := project.text(test.test_binary_dir or "", entry.place("test_binary_dir")):
        return Path(os.path.abspath(own), name)
    if common := project.configured_path("test_binary_dir"):
        return common / name
    places = [project.build_dir / folder / name for folder in project.preset.binary_dirs or ["."]]
    return next((place for place in places if os.path.isfile(place)), places[0])


def _pytest_call(entry: ConfigEntry, project: Project, junit_report: Path) -> ProgramCall:
    test, folder = entry.settings, _test_dir(entry, project)
    python = _python(entry, project)
    argv = [python, "-m", "pytest", "-v", "-p", "no:cacheprovider", f"--junitxml={junit_report}"]
    if test.test_filter and test.test_filter.startswith("-"):
        with project.reading(entry.place("test_filter")):
            argv += project.forgiving(project.variables).words(test.test_filter)
    elif test.test_filter not in NO_FILTER:
        argv += ["-k", str(test.test_filter)]
    missing = None
    if not test.test_dir:
        missing = "it has no test_dir; name the folder of its pytest tests"
    elif not os.path.isdir(folder):
        missing = f"there is no folder {folder}; correct its test_dir"
    elif not shutil.which(python) and (test.python_bin or not test.setup_venv):
        missing = f"there is no {python}; install it, or correct python_bin"
    return ProgramCall(argv, folder, missing)


def junit_name(name: str, test_id: str, is_unique: bool) -> str:
    safe = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:100]
    if safe != name or not is_unique:
        safe += "_" + hashlib.sha256(test_id.encode()).hexdigest()[:8]
    return f"pytest_{safe}.xml"


def venv_steps(entry: ConfigEntry, project: Project) -> list[Step]:
    test = entry.settings
    if not (test.is_pytest and test.setup_venv and test.test_dir) or test.python_bin:
        return []
    folder, venv = _test_dir(entry, project), _venv(entry, project)
    listed = test.requirements or "requirements.txt"
    requirements = project.path(listed, entry.place("requirements"), folder)
    wanted = ["-r", str(requirements)] if test.requirements or requirements.exists() else ["pytest"]
    python = venv / "bin" / "python"
    install = [str(python), "-m", "pip", "install", "--disable-pip-version-check", *wanted]
    steps = [Step(f"Installing the requirements of {folder}", install, folder, {})]
    if not (venv / "bin" / "pip").exists():
        create = ["python3", "-m", "venv", str(venv)]
        steps.insert(0, Step(f"Creating {venv}", create, folder, {}, "install Python 3"))
    return steps


def _test_dir(entry: ConfigEntry, project: Project) -> Path:
    return project.path(entry.settings.test_dir or "", entry.place("test_dir"), project.workdir)


def _venv(entry: ConfigEntry, project: Project) -> Path:
    name = entry.settings.venv_dir or "venv"
    return project.path(name, entry.place("venv_dir"), _test_dir(entry, project))


def _python(entry: ConfigEntry, project: Project) -> str:
    if named := project.text(entry.settings.python_bin or "", entry.place("python_bin")):
        return str(_test_dir(entry, project) / named) if "/" in named else named
    python = _venv(entry, project) / "bin" / "python"
    return str(python) if entry.settings.setup_venv or os.path.exists(python) else "python3"
