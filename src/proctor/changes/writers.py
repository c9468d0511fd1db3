"""Tells which entries write a test's inputs before it, in a run of all tests at -j1."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cache, cached_property

from proctor.changes.last_runs import Basis, LastRuns, UsedFile
from proctor.model.test import Entry
from proctor.observing.states import Aspect
from proctor.planning.order import serial_ranks


class Writers:
    """One look at the records. Make another when they have changed."""

    def __init__(self, entries: Mapping[str, Entry], records: Mapping[str, LastRuns]) -> None:
        """`entries` are all those of the targets, and `records` has each one's target's record."""
        self._entries = entries
        self._records = records
        self._ranks_of_writers = cache(self._sorted_ranks)
        self._inputs = cache(Basis.inputs)
        self.of_inputs = cache(self._of_inputs)

    def are_before(self, writers: tuple[str, ...], entry: str) -> bool:
        ranks = self._ranks_of_writers(writers)
        return len(ranks) == len(writers) and ranks[-1] < self._ranks.get(entry, 0)

    def _of_inputs(self, entry: str, basis: Basis) -> list[str]:
        """Returns the entries whose writes the entry would find in its inputs, in their order.

        A writer that has the file as an input stands for those before it, since it is tied to them.
        """
        known = self._records[entry].writers
        found: set[int] = set()
        for file in basis.files if known else ():
            if (key := (file.path, file.aspect)) in known:
                ranks = self._ranks_of_writers(known[key])
                first, own = self._first_rank(file, entry), self._ranks.get(entry, 0)
                for at in reversed(range(bisect_left(ranks, first), bisect_left(ranks, own))):
                    found.add(ranks[at])
                    if self._has_input(self._in_order[ranks[at]], key):
                        break
        return [self._in_order[rank] for rank in sorted(found)]

    def _has_input(self, entry: str, key: tuple[bytes, Aspect]) -> bool:
        last = self._records[entry].tests.get(entry)
        return last is not None and key in self._inputs(last.basis)

    def _first_rank(self, file: UsedFile, entry: str) -> int:
        """Returns the lowest rank that counts: that of the file's maker, or 0 if it has none."""
        if file.writers and self.are_before(file.writers, entry):
            return self._ranks_of_writers(file.writers)[0]
        return 0

    def _sorted_ranks(self, writers: Iterable[str]) -> list[int]:
        """Returns the ranks of those of the entries that still exist, and are not disabled."""
        return sorted(self._ranks[writer] for writer in writers if self._runs(writer))

    def _runs(self, entry: str) -> bool:
        return entry in self._entries and not self._entries[entry].is_disabled

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return serial_ranks(self._entries)

    @cached_property
    def _in_order(self) -> list[str]:
        return list(self._ranks)
