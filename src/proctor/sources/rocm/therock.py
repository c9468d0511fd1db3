"""The job that TheRock's CI describes in variables: component, tier, GPU family and shard."""

import os
import re
import shlex
from pathlib import Path

from proctor.frameworks.environment import child_environment
from proctor.model.errors import ProctorError
from proctor.model.test import Ids, ResourceSpec, Test
from proctor.settings.parts import Settings
from proctor.sources.kinds import CTEST_FILE
from proctor.sources.rocm import projects, tiers
from proctor.sources.rocm.presets import Presets, Project
from proctor.sources.target import Target
from proctor.support import tools

GENERATOR = "generate_resource_spec"
GENERATOR_TIME_LIMIT = 300.0


def load(settings: Settings, ids: Ids, presets: Presets) -> Target:
    name = _required("TEST_COMPONENT", "the job's name, such as rocblas")
    rocm_bin = Path(os.path.realpath(_required("THEROCK_BIN_DIR", "ROCm's bin folder")))
    project = presets.component(name)
    tier = settings.selection.tier or tiers.choose(None, presets.tiers, therock=True)
    places = projects.Places(name, rocm_bin.parent, rocm_bin.parent, rocm_bin)
    folder = Path(places.fill(project.tier_folders.get(tier.lower(), project.folder))).absolute()
    if not (folder / CTEST_FILE).is_file():
        raise ProctorError(
            f"TEST_COMPONENT={name} has no tests: {folder / CTEST_FILE} does not exist; check "
            f"THEROCK_BIN_DIR, install the component's tests{project.install_hint}, or give its "
            "folder in a --components file"
        )
    places = places._replace(tests=folder)
    target = projects.load(project, places, settings, ids, name)
    target.default_jobs = 1
    tier = tiers.choose(tier, presets.tiers, tiers.labels_of([target]))
    tiers.restrict([target], tier, settings, therock=True)
    if (folder / GENERATOR).is_file() and settings.sources.resource_spec_file is None:
        _generate_on_prepare(target, project, places)
    return target


def _required(variable: str, meaning: str) -> str:
    value = os.environ.get(variable)
    if not value:
        raise ProctorError(
            f"{variable} is not set, though TheRock's other variable is; set it to {meaning}, "
            "or name a TARGET"
        )
    return value


def shard() -> tuple[int, int] | None:
    index, total = (os.environ.get(name) or "1" for name in ("SHARD_INDEX", "TOTAL_SHARDS"))
    numbers = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", f"{index.strip()}/{total.strip()}")
    if not numbers or not 1 <= int(index) <= int(total):
        raise ProctorError(
            f"SHARD_INDEX={index} and TOTAL_SHARDS={total} name no shard; "
            "SHARD_INDEX counts from 1 to TOTAL_SHARDS"
        )
    return (int(index), int(total)) if int(total) > 1 else None


def _generate_on_prepare(target: Target, project: Project, places: projects.Places) -> None:
    prepare = target.prepare

    def prepare_and_generate(selected: list[Test], folder: Path) -> list[Test]:
        prepared = prepare(selected, folder)
        target.resources = _generate(project, places, folder)
        return prepared

    target.prepare = prepare_and_generate  # type: ignore[method-assign]


def _generate(project: Project, places: projects.Places, folder: Path) -> ResourceSpec:
    """The spec goes into the run folder: the prefix may be read-only, or shared by shards."""
    from proctor.sources.ctest.resource_spec import read_spec

    spec = folder.absolute() / "resources.json"
    spec.unlink(missing_ok=True)
    env = child_environment(projects.environment(project, places))
    for name, first in (("PATH", places.rocm / "bin"), ("LD_LIBRARY_PATH", places.rocm / "lib")):
        env[name] = ":".join(filter(None, [str(first), env.get(name)]))
    argv = [str(places.tests / GENERATOR), str(spec)]
    finished = tools.run(argv, env=env, timeout=GENERATOR_TIME_LIMIT)
    if finished.code or not spec.exists():
        cause = tools.describe_exit(finished.code) if finished.code else "wrote no file"
        raise ProctorError(
            f"{shlex.join(argv)} {cause}; check the GPUs with `proctor doctor`, or give "
            f"--resource-spec-file\n{tools.excerpt(finished.stdout + finished.stderr)}".rstrip()
        )
    return read_spec(spec)
