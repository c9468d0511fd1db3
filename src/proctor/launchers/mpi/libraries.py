"""Noticing a rank whose launcher cannot join it to the others. It would pass as a world of one."""

import time

from proctor.support import processes

PMI_PREFIXES = ("PMI_", "PALS_", "I_MPI_PMI_LIBRARY")
OPEN_MPI_5 = b"/libopen-pal.so.8"
POLL_SECONDS = 0.25
QUICK_POLL_SECONDS = 0.002
LONGEST_LOADING = 10.0


class LibraryCheck:
    """Looks at what a young rank has loaded, until its MPI library shows."""

    def __init__(self, pid: int, env: dict[str, str]) -> None:
        self._pid, self._env = pid, env
        self._started = self._due = time.monotonic()
        self._is_suspect = _is_task_without_pmi(env)

    def interval(self) -> float:
        """Returns the most seconds between two looks. A world of one may be over very soon."""
        return QUICK_POLL_SECONDS if self._is_suspect and self._is_young() else POLL_SECONDS

    def look(self) -> None:
        """Raises OSError if the library does not suit the launcher."""
        now = time.monotonic()
        if self._due <= now < self._started + LONGEST_LOADING:
            self._due = now + (QUICK_POLL_SECONDS if self._is_young() else POLL_SECONDS)
            if _check_library(self._pid, self._env):
                self._due, self._is_suspect = float("inf"), False

    def _is_young(self) -> bool:
        return time.monotonic() < self._started + POLL_SECONDS


def _is_task(env: dict[str, str]) -> bool:
    """Returns whether this is one of several tasks that `srun` has started."""
    return env.get("SLURM_STEP_NUM_TASKS", "1") != "1"


def _is_task_without_pmi(env: dict[str, str]) -> bool:
    """Returns whether this is such a task, and has PMIx at most."""
    return _is_task(env) and not any(name.startswith(PMI_PREFIXES) for name in env)


def _check_library(pid: int, env: dict[str, str]) -> bool:
    """Returns whether the rank has loaded an MPI library, and raises if that is the wrong one."""
    mapped = processes.read(pid, "maps")
    if b"/ld.so.cache" in mapped or not (b"/libc.so" in mapped or b"/libc-" in mapped):
        return False  # The loader has not finished.
    open_mpi = b"/libopen-pal" in mapped
    mpich = not open_mpi and (b"/libmpich" in mapped or b"/libmpi.so.12" in mapped)
    has_pmix = "PMIX_RANK" in env
    if mpich and "OMPI_COMM_WORLD_RANK" in env and b"/libpmix" not in mapped:
        raise OSError("the program uses MPICH, but mpirun is Open MPI's; set mpi_path and --mpich")
    if open_mpi and "MPI_LOCALRANKID" in env and not has_pmix:
        raise OSError("the program uses Open MPI, but mpirun is MPICH's; check mpi_path")
    if _is_task(env) and OPEN_MPI_5 in mapped and not has_pmix:
        raise OSError("under this srun each rank of Open MPI 5 is alone; give srun --mpi=pmix")
    # Slurm's own libpmi needs no variable.
    is_joined = b"/libpmi.so" in mapped or (has_pmix and b"/libpmix" in mapped)
    if mpich and _is_task_without_pmi(env) and not is_joined:
        raise OSError("under this srun each rank of MPICH is alone; give srun --mpi=pmi2")
    return open_mpi or mpich
