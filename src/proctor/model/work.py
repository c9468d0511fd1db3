"""The units of work: each takes one process."""

from collections.abc import Hashable
from enum import Enum, auto

from msgspec import Struct

from proctor.model.test import Test


class Purpose(Enum):
    FIRST_RUN = auto()
    RERUN = auto()
    HALVING = auto()
    RECHECK = auto()
    """A case that failed after others runs again, while no other process of its program runs."""


class Batch(Struct):
    """The tests of one process."""

    tests: list[Test]
    purpose: Purpose = Purpose.FIRST_RUN
    prelude: tuple[str, ...] = ()
    """Cases that run in it too, only for their effect on its one test."""
    limit: float | None = None
    """A time limit for each case, in place of its own."""

    @property
    def first(self) -> Test:
        return self.tests[0]

    @property
    def is_exclusive(self) -> bool:
        return self.purpose is Purpose.RECHECK or bool(self.prelude)


class ListCases(Struct):
    """Listing an entry again. It gets a device, and follows the entry's fixtures."""

    first: Test
    """The entry."""


Work = Batch | ListCases


def group_of(test: Test) -> Hashable:
    """Cases of one group may share a process. A split entry has a budget, so its own group."""
    return test.recipe, test.entry if test.is_split else None
