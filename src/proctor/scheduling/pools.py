"""The pools of cases from which batches are cut."""

from collections import deque
from collections.abc import Mapping
from itertools import islice
from math import inf
from operator import attrgetter

from proctor.model.recipe import Needs
from proctor.model.test import Test
from proctor.support import globs

FIRST_DEAL = 32
"""The cases for a process that starts quickly, while nothing is known of their durations."""
UNKNOWN_SECONDS = 1e6
"""A test that has never run may be the longest, so it starts first."""
HEAVY_SHARE = 1 / 8
FEWEST_TO_ROUND = 1000
MISFITS_TO_SKIP = 50

_ID = attrgetter("id")


def true_seconds(reported: float) -> float:
    """Returns a case's likely duration, given one that is rounded down to milliseconds."""
    return reported + 0.0005 if reported else 0.00003


class Pool:
    """Ready cases that may share processes."""

    first: Test
    """The case that it was last filled from empty with. It stands for all in recipe and links."""

    def __init__(
        self, durations: Mapping[str, float], startup: float, longest_batch: float = inf
    ) -> None:
        self.startup = startup
        self.longest_batch = longest_batch
        self._durations = durations
        self._reported: dict[str, float | None] = {}
        """The duration of each case, or None if it has none. It leaves out the `_usual` ones."""
        self._usual = 0.0 if durations else None
        """Most cases took under a millisecond, or in a first run have no duration."""
        self._waiting: dict[str, Test] = {}
        self._by_name: deque[Test] = deque()
        self._by_weight: list[Test] = []
        self._arranged = True
        self._known_seconds = 0.0
        self._unknown = 0
        self._sample_seconds = 0.0
        self.sample_size = 0

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def needs(self) -> Needs:
        return self.first.recipe.needs

    @property
    def program(self) -> str:
        return self.first.recipe.program

    @property
    def is_blind(self) -> bool:
        """Whether too few cases have run to guess what the others take."""
        return self._unknown > 0 and self.sample_size < min(FIRST_DEAL // 4, self._unknown)

    @property
    def is_guessed(self) -> bool:
        return self._unknown * 2 > len(self._waiting)

    @property
    def seconds(self) -> float:
        return self._known_seconds + self._unknown * self._mean

    @property
    def _mean(self) -> float:
        return self._sample_seconds / self.sample_size if self.sample_size else 0.0

    def add(self, tests: list[Test]) -> None:
        if not self._waiting:
            self.first = tests[0]
        self._arranged = False
        self._waiting.update(zip(map(_ID, tests), tests, strict=True))
        if self._durations:
            ids = list(map(_ID, tests))
            reported = zip(ids, map(self._durations.get, ids), strict=True)
            self._reported.update(pair for pair in reported if pair[1] != self._usual)
        known, seconds = self._known(tests)
        self._unknown += len(tests) - known
        self._known_seconds += seconds
        self._sample_seconds += seconds
        self.sample_size += known

    def learn(self, cases: int, seconds: float, startup: float) -> None:
        self.sample_size += cases
        self._sample_seconds += seconds
        self.startup = startup or self.startup

    def longest(self) -> float:
        """Returns the time of its longest case in a process of its own."""
        if self.is_blind:
            # Rounded, so that noise in quick start-ups leaves the declared order alone.
            return UNKNOWN_SECONDS + round(self.startup)
        self._arrange()
        while self._by_weight and self._by_weight[-1].id not in self._waiting:
            self._by_weight.pop()
        heaviest = self._weight(self._by_weight[-1]) if self._by_weight else 0
        return self.startup + max(heaviest, self._mean)

    def deal(self, count: int) -> list[Test]:
        """Takes cases from all over the pool, which make a fair sample."""
        waiting = list(self._waiting.values())
        size = len(waiting)
        return self._take(
            waiting if count >= size else [waiting[at * size // count] for at in range(count)]
        )

    def cut_in_order(self, most: int, room: float) -> list[Test]:
        chosen: list[Test] = []
        for test in self._waiting.values():
            room -= self._weight(test)
            if chosen and (room < 0 or len(chosen) == most):
                break
            chosen.append(test)
        return self._take(chosen)

    def neighbours(self, count: int) -> list[Test]:
        self._arrange()
        queue, waiting = self._by_name, self._waiting
        if count > FEWEST_TO_ROUND and (latest := count * 9 // 8) < len(queue):
            # A program tries each glob of its selection on every case that it has.
            names = [test.case or "" for test in islice(queue, latest + 1)]
            count = globs.widest_gap(names, count * 7 // 8, latest)
        chosen: list[Test] = []
        while queue and len(chosen) < count:
            if (test := queue.popleft()).id in waiting:
                chosen.append(test)
        return self._take(chosen)

    def cut(self, seconds: float, most: int) -> list[Test]:
        """Takes cases for about this many seconds: the longest, then neighbours by name.

        Neighbours share their set-up and a short filter.
        """
        self._arrange()
        if self.seconds <= seconds * 1.02:
            return (
                self.neighbours(most) if len(self) > most else self._take([*self._waiting.values()])
            )
        if self._unknown == len(self):
            return self.neighbours(min(most, round(seconds / self._mean) or 1))
        chosen: dict[str, Test] = {}
        room = self._add_longest(chosen, seconds)
        misfits: list[Test] = []
        while self._by_name and room > 0 and len(misfits) < MISFITS_TO_SKIP and len(chosen) < most:
            test = self._by_name.popleft()
            if test.id in self._waiting and test.id not in chosen:
                weight = self._weight(test)
                if (weight <= 2 * room and weight - room <= seconds / 100) or not chosen:
                    chosen[test.id] = test
                    room -= weight
                else:
                    misfits.append(test)
        self._by_name.extendleft(reversed(misfits))
        return self._take(list(chosen.values()))

    def _add_longest(self, chosen: dict[str, Test], seconds: float) -> float:
        room = seconds
        while self._by_weight:
            test = self._by_weight[-1]
            if test.id in self._waiting:
                weight = self._weight(test)
                if weight < seconds * HEAVY_SHARE or (chosen and weight > room):
                    break
                chosen[test.id] = test
                room -= weight
            self._by_weight.pop()
        return room

    def _weight(self, test: Test) -> float:
        reported = self._reported.get(test.id, self._usual)
        return self._mean if reported is None else true_seconds(reported)

    def _known(self, tests: list[Test]) -> tuple[int, float]:
        """Returns how many of the cases have a duration, and their likely seconds together."""
        if not self._durations:
            return 0, 0.0
        reported = self._reported
        unusual = [reported[test.id] for test in tests if test.id in reported]
        timed = [seconds for seconds in unusual if seconds is not None]
        quick = len(tests) - len(unusual)
        return quick + len(timed), quick * true_seconds(0.0) + sum(map(true_seconds, timed))

    def _take(self, tests: list[Test]) -> list[Test]:
        waiting = self._waiting
        known, seconds = self._known(tests)
        for test in tests:
            del waiting[test.id]
        if not waiting:
            waiting.clear()  # Only this gives its table back.
        self._unknown -= len(tests) - known
        self._known_seconds -= seconds
        return tests

    def _arrange(self) -> None:
        if not self._arranged:
            self._arranged = True
            waiting = self._waiting
            self._by_name = deque(sorted(waiting.values(), key=attrgetter("case")))
            timed = [waiting[key] for key in filter(self._reported.get, waiting)]
            self._by_weight = sorted(timed, key=self._weight)
