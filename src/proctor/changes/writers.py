"""Tells which entries write a test's inputs before it, in a run of all tests at -j1."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cache, cached_property

from proctor.changes.last_runs import Basis, LastRuns, UsedFile
from proctor.model.test import Entry
from proctor.planning.order import serial_ranks


class Writers:
    """One look at the records. Make another when they have changed."""

    def __init__(self, entries: Mapping[str, Entry], records: Mapping[str, LastRuns]) -> None:
        """`entries` are all those of the targets, and `records` has each one's target's record."""
        self._entries = entries
        self._records = records
        self._ranks_of_writers = cache(self._sorted_ranks)
        self.of_inputs = cache(self._of_inputs)

    def are_before(self, writers: Iterable[str], entry: str) -> bool:
        ranks = self._ranks
        return all(self._runs(one) and ranks[one] < ranks.get(entry, 0) for one in writers)

    def _of_inputs(self, entry: str, basis: Basis) -> list[str]:
        """Returns the entries whose writes the entry would find in its inputs, in their order."""
        known = self._records[entry].writers
        found: set[int] = set()
        for file in basis.files if known else ():
            if (key := (file.path, file.aspect)) in known:
                ranks = self._ranks_of_writers(known[key])
                first, own = self._first_rank(file, entry), self._ranks.get(entry, 0)
                found.update(ranks[bisect_left(ranks, first) : bisect_left(ranks, own)])
        return [self._in_order[rank] for rank in sorted(found)]

    def _first_rank(self, file: UsedFile, entry: str) -> int:
        """Returns the rank of the entry that makes the file from nothing. No earlier one counts."""
        if file.writers and self.are_before(file.writers, entry):
            return min(self._ranks[writer] for writer in file.writers)
        return 0

    def _sorted_ranks(self, writers: frozenset[str]) -> list[int]:
        return sorted(self._ranks[writer] for writer in writers if self._runs(writer))

    def _runs(self, entry: str) -> bool:
        return entry in self._entries and not self._entries[entry].is_disabled

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return serial_ranks(self._entries)

    @cached_property
    def _in_order(self) -> list[str]:
        return list(self._ranks)
