"""What each test rested on when it last ran with `--changed`, and how that is stored."""

from collections.abc import Container, Hashable
from itertools import islice
from typing import NamedTuple, TypeVar

from msgspec import Struct

from proctor.builds.files import digest_of_value
from proctor.changes.reasons import Reason
from proctor.observing.states import Aspect, PathState
from proctor.state.history import MOST_ABSENT_TESTS, History

Conditions = tuple[tuple[str, str], ...]
"""A digest of each thing that holds for a whole run, with the words for it."""

Item = TypeVar("Item", bound=Hashable)


class UsedFile(NamedTuple):
    path: bytes
    aspect: Aspect
    state: PathState
    writers: tuple[str, ...] = ()
    """The entries of the process that had made it so, earlier in the same run."""


class Basis:
    """The inputs of a process, which all its tests share."""

    def __init__(self, files: tuple[UsedFile, ...] = ()) -> None:
        self.files = files
        self.writers = {writer for file in files for writer in file.writers}

    def inputs(self) -> set[tuple[bytes, Aspect]]:
        return {(file.path, file.aspect) for file in self.files}


class EarlierWriters(NamedTuple):
    """The entries that were known to write a test's inputs before it."""

    digest: str = ""
    absent: tuple[str, ...] = ()
    """Those that were not in its run."""

    @classmethod
    def of(cls, writers: list[str], in_run: Container[str]) -> "EarlierWriters":
        absent = tuple(writer for writer in writers if writer not in in_run)
        return cls(digest_of_value(writers), absent) if writers else NO_WRITERS


NO_WRITERS = EarlierWriters()


class LastRun(NamedTuple):
    at: int
    definition: str
    conditions: Conditions
    basis: Basis
    objection: Reason | None
    """Why it must run again though nothing changes."""
    writers: EarlierWriters = NO_WRITERS


class LastRuns(Struct):
    """The record of one target."""

    tests: dict[str, LastRun] = {}
    """The latest last."""
    changed_at: dict[str, int] = {}
    """When each entry last ran because it had changed, and not only because another needed it."""
    digests: dict[str, str] = {}
    outputs: dict[bytes, set[str]] = {}
    """The entries that wrote to each path when they last ran."""
    writers: dict[tuple[bytes, Aspect], frozenset[str]] = {}
    """The same for each input of the tests, with the entries of other targets."""

    def inputs(self) -> set[tuple[bytes, Aspect]]:
        bases = {last.basis for last in self.tests.values()}
        return {key for basis in bases for key in basis.inputs()}


class _Stored(Struct):
    """`LastRuns`, with each file, basis and set of conditions only once, and then by its index."""

    files: list[UsedFile]
    bases: list[tuple[int, ...]]
    conditions: list[Conditions]
    tests: dict[str, tuple[int, str, int, int, Reason | None]]
    changed_at: dict[str, int]
    digests: dict[str, str]
    outputs: dict[bytes, set[str]] = {}
    writers: dict[tuple[bytes, Aspect], frozenset[str]] = {}
    earlier_writers: dict[str, EarlierWriters] = {}


def load(history: History, key: str) -> LastRuns:
    stored = history.observations(key, _Stored)
    if stored is None:
        return LastRuns()
    bases = [Basis(tuple(map(stored.files.__getitem__, indices))) for indices in stored.bases]
    tests = {}
    for test_id, (at, definition, run, basis, objection) in stored.tests.items():
        conditions = stored.conditions[run]
        writers = stored.earlier_writers.get(test_id, NO_WRITERS)
        tests[test_id] = LastRun(at, definition, conditions, bases[basis], objection, writers)
    return LastRuns(tests, stored.changed_at, stored.digests, stored.outputs, stored.writers)


def store(history: History, key: str, record: LastRuns, planned: int) -> None:
    """Stores a record, without its oldest tests if it has too many beyond the `planned` ones."""
    files: dict[UsedFile, int] = {}
    bases: dict[tuple[int, ...], int] = {}
    conditions: dict[Conditions, int] = {}
    index_of_basis: dict[Basis, int] = {}
    index_of_run: dict[int, int] = {}
    tests, earlier_writers = {}, {}
    surplus = max(0, len(record.tests) - planned - MOST_ABSENT_TESTS)
    for test_id, last in islice(record.tests.items(), surplus, None):
        if last.basis not in index_of_basis:
            indices = tuple(_index(files, file) for file in last.basis.files)
            index_of_basis[last.basis] = _index(bases, indices)
        if last.at not in index_of_run:
            index_of_run[last.at] = _index(conditions, last.conditions)
        run, basis = index_of_run[last.at], index_of_basis[last.basis]
        tests[test_id] = last.at, last.definition, run, basis, last.objection
        if last.writers.digest:
            earlier_writers[test_id] = last.writers
    # Each file has one current stamp, and the latest come last.
    digests = dict(list(record.digests.items())[-len(files) - 1 :])
    stored = _Stored(
        files=[*files],
        bases=[*bases],
        conditions=[*conditions],
        tests=tests,
        changed_at=record.changed_at,
        digests=digests,
        outputs=record.outputs,
        writers=record.writers,
        earlier_writers=earlier_writers,
    )
    history.store_observations(key, stored)


def _index(table: dict[Item, int], item: Item) -> int:
    return table.setdefault(item, len(table))
