"""The launcher's command line."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from proctor.model.test import Mpi

SUPERVISOR = "supervisor.pyz"
LEASE_SECONDS = 120.0
# Other hosts are likelier to have the interpreter itself than a virtual environment's link to it.
PYTHON = (os.path.realpath(sys.executable), "-I", "-S")


def command_line(
    mpi: Mpi,
    argv: Sequence[str],
    env: Mapping[str, str | None],
    folder: Path | None,
    observed: bool,
    wrapped: bool = False,
) -> list[str]:
    """With a folder, each rank starts under the supervisor that a RankSession has put there.

    The program is a GoogleTest binary if `observed`, and may start one if `wrapped`.
    """
    words = [mpi.launcher, "-np", str(mpi.ranks), *mpi.placement, *mpi.options]
    for name, value in env.items():
        if value is not None:
            words += ["-env", name, value] if mpi.mpich else ["-x", f"{name}={value}"]
    if folder is None:
        return [*words, *argv]
    kind = "gtest" if observed else "wrapper" if wrapped else "plain"
    supervisor = [*PYTHON, str(folder.absolute() / SUPERVISOR), kind, f"{LEASE_SECONDS:g}"]
    return [*words, *supervisor, *map(_shielded, argv)]


def _shielded(word: str) -> str:
    """Launchers act on such words as ":" and "--mca" even after the program's name."""
    return f"+{word}" if word[:1] in ("", ":", "-", "+") else word
