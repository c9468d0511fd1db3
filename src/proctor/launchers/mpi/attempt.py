"""One attempt at an MPI test, seen through the files that its ranks' supervisors write."""

import ast
import marshal
import os
import re
import signal
import time
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import MAGIC_NUMBER
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec

import proctor
from proctor.evidence.collected import CollectedFiles
from proctor.launchers.base import wrapped
from proctor.launchers.mpi import launch, supervisor
from proctor.model.command import Command, Dialect, Mpi
from proctor.model.evidence import Rank
from proctor.support import processes
from proctor.support.paths import remove_tree

ARCHIVE = "supervisor.pyz"
HEARTBEAT_TIMEOUT = 120.0
HEARTBEAT_INTERVAL = 1.0
STATE_FILE = re.compile(r"rank-(\d+)\.state")


class RankState(msgspec.Struct):
    """What a supervisor writes when it starts, and again whenever that changes."""

    host: str
    keeper: int
    ended: bool = False
    code: int | None = None
    error: str = ""
    leaked: list[str] = []
    seen: dict[str, Any] = {}


class MpiAttempt:
    def __init__(
        self,
        mpi: Mpi,
        folder: Path,
        command: Command,
        variables: dict[str, str],
        program: str,
        is_held: bool = False,
        keywords: tuple[bytes, ...] = (),
    ) -> None:
        """Prepares `folder`, so that each rank will run `command` with `variables` added.

        Both may hold placeholders. With `keywords`, the events of a rank are a copy of what it
        prints: see `Reader.keywords`.
        """
        self.supervisor = [*launch.python_for(mpi), str(folder.absolute() / ARCHIVE)]
        """What the launcher is to start."""
        self._ranks = mpi.ranks
        self._folder = folder
        self._heartbeat = folder / supervisor.HEARTBEAT
        self._last_beat = time.monotonic()
        argv = wrapped(command.launchers, command.argv, tuple(variables.items()))
        orders = {
            "argv": argv,
            "variables": variables,
            "program": program,
            "heartbeat_timeout": HEARTBEAT_TIMEOUT,
            "is_held": is_held,
            "keywords": keywords,
            "rank_variables": launch.syntax_of_launcher(mpi).rank_variables.split(),
            "raises_memory_lock": mpi.dialect is not Dialect.AS_WRITTEN,
        }
        # What an earlier run left in a reused folder is no evidence of this one.
        remove_tree(folder)
        folder.mkdir(parents=True)
        (folder / ARCHIVE).write_bytes(_archive())
        (folder / supervisor.ORDERS).write_bytes(marshal.dumps(orders, 2))
        self._heartbeat.touch()
        if is_held:
            (folder / supervisor.HELD).touch()

    def admit(self, launcher: int) -> None:
        """Lets the held ranks begin their cases."""
        with suppress(OSError):
            (self._folder / supervisor.HELD).unlink()
        # Those on this host need not wait until they look again.
        keepers = {state.keeper for state in self._states().values() if state}
        processes.send(keepers.intersection(processes.with_descendants([launcher])), signal.SIGCHLD)

    def send_heartbeat(self) -> None:
        if time.monotonic() >= self._last_beat + HEARTBEAT_INTERVAL:
            self._last_beat = time.monotonic()
            with suppress(OSError):
                os.utime(self._heartbeat)

    def ask_for_stacks(self) -> None:
        with suppress(OSError):
            os.truncate(self._heartbeat, supervisor.SIZE_THAT_ASKS_FOR_STACKS)

    def stacks(self, ranks: Iterable[int]) -> dict[int, list[tuple[str, bytes]]]:
        """Returns what `debuggers.save_stacks` has saved so far of these ranks."""
        saved = {}
        with suppress(OSError, ValueError, EOFError):
            # NFS would remember that a file was absent, if we tried to open it too early.
            present = set(os.listdir(self._folder))
            for rank in ranks:
                if (name := f"rank-{rank}.stacks") in present:
                    saved[rank] = marshal.loads((self._folder / name).read_bytes())
        return saved

    def running_ranks(self) -> list[int]:
        return sorted(rank for rank, state in self._states().items() if not _has_ended(state))

    def stop(self) -> None:
        """Tells the supervisors to end their ranks."""
        # NFS may cache for a minute that a file is absent, so the signal is a removal.
        with suppress(OSError):
            self._heartbeat.unlink()

    def has_ended(self) -> bool:
        return all(map(_has_ended, self._states().values()))

    def collected(self) -> dict[int, CollectedFiles]:
        """Returns what has been collected so far of each rank that has started."""
        found = {}
        for rank, state in self._states().items():
            if state:
                found[rank] = CollectedFiles()
                vars(found[rank]).update(state.seen)
        return found

    def ranks(self) -> list[Rank]:
        states = self._states()
        numbers = sorted({*range(self._ranks or 1), *states})
        return [_rank_of(number, states.get(number)) for number in numbers]

    def explain_absences(self, ranks: list[Rank], last_output: bytes) -> None:
        """Notes on the absent ranks that our supervisor could not start, if the output says so."""
        said = launch.PYTHON[0], self.supervisor[-1], supervisor.CANNOT_WRITE
        if any(os.fsencode(words) in last_output for words in said):
            for rank in ranks:
                if rank.host is None:
                    rank.trace.broken_by_watching = "its host lacks our Python or the run folder"

    def tidy(self) -> None:
        """Removes all but the ranks' states, events and reports, which explain a failure."""
        with suppress(OSError):
            (self._folder / ARCHIVE).unlink()
        for report in self._folder.glob("rank-*.report.0"):
            with suppress(OSError):
                report.rename(report.with_name(report.name.replace(".report.0", ".json")))
        for pattern in ("rank-*.printed", "*.stacks*"):
            for file in self._folder.glob(pattern):
                with suppress(OSError):
                    file.unlink()
        for scratch in self._folder.glob("*.scratch"):
            remove_tree(scratch)

    def _states(self) -> dict[int, RankState | None]:
        """Returns the state of each rank that has started, or None until it has written one."""
        states: dict[int, RankState | None] = {}
        with suppress(OSError):
            for name in filter(None, map(STATE_FILE.fullmatch, os.listdir(self._folder))):
                states[int(name[1])] = None
                with suppress(OSError, ValueError, SyntaxError):
                    states[int(name[1])] = _parsed((self._folder / name[0]).read_text())
        return states


@lru_cache(maxsize=1024)
def _parsed(text: str) -> RankState:
    return RankState(**ast.literal_eval(text))


def _rank_of(number: int, state: RankState | None) -> Rank:
    if state is None:
        return Rank(number)
    return Rank(
        number,
        state.host,
        ended=_has_ended(state),
        code=state.code,
        error=state.error,
        leaked=state.leaked,
    )


def _has_ended(state: RankState | None) -> bool:
    if state is None:
        return False
    # A local keeper that was killed wrote no end, but the executor ends what it left.
    return state.ended or (
        state.host == os.uname().nodename and not processes.is_running(state.keeper)
    )


@cache
def _archive() -> bytes:
    """Returns the supervisor as a zip file, since other hosts need not have proctor.

    Another version of Python there ignores the bytecode.
    """
    root = Path(proctor.__file__).parent
    shipped = [*sorted(root.glob("evidence/*.py")), root / "support/processes.py"]
    sources = {"proctor/__init__": b"", "proctor/support/__init__": b""}
    for file in shipped:
        sources[f"proctor/{file.parent.name}/{file.stem}"] = file.read_bytes()
    sources["__main__"] = Path(supervisor.__file__).read_bytes()
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, source in sources.items():
            unchecked = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
            archive.writestr(f"{name}.py", source)
            archive.writestr(
                f"{name}.pyc", unchecked + marshal.dumps(compile(source, name, "exec"))
            )
    return packed.getvalue()
