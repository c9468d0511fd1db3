"""One attempt at an MPI test, seen through the files that its ranks' supervisors write."""

import ast
import marshal
import os
import re
import shutil
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from proctor.evidence.collected import CollectedFiles
from proctor.launchers.base import wrapped
from proctor.launchers.mpi import launch, shell, shipping, supervisor
from proctor.model.command import Command, Dialect, Mpi
from proctor.model.evidence import Rank
from proctor.support import processes

HEARTBEAT_TIMEOUT = 120.0
HEARTBEAT_INTERVAL = 1.0
SHIPPED_FILES = (shipping.SCRIPT, shipping.MODULES, shell.SCRIPT)
TRANSIENT_SUFFIXES = (".printed", ".signal", ".pinned")
STATE_FILE = re.compile(r"rank-(\d+)\.state")


class RankState(msgspec.Struct):
    """What a supervisor or a shell writes when it starts, and again whenever that changes."""

    host: str
    keeper: int
    is_shell: bool = False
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
        uses_shells: bool = False,
    ) -> None:
        """Prepares `folder`, so that each rank will run `command` with `variables` added.

        Both may hold placeholders. With `keywords`, the events of a rank are a copy of what it
        prints: see `Reader.keywords`. If it `uses_shells`, ranks on this host get no Python.
        """
        folder = folder.absolute()
        self.supervisor = [*launch.python_for(mpi), str(folder / shipping.SCRIPT)]
        """What the launcher is to start."""
        self._uses_shells = uses_shells
        self._shell_ranks: dict[int, shell.ShellRank] = {}
        self._is_stopped = False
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
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        shipping.ship(folder)
        (folder / supervisor.ORDERS).write_bytes(marshal.dumps(orders, 2))
        self._heartbeat.touch()
        if is_held:
            (folder / supervisor.HELD).touch()
        if uses_shells:
            python = [*launch.PYTHON, self.supervisor[-1]]
            self.supervisor = shell.write_script(mpi, folder, argv, python)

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

    def follow_shells(self) -> None:
        """Does for the ranks under shells what the others' keepers do. Call it often."""
        if self._uses_shells:
            for number, state in self._written_states().items():
                if state and state.is_shell and number not in self._shell_ranks:
                    self._shell_ranks[number] = shell.ShellRank(state.keeper)
            for rank in self._shell_ranks.values():
                rank.follow(must_stop=self._is_stopped)

    def ask_for_stacks(self) -> None:
        with suppress(OSError):
            os.truncate(self._heartbeat, supervisor.SIZE_THAT_ASKS_FOR_STACKS)
        python = [*launch.PYTHON, str(self._folder / shipping.SCRIPT)]
        for number, rank in self._shell_ranks.items():
            if pid := rank.program():
                rank.start_helper([*python, str(number), str(pid)])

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
        """Has the ranks ended."""
        self._is_stopped = True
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
            for name in os.listdir(self._folder):
                with suppress(OSError):
                    _tidy(self._folder / name)

    def _states(self) -> dict[int, RankState | None]:
        """Returns the written states, with what we know of the ranks under shells."""
        states = self._written_states()
        for number, rank in self._shell_ranks.items():
            if state := states.get(number):
                states[number] = replace(
                    state,
                    ended=rank.has_ended,
                    code=supervisor.CANNOT_RUN if rank.error else state.code,
                    error=rank.error,
                    leaked=[] if state.code is None else rank.leaked,
                )
        return states

    def _written_states(self) -> dict[int, RankState | None]:
        """Returns the state of each rank that has started, or None until it has written one."""
        states: dict[int, RankState | None] = {}
        with suppress(OSError):
            for name in filter(None, map(STATE_FILE.fullmatch, os.listdir(self._folder))):
                states[int(name[1])] = None
                with suppress(OSError, ValueError, SyntaxError, TypeError):
                    states[int(name[1])] = _parsed((self._folder / name[0]).read_bytes())
        return states


def _tidy(file: Path) -> None:
    name = file.name
    if name.endswith(".report.0"):
        file.rename(file.with_name(name.replace(".report.0", ".json")))
    elif name.endswith(".scratch"):
        shutil.rmtree(file, ignore_errors=True)
    elif name in SHIPPED_FILES or name.endswith(TRANSIENT_SUFFIXES) or ".stacks" in name:
        file.unlink()


@lru_cache(maxsize=1024)
def _parsed(content: bytes) -> RankState:
    """Returns the state on the last whole line of a rank's file."""
    whole_lines = content.rpartition(b"\n")[0]
    return RankState(**ast.literal_eval(whole_lines.rpartition(b"\n")[2].decode()))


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
    if state.is_shell:
        return state.ended
    # A local keeper that was killed wrote no end, but the executor ends what it left.
    return state.ended or (
        state.host == os.uname().nodename and not processes.is_running(state.keeper)
    )
