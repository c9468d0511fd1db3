"""The environment check: only for what the build and the selected tests need."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from proctor.model.errors import ProctorError
from proctor.model.test import Obstacle, Status, Test
from proctor.sources.suite_config.build import tests_build
from proctor.sources.suite_config.project import Project, UnsetVariable
from proctor.sources.suite_config.records import TestEntry


def check_workdir(project: Project) -> None:
    if not project.workdir.is_dir():
        raise ProctorError(
            f"{project.file.name}: paths.workdir: there is no folder {project.workdir}; correct it"
        )


def check_environment(project: Project, tests: Sequence[TestEntry]) -> None:
    binaries = [test for test in tests if not test.is_pytest]
    problems = []
    if project.builds or tests_build(project) or any(test.num_gpus != 0 for test in binaries):
        problems += _rocm_problems(project)
    if project.builds:
        check_workdir(project)
        problems += _source_problems(project)
    elif binaries and (project.prebuilt or project.has_build):
        problems += _library_problems(project)
    if problems:
        raise ProctorError(f"{project.file.name}: " + "\n  also: ".join(problems))


def excuse_unbuilt(test: Test, project: Project) -> Test:
    """For `check`: a program that a run would first build or locate is not a mistake."""
    if not test.obstacle or test.obstacle.status is not Status.NOT_RUN:
        return test
    if unset := re.search(r"\$\{(\w+)\}", test.obstacle.message):
        project.warn(f"the variable {unset[1]} is not set, so programs under it are not checked")
    elif _awaits_build(Path(test.recipe.command.argv[0]), project):
        project.warn(f"{project.build_dir} is not built yet, so its programs are not checked")
    else:
        return test
    return replace(test, obstacle=Obstacle(Status.SKIPPED, test.obstacle.message))


def _awaits_build(program: Path, project: Project) -> bool:
    with suppress(UnsetVariable):
        is_product = tests_build(project) or program.is_relative_to(project.workdir / "build")
        has_sources = (project.workdir / "CMakeLists.txt").is_file()
        return (
            bool(project.builds and is_product and has_sources) and not project.build_dir.exists()
        )
    return False


def _rocm_problems(project: Project) -> list[str]:
    if not project.preset.requires_rocm:
        return []
    rocm = project.configured_path("rocm_path")
    if rocm and rocm.is_dir():
        return []
    return [
        f"paths.rocm_path: there is no ROCm in {rocm or 'an empty path'}; install it or correct "
        'the path, or set "preset": "generic" for a project that does not use ROCm'
    ]


def _source_problems(project: Project) -> list[str]:
    if project.uses_install_script or (project.workdir / "CMakeLists.txt").is_file():
        return []
    return [
        f"paths.workdir: there is no CMakeLists.txt to build in {project.workdir}; correct the "
        'path, use --no-build, or set build_configuration\'s "enabled" to false'
    ]


def _library_problems(project: Project) -> list[str]:
    folder = project.build_dir
    if project.prebuilt:
        remedy = f"correct {project.prebuilt[0]}"
        if not folder.is_dir():
            return [f"there is no prebuilt tree {folder}; {remedy}"]
    else:
        remedy = "run without --no-build, or name a prebuilt tree with --build-dir"
    libraries = [folder / name for name in project.preset.libraries]
    return [f"there is no {library}; {remedy}" for library in libraries if not library.exists()]
