"""The journal: a JSON record to a line, written as things happen, so a killed run loses none."""

import fcntl
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from proctor.model.errors import ExitCode, ProctorError
from proctor.model.results import Process, Report, Result, RunInfo, make_report
from proctor.model.test import Command, Status, Test
from proctor.support import messages
from proctor.support.jsontext import encode_json

VERSION = 1
FILE_NAME = "journal.jsonl"
LOCK_PATIENCE = 3.0
NEVER_STARTED = "the run ended before this test had a verdict"


class Planned(Struct, array_like=True, gc=False):
    id: str
    name: str
    suite: str


class Begun(Struct, tag="begun"):
    """The first record, and the first after each resumption."""

    version: int
    run: RunInfo
    fingerprint: dict[str, str]
    tests: list[Planned]


class Amended(Struct, tag="amended"):
    """A fresh listing differed from the one that the run began with."""

    added: list[Planned]
    removed: list[str]


class Judged(Struct, tag="judged", omit_defaults=True):
    results: list[Result] = []
    setbacks: list[Result] = []
    """Failures that are not final yet."""
    doubts: list[Result] = []
    """Cases that did not pass, where it is not known yet whether they failed or skipped."""
    processes: list[Process] = []


class Suspicion(Struct, tag="suspicion"):
    """A case failed after others in its process."""

    id: str
    name: str
    case: str
    earlier: list[str]
    command: Command
    """Without a filter, which goes at `filter_position`."""
    filter_position: int
    limit: float


class Ended(Struct, tag="ended"):
    run: RunInfo


Record = Begun | Amended | Judged | Suspicion | Ended


class _Versioned(Struct):
    version: int


class Journal:
    """Holds the run folder's lock. A disk that fills up costs the journal, not the run."""

    def __init__(self, folder: Path, append: bool) -> None:
        self.folder = folder
        self._path = _existing(folder) if append else folder / FILE_NAME
        self._file: int | None = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        self._unsynced = False
        _lock(self._file, folder)
        self.is_empty = not append or is_empty(folder)
        if not self.is_empty:
            # The last line may be torn.
            self._write(b"\n")
        else:
            os.ftruncate(self._file, 0)

    def add(self, record: Record) -> None:
        self._write(encode_json(record))

    def sync(self) -> None:
        if self._file is not None and self._unsynced:
            self._unsynced = False
            try:
                os.fdatasync(self._file)
            except OSError as error:
                self._give_up(error)

    def _write(self, data: bytes | bytearray) -> None:
        self._unsynced = True
        try:
            while data and self._file is not None:
                data = data[os.write(self._file, data) :]
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self._file = None
        messages.warn(f"cannot write {self._path}: {error.strerror}; the run goes on without it")


@dataclass
class Recorded:
    """What a journal holds."""

    run: RunInfo
    fingerprint: dict[str, str] = field(default_factory=dict)
    planned: dict[str, Planned] = field(default_factory=dict)
    results: dict[str, Result] = field(default_factory=dict)
    setbacks: dict[str, Result] = field(default_factory=dict)
    doubts: dict[str, Result] = field(default_factory=dict)
    processes: list[Process] = field(default_factory=list)
    suspicions: list[Suspicion] = field(default_factory=list)

    def apply(self, record: Record) -> None:
        if isinstance(record, Begun):
            self.run, self.fingerprint = record.run, record.fingerprint
            self.planned = {test.id: test for test in record.tests}
        elif isinstance(record, Amended):
            self.planned.update((test.id, test) for test in record.added)
            for test_id in record.removed:
                self.planned.pop(test_id, None)
                self.results.pop(test_id, None)
        elif isinstance(record, Judged):
            self.setbacks.update((result.id, result) for result in record.setbacks)
            self.doubts.update((result.id, result) for result in record.doubts)
            self.results.update((result.id, result) for result in record.results)
            self.processes += record.processes
            self.run.duration = max([self.run.duration, *(one.end for one in record.processes)])
        elif isinstance(record, Suspicion):
            self.suspicions.append(record)
        else:
            self.run = record.run


def planned(tests: Iterable[Test]) -> list[Planned]:
    return [Planned(test.id, test.name, test.suite) for test in tests]


def never_started(test: Planned | Test) -> Result:
    return Result(test.id, test.name, test.suite, Status.NOT_RUN, 0.0, 0, NEVER_STARTED)


def in_plan_order(tests: Mapping[str, Planned | Test], known: dict[str, Result]) -> list[Result]:
    """Every selected test once, then the failures that are no test's."""
    results = [known[key] if key in known else never_started(test) for key, test in tests.items()]
    return results + [result for key, result in known.items() if key not in tests]


def read(folder: Path) -> Recorded:
    path = _existing(folder)
    decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)
    with open(path, "rb") as lines:
        first = lines.readline()
        try:
            version = msgspec.json.decode(first, type=_Versioned).version
            if version > VERSION:
                raise ProctorError(f"{path} is of version {version}; upgrade proctor to read it")
            begun = msgspec.json.decode(first, type=Begun)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise ProctorError(f"{path} is damaged, or its run ended before any test") from None
        recorded = Recorded(begun.run)
        recorded.apply(begun)
        for line in lines:
            try:
                recorded.apply(decoder.decode(line))
            except (msgspec.DecodeError, UnicodeDecodeError):
                # A torn line only costs its verdicts, which then count as missing.
                continue
    return recorded


def read_report(folder: Path) -> Report:
    recorded = read(folder)
    known = recorded.setbacks | recorded.results
    results = in_plan_order(recorded.planned, known)
    run = recorded.run
    run.folder = str(folder.absolute())
    if recorded.planned.keys() - recorded.results.keys():
        run.exit_code = run.exit_code or ExitCode.TESTS_FAILED
    return make_report(run, results, recorded.processes)


def is_empty(folder: Path) -> bool:
    """Its run ended before it had a plan."""
    path = folder / FILE_NAME
    return path.is_file() and path.stat().st_size == 0


def is_in_use(folder: Path) -> bool:
    try:
        with open(folder / FILE_NAME, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _existing(folder: Path) -> Path:
    if not (folder / FILE_NAME).is_file():
        raise ProctorError(f"{folder} is not a run folder: it has no {FILE_NAME}")
    return folder / FILE_NAME


def _lock(file: int, folder: Path) -> None:
    # A run that was just killed may still be ending its tests.
    deadline = time.monotonic() + LOCK_PATIENCE
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise ProctorError(
                    f"another run is using {folder}; wait for it, or choose another folder with -o"
                ) from None
            time.sleep(0.05)
            continue
        except OSError:
            pass  # Some network file systems have no locks.
        return
