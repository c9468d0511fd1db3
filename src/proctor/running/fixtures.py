"""When the children of a fixture's set-up are no longer needed."""

from collections import Counter
from collections.abc import Iterable

from proctor.model.test import Test


class Fixtures:
    def __init__(self, tests: Iterable[Test]) -> None:
        self._unfinished: Counter[str] = Counter()
        self._kept: dict[int, tuple[str, ...]] = {}
        self._used: set[str] = set()
        self.add(tests)

    def add(self, tests: Iterable[Test]) -> None:
        for test in tests:
            if test.links.requires or test.links.cleans_up:
                self._unfinished.update(test.links.requires + test.links.cleans_up)

    def start(self, test: Test) -> None:
        if test.links.sets_up or test.links.requires:
            self._used.update(test.links.sets_up + test.links.requires)

    def keep(self, number: int, set_up: Test) -> None:
        self._kept[number] = set_up.links.sets_up

    def is_owed(self, test: Test) -> bool:
        """It cleans up after something that has started."""
        return not self._used.isdisjoint(test.links.cleans_up)

    def finish(self, tests: Iterable[Test]) -> list[int]:
        """Returns the numbers of the jobs whose children may now be ended."""
        if not (self._unfinished or self._kept):
            return []
        for test in tests:
            self._unfinished.subtract(test.links.requires + test.links.cleans_up)
        in_use = self._unfinished.__getitem__
        done = [number for number, names in self._kept.items() if not any(map(in_use, names))]
        for number in done:
            del self._kept[number]
        return done
