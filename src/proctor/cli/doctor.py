"""`proctor doctor`: what this machine has, what it lacks, and whether a target can run on it."""

import os
import platform
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from proctor import __version__
from proctor.model.errors import ExitCode, ProctorError
from proctor.model.test import FAILURES
from proctor.settings.parts import Settings
from proctor.sources.discovery import is_therock_job, load_targets
from proctor.sources.rocm.projects import DEFAULT_ROCM_PATH
from proctor.sources.target import Target
from proctor.support import gpu_drivers, gpus, messages, tools

VERSION_TIME_LIMIT = 10.0
OBSTACLES_SHOWN = 5
SLURM_CONFIGS = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")


class Check(NamedTuple):
    subject: str
    purpose: str
    look: Callable[[], str]
    """Returns what it found, or raises ProctorError with the cause and the remedy."""


def execute(settings: Settings) -> int:
    messages.say(
        f"proctor {__version__}, Python {platform.python_version()}, {platform.platform()}"
    )
    for check in _checks(settings):
        try:
            _show("found", check.subject, check.look())
        except ProctorError as error:
            _show("missing", check.subject, f"needed for {check.purpose}\n{error}")
    if not (settings.sources.targets or is_therock_job([])):
        return ExitCode.OK
    problems = [problem for target in load_targets(settings) for problem in _examine(target)]
    for problem in problems:
        _show("problem", "target", problem)
    return ExitCode.ERROR if problems else ExitCode.OK


def _show(state: str, subject: str, text: str) -> None:
    start = f"{state:8} {subject:9} "
    messages.say(start + text.replace("\n", "\n" + " " * len(start)))


def _checks(settings: Settings) -> list[Check]:
    return [
        Check("ctest", "CTest trees and payloads", lambda: _tool("cmake", "ctest")),
        Check("cmake", "building a suite config's project", lambda: _tool("cmake", "cmake")),
        Check("GPUs", "--gpus auto", _gpus),
        Check("ROCm", "payloads and RCCL's suite configs", _rocm),
        Check("MPI", "tests with several ranks", lambda: _tool("openmpi-bin", "mpirun")),
        Check("Slurm", "--slurm", _slurm),
        Check("llvm-cov", "--coverage-report with clang", _llvm_cov),
        Check("gcovr", "--coverage-report with GCC", _gcovr),
        Check("gcov", "--coverage-report with GCC", _gcov),
        Check("debugger", "stacks of hung tests", lambda: _tool("elfutils", "eu-stack", "gdb")),
        Check(
            "state",
            "history, --last-failed and --resume",
            lambda: _state(settings.reporting.state_dir),
        ),
    ]


def _tool(package: str, *names: str) -> str:
    """Returns the path and version of the first of these programs that is on PATH."""
    return _with_version(_on_path(package, *names))


def _on_path(package: str, *names: str) -> str:
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        raise ProctorError(f"{' or '.join(names)} is not on PATH; on Debian: apt install {package}")
    return path


def _with_version(path: str) -> str:
    finished = tools.run([path, "--version"], timeout=VERSION_TIME_LIMIT)
    output = finished.stdout + finished.stderr
    if finished.code:
        ending = tools.describe_exit(finished.code)
        raise ProctorError(
            f"{path} --version {ending}; check its set-up\n{tools.excerpt(output)}".rstrip()
        )
    lines = output.decode(errors="replace").splitlines()
    version = next((line for line in lines if any(map(str.isdigit, line))), "")
    return f"{path}: {' '.join(version.split())}"


def _gpus() -> str:
    found = gpus.find("auto")
    lines = [f"{len(found.ids)} from {found.vendor}: {found.describe(found.ids)}"]
    return "\n".join(filter(None, [*lines, gpu_drivers.kfd_problem()]))


def _rocm() -> str:
    folder = os.environ.get("ROCM_PATH") or DEFAULT_ROCM_PATH
    if not os.path.isdir(folder):
        raise ProctorError(f"{folder} is not a folder; install ROCm, or set ROCM_PATH")
    return folder


def _slurm() -> str:
    """Describes Slurm without starting it: with no config, even `--version` asks a name server."""
    srun = _on_path("slurm-client", "srun")
    if job := os.environ.get("SLURM_JOB_ID"):
        return f"{srun}; inside job {job}"
    _on_path("slurm-client", "salloc")
    found = f"{srun}; not inside a job, so --slurm will ask for one"
    given = os.environ.get("SLURM_CONF")
    own = str(Path(srun).resolve().parent.parent / "etc/slurm.conf")
    places = [given] if given else [*SLURM_CONFIGS, own]
    if os.environ.get("SLURM_CONF_SERVER") or any(map(os.path.isfile, places)):
        return found
    return f"{found}\nno config at {places[0]}; set SLURM_CONF, unless the cluster is configless"


def _llvm_cov() -> str:
    from proctor.coverage.llvm.toolchain import find_cov, find_profdata

    find_profdata([])
    return _with_version(find_cov([]))


def _gcovr() -> str:
    from proctor.coverage.gcc.toolchain import find_gcovr

    return _with_version(find_gcovr())


def _gcov() -> str:
    from proctor.coverage.gcc.toolchain import named_gcov

    return _tool("gcc", *(named_gcov()[:1] or ["gcov"]))


def _state(name: str) -> str:
    folder = Path(name).absolute()
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise ProctorError(f"cannot write in {nearest}; choose another place with --state-dir")
    return f"{folder}: {shutil.disk_usage(nearest).free / 2**30:.1f} GiB free"


def _examine(target: Target) -> Iterator[str]:
    """Shows the target, and yields what would keep its tests from running here."""
    from proctor.programs.listing import take_listing

    chosen = target.default_selection
    tests = [test for test in target.entries if chosen is None or test.id in chosen]
    try:
        sizes = [len(take_listing(test.recipe).names) for test in tests if test.is_bare_program]
    except ProctorError as error:
        yield str(error)
        return
    size = f"{max(sizes)} cases" if sizes else f"{len(tests)} entries"
    _show("found", "target", f"{target.location}: {size}")
    if not tests or sizes == [0]:
        yield f"{target.location} has no test to run; check its build, and the tier"
    obstacles = Counter(
        test.obstacle.message
        for test in tests
        if test.obstacle and test.obstacle.status in FAILURES
    )
    for message, count in obstacles.most_common(OBSTACLES_SHOWN):
        yield f"{count} cannot run: {message}"
    launchers = Counter(mpi.launcher for test in tests if (mpi := test.recipe.command.mpi))
    for launcher, count in launchers.items():
        if not shutil.which(launcher):
            yield f"{count} cannot run without {launcher}; install MPI, or use --skip-unavailable"
    if unbuilt := [test.name for test in tests if test.is_unresolved]:
        names = ", ".join(unbuilt[:OBSTACLES_SHOWN])
        _show("missing", "programs", f"of {len(unbuilt)} entries, such as {names}; build them")
    if target.mistakes:
        _show("note", "target", f"{len(target.mistakes)} mistakes; see them with proctor check")
