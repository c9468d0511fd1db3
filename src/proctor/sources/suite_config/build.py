"""The commands that build the library, with CMake or `install.sh`, and then rccl-tests."""

import os
from collections.abc import Sequence
from pathlib import Path

from proctor.sources.steps import Step
from proctor.sources.suite_config.project import Project
from proctor.sources.suite_config.records import TestsBuild, Value

BUILD = "build_configuration"
TESTS_BUILD = "rccl_tests_build_configuration"
COMPILER_FLAGS = {"CMAKE_C_FLAGS": "CFLAGS", "CMAKE_CXX_FLAGS": "CXXFLAGS"}


def build_steps(project: Project) -> list[Step]:
    steps = []
    if project.builds:
        steps += [_install_script(project)] if project.uses_install_script else _cmake(project)
    if tests := tests_build(project):
        steps.append(_tests(project, tests))
    return steps


def tests_build(project: Project) -> TestsBuild | None:
    tests = project.config.rccl_tests_build_configuration
    return None if not tests or tests.enabled is False or project.asked.building.no_build else tests


def _cmake(project: Project) -> list[Step]:
    preset, coverage = project.preset, project.asked.execution.coverage_report
    env = project.preset_values(preset.build_env | (preset.coverage_build_env if coverage else {}))
    env = project.exported | env | _own_env(project)
    options = preset.cmake_options | (preset.coverage_cmake_options if coverage else {})
    definitions = project.preset_values(options) | _own_definitions(project)
    if coverage and preset.coverage_compiler_flags:
        for option, variable in COMPILER_FLAGS.items():
            given = definitions.get(option, env.get(variable, os.environ.get(variable, "")))
            definitions[option] = f"{given} {preset.coverage_compiler_flags}".strip()

    folder = str(project.build_dir)
    configure = ["cmake", "-S", str(project.workdir), "-B", folder, *_defines(definitions)]
    if generator := project.build.generator or preset.generator:
        configure.append(f"-G{generator}")
    jobs = project.build.parallel_jobs or preset.parallel_jobs or len(os.sched_getaffinity(0))
    compile_all = ["cmake", "--build", folder, "--parallel", str(jobs)]
    return [
        Step("Configuring the build", configure, project.workdir, env, "install CMake"),
        Step("Building", compile_all, project.workdir, env),
    ]


def _install_script(project: Project) -> Step:
    argv = [str(project.workdir / "install.sh"), *_install_flags(project)]
    if project.build.parallel_jobs:
        argv += ["-j", str(project.build.parallel_jobs)]
    given = project.build.cmake_options
    options = [project.text(given, f"{BUILD}.cmake_options")] if isinstance(given, str) else []
    if joined := " ".join(options + _defines(_own_definitions(project))).strip():
        argv += ["--cmake-options", joined]
    env = project.exported | project.toolchain | _own_env(project)
    remedy = "to build with CMake instead, remove install_flags and make cmake_options an object"
    return Step("Building", argv, project.workdir, env, remedy)


def _install_flags(project: Project) -> list[str]:
    preset, asked = project.preset, project.asked
    unwanted = preset.mpi_install_flags if asked.building.skip_mpi_check else []
    if not asked.execution.coverage_report:
        unwanted = unwanted + preset.coverage_install_flags
    flags = _expanded(project, project.build.install_flags, f"{BUILD}.install_flags")
    flags = [flag for flag in flags if flag not in unwanted]
    if asked.execution.coverage_report:
        flags += [flag for flag in preset.coverage_install_flags if flag not in flags]
        # The script chooses its folder by this flag, and coverage is read from the debug one.
        if not set(flags) & set(preset.debug_install_flags):
            flags += preset.debug_install_flags[:1]
    return flags


def _own_definitions(project: Project) -> dict[str, str]:
    given = project.build.cmake_options
    definitions = {
        name: project.text(_cmake_value(value), f"{BUILD}.cmake_options.{name}")
        for name, value in (given.items() if isinstance(given, dict) else ())
    }
    if project.asked.building.skip_mpi_check:
        definitions |= project.preset_values(project.preset.no_mpi_cmake_options)
    return definitions


def _cmake_value(value: Value) -> str:
    return ("ON" if value else "OFF") if isinstance(value, bool) else str(value)


def _defines(definitions: dict[str, str]) -> list[str]:
    return [f"-D{name}={value}" for name, value in definitions.items()]


def _own_env(project: Project) -> dict[str, str]:
    return project.values(project.build.env_variables, f"{BUILD}.env_variables.{{}}".format)


def _expanded(project: Project, words: Sequence[str | int] | None, place: str) -> list[str]:
    return [text for word in words or () if (text := project.text(str(word), place))]


def _tests(project: Project, tests: TestsBuild) -> Step:
    folder = project.workdir / "rccl-tests"
    if tests.source_dir:
        folder = project.path(tests.source_dir, f"{TESTS_BUILD}.source_dir")
    home = project.build_dir
    if tests.rccl_home:
        home = project.path(tests.rccl_home, f"{TESTS_BUILD}.rccl_home")
    env = project.exported | project.toolchain | {"NCCL_HOME": str(home), "RCCL_HOME": str(home)}
    if "MPI_PATH" in env:
        env["MPI_HOME"] = env["MPI_PATH"]
    env |= project.values(tests.env_variables, f"{TESTS_BUILD}.env_variables.{{}}".format)

    if isinstance(tests.build_command, str) and tests.build_command:
        argv = ["/bin/sh", "-c", tests.build_command]
    elif not (argv := _expanded(project, tests.build_command, f"{TESTS_BUILD}.build_command")):
        script = tests.install_script or "install.sh"
        argv = [str(project.path(script, f"{TESTS_BUILD}.install_script", folder))]
        argv += _expanded(project, tests.install_flags, f"{TESTS_BUILD}.install_flags")
        given = {word.partition("=")[0] for word in argv}
        homes: dict[str, Path | None] = {"--rccl_home": home}
        homes["--rocm_home"] = project.configured_path("rocm_path")
        if "--mpi" in given and "--mpi_home" not in given:
            homes["--mpi_home"] = project.configured_path("mpi_path")
        for flag, path in homes.items():
            argv += [flag, str(path)] if path and flag not in given else []
    remedy = f'correct {TESTS_BUILD}.source_dir, or set its "enabled" to false'
    return Step("Building rccl-tests", argv, folder, env, remedy)
