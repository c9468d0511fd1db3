"""One attempt at an MPI test, seen through the files that its ranks' supervisors write."""

import os
import re
import socket
import zipfile
from contextlib import suppress
from pathlib import Path

import msgspec

from proctor.launchers.mpi import launch, supervisor
from proctor.launchers.mpi.evidence import read_cases
from proctor.launchers.mpi.records import RankRecord
from proctor.model.errors import ProctorError
from proctor.model.test import Mpi
from proctor.support import processes

RANK_FILE = re.compile(r"rank-(\d+)\.(?:(\d+)\.events|state)")


class State(msgspec.Struct):
    """What a supervisor writes when it starts, and again when the rank has ended."""

    host: str
    keeper: int
    ended: bool = False
    code: int | None = None
    error: str = ""
    leaked: list[str] = []


class RankSession:
    """Make it before the launcher starts: it provides the supervisor that the command names."""

    def __init__(self, mpi: Mpi, folder: Path) -> None:
        self._ranks = mpi.ranks
        self._folder = folder
        self._lease = folder / supervisor.LEASE
        try:
            # What an earlier run left in a reused folder is no evidence of this one.
            for stale in folder.glob("rank-*"):
                stale.unlink()
            _pack_supervisor(folder / launch.SUPERVISOR)
            self._lease.touch()
        except OSError as error:
            raise ProctorError(
                f"cannot prepare {folder} for the ranks: {error.strerror}. "
                "Check its permissions and free space, or choose another run folder with -o."
            ) from None

    def tick(self) -> None:
        with suppress(OSError):
            os.utime(self._lease)

    def stop(self) -> None:
        # NFS may cache for a minute that a file is absent, so the signal is a removal.
        with suppress(OSError):
            self._lease.unlink()

    def finished(self) -> bool:
        return all(_has_ended(self._state(rank)) for rank in self._started())

    def collect(self) -> list[RankRecord]:
        started = self._started()
        numbers = sorted({*range(self._ranks), *started})
        with suppress(OSError):
            (self._folder / launch.SUPERVISOR).unlink()
        return [self._record(rank, started.get(rank, [])) for rank in numbers]

    def _started(self) -> dict[int, list[int]]:
        """The numbers of each rank's event streams."""
        streams: dict[int, list[int]] = {}
        with suppress(OSError):
            for match in filter(None, map(RANK_FILE.fullmatch, os.listdir(self._folder))):
                streams.setdefault(int(match[1]), []).extend([int(match[2])] if match[2] else [])
        return streams

    def _state(self, rank: int) -> State | None:
        try:
            written = (self._folder / f"rank-{rank}.state").read_bytes()
            return msgspec.json.decode(written, type=State)
        except (OSError, msgspec.DecodeError):
            return None

    def _record(self, rank: int, streams: list[int]) -> RankRecord:
        state = self._state(rank)
        if state is None:
            return RankRecord(rank)
        stem = self._folder / f"rank-{rank}"
        record = RankRecord(rank, state.host, _has_ended(state), state.code, state.error)
        record.leaked = state.leaked
        try:
            record.cases = read_cases(stem, [Path(f"{stem}.{n}.events") for n in sorted(streams)])
        except OSError as error:
            record.error = f"cannot read its results: {error}"
        return record


def _has_ended(state: State | None) -> bool:
    if state is None:
        return False
    # A local keeper that was killed wrote no end, but the executor ends what it left.
    return state.ended or (
        state.host == socket.gethostname() and not processes.is_running(state.keeper)
    )


def _pack_supervisor(path: Path) -> None:
    """Other hosts need not have proctor installed."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__main__.py", Path(supervisor.__file__).read_bytes())
        archive.writestr("proctor/__init__.py", "")
        archive.writestr("proctor/support/__init__.py", "")
        archive.writestr("proctor/support/processes.py", Path(processes.__file__).read_bytes())
