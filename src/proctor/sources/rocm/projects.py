"""Loading an installed CTest folder as its project's preset says."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from proctor.model.errors import ProctorError
from proctor.model.test import Environment, Ids, Role, Test
from proctor.settings.parts import Settings
from proctor.sources.ctest import load as ctest
from proctor.sources.rocm.presets import Presets, Project
from proctor.sources.target import Target

DEFAULT_ROCM_PATH = "/opt/rocm"


class Places(NamedTuple):
    """The values of a preset's placeholders."""

    name: str
    prefix: Path
    rocm: Path
    rocm_bin: Path
    tests: Path = Path()

    def fill(self, text: str) -> str:
        capitals = re.sub("[^A-Z0-9]", "_", self.name.upper())
        values = {**self._asdict(), "NAME": capitals, "cwd": os.getcwd()}

        def value(placeholder: re.Match[str]) -> str:
            if placeholder[1] not in values:
                raise ProctorError(
                    f"the preset of {self.name} has the unknown placeholder {placeholder[0]} in "
                    f"{text!r}; in the --components file, use one of {', '.join(values)}"
                )
            return str(values[placeholder[1]])

        return re.sub(r"\{(\w+)\}", value, os.fsdecode(text.encode(errors="replace")))


def environment(project: Project, places: Places) -> Environment:
    changes = {
        places.fill(name): None if value is None else places.fill(str(value))
        for name, value in project.env.items()
    }
    for name, folders in project.paths.items():
        inherited = changes.get(name, os.environ.get(name))
        changes[name] = ":".join(filter(None, [*map(places.fill, folders), inherited]))
    for name, value in changes.items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise ProctorError(
                f"the preset of {places.name} cannot set the variable {name!r} to {value!r}; "
                "correct it in the --components file"
            )
    return tuple(changes.items())


def load_payload(
    folder: Path, settings: Settings, ids: Ids, presets: Presets, suite: str
) -> Target:
    """`folder` is PREFIX/share/PROJECT/tests."""
    rocm = Path(os.path.realpath(os.getenv("ROCM_PATH") or DEFAULT_ROCM_PATH))
    rocm_bin = Path(os.path.realpath(os.getenv("ROCM_BIN_DIR") or rocm / "bin"))
    places = Places(folder.parent.name, folder.parents[2], rocm, rocm_bin, folder)
    return load(presets.payload(places.name), places, settings, ids, suite)


def load(project: Project, places: Places, settings: Settings, ids: Ids, suite: str) -> Target:
    target = ctest.load(places.tests, settings, ids, suite=suite, env=environment(project, places))
    preflight = project.preflight and places.fill(project.preflight)
    target.tests = [_adjusted(test, project, test.name == preflight) for test in target.tests]
    target.serial = project.serial
    runnable = {test.name for test in target.tests if not test.is_disabled}
    if project.requires_preflight and preflight not in runnable:
        raise ProctorError(
            f"{places.tests} has no enabled test named {preflight}, the set-up check that "
            f"{places.name} must pass first; install its tests again{project.install_hint}"
        )
    return target


def _adjusted(test: Test, project: Project, is_preflight: bool) -> Test:
    recipe = test.recipe
    if project.timeout is not None:
        recipe = replace(recipe, limit=replace(recipe.limit, default=project.timeout))
    if is_preflight:
        return replace(test, recipe=recipe, role=Role.PREFLIGHT)
    return replace(test, recipe=recipe, policy=replace(test.policy, retries=project.attempts - 1))
