"""Chooses the next process to start: wide and long tests first, in as few processes as will do."""

from collections.abc import Hashable, Iterable, Mapping, Set
from heapq import heappop, heappush
from itertools import count, groupby
from math import ceil
from typing import NamedTuple

from msgspec import Struct

from proctor.model.test import ALL_GPUS, Needs, Obstacle, Status, Test
from proctor.planning.order import serial_order
from proctor.scheduling.batches import (
    FIRST_DEAL,
    LONGEST_BATCH,
    UNKNOWN_SECONDS,
    Batch,
    Pool,
    group_of,
    true_seconds,
)
from proctor.scheduling.capacity import Capacity, Grant
from proctor.scheduling.dependencies import Dependencies

GUESSED_SHARE = 0.4
"""While durations are guesses, a batch takes this much of its fair share and leaves the rest."""
USUAL_STARTUP = 0.01
CRUMB = 0.02

Priority = tuple[float, ...]


class Advice(Struct):
    """What is known of the tests before they run. Keys are test ids."""

    alone: set[str] = set()
    """Cases that get a process of their own."""
    durations: Mapping[str, float] = {}
    failed: Set[str] = frozenset()
    startups: Mapping[str, float] = {}
    """By the path of the binary."""
    in_order: bool = False
    run_earlier: Set[str] = frozenset()
    """With `in_order`: cases that the binary would run before the one declared before them."""


class Launch(Struct):
    batch: Batch
    grant: Grant
    expected_end: float
    pool: Pool | None = None


class _Queued(NamedTuple):
    priority: Priority
    number: int
    work: Batch | Pool
    seconds: float


class _Lane:
    """The queue of everything with the same needs, so that one refusal answers for all of it."""

    def __init__(self, needs: Needs, capacity: Capacity) -> None:
        self.needs = needs
        self.width = capacity.width(needs)
        self.queue: list[_Queued] = []
        self.fixed_seconds = 0.0
        self.pools: dict[Pool, Test] = {}
        """Those in the queue, each with one of its tests."""

    @property
    def seconds(self) -> float:
        return self.fixed_seconds + sum(pool.seconds for pool in self.pools)


class Scheduler:
    def __init__(self, tests: list[Test], capacity: Capacity, advice: Advice) -> None:
        self.capacity = capacity
        self._advice = advice
        self.dependencies = Dependencies(tests, lambda test: advice.durations.get(test.id, 1))
        self._lanes: dict[Needs, _Lane] = {}
        self._pools: dict[Hashable, Pool] = {}
        self._obstacles: dict[Needs, Obstacle | None] = {}
        self._running: dict[int, Launch] = {}
        self._blocked: list[tuple[Test, Obstacle]] = []
        self._numbers = count()
        self._places: dict[str, tuple[int, int]] = {}
        if advice.in_order:
            tests = serial_order(tests)
            self._note_places(tests)
        self.add(tests)

    def add(self, tests: list[Test], alone: Iterable[str] = ()) -> None:
        self._advice.alone.update(alone)
        self._enqueue(self.dependencies.admit(tests))

    def requeue(self, batch: Batch) -> None:
        """Run these tests again, in one process."""
        if obstacle := self._obstacle(batch.tests[0].recipe.needs):
            self._blocked += ((test, obstacle) for test in batch.tests)
        else:
            self._push_batch(batch)

    def finish(self, tests: Iterable[Test], failed: Iterable[Test] = ()) -> None:
        """These tests have their verdicts, so those that waited for them may start."""
        for test in failed:
            self.dependencies.fail(test)
        if released := self.dependencies.finish(tests):
            self._enqueue(released)

    def take_blocked(self) -> list[tuple[Test, Obstacle]]:
        """Tests whose turn has come and which cannot start. They too must be `finish`ed."""
        blocked, self._blocked = self._blocked, []
        return blocked

    def next(self, now: float) -> Launch | None:
        reserved: set[str] = set()
        is_full = self.capacity.is_full
        lanes = [lane for lane in self._lanes.values() if not (is_full and lane.needs.slots)]
        if len(lanes) > 1:
            lanes.sort(key=lambda lane: lane.queue[0])
        for lane in lanes:
            if grant := self.capacity.acquire(lane.needs, reserved):
                launch = self._launch(lane, grant, now)
                self._running[id(launch)] = launch
                return launch
            if not self.capacity.is_locked(lane.needs):
                reserved.update(self.capacity.to_reserve(lane.needs))
        return None

    def release(self, launch: Launch, durations: list[float], startup: float) -> None:
        """Its process has ended, after cases that took these times."""
        del self._running[id(launch)]
        self.capacity.release(launch.grant)
        if launch.pool is not None:
            launch.pool.learn(len(durations), sum(map(true_seconds, durations)), startup)

    def reconsider(self) -> None:
        """Call when the capacity has changed."""
        self._obstacles.clear()
        for needs, lane in list(self._lanes.items()):
            lane.width = self.capacity.width(needs)
            if obstacle := self._obstacle(needs):
                del self._lanes[needs]
                for _, _, work, _ in lane.queue:
                    tests = work.tests if isinstance(work, Batch) else work.deal(len(work))
                    self._blocked += ((test, obstacle) for test in tests)

    def seconds_left(self, now: float) -> float | None:
        """None while much of the work is of unknown length."""
        lanes = self._lanes.values()
        if any(lane.queue[0].priority[-1] <= -UNKNOWN_SECONDS for lane in lanes):
            return None
        busy = [max(0.0, launch.expected_end - now) for launch in self._running.values()]
        queued = sum(lane.seconds / lane.width for lane in lanes)
        left = max([queued + sum(busy) / max(1, self.capacity.slots), *busy])
        return left or None

    def _note_places(self, tests: list[Test]) -> None:
        """Only neighbours may share a process, and they get the same stretch."""
        stretch, previous = 0, None
        for place, test in enumerate(tests):
            group = group_of(test) if self._may_share(test) or test.obstacle else None
            waits = self.dependencies.waits(test) and tests[place - 1].entry != test.entry
            if group != previous or waits or test.id in self._advice.run_earlier:
                stretch = place
            previous = group
            self._places[test.id] = place, stretch
            self._places.setdefault(test.entry, (place, stretch))

    def _may_share(self, test: Test) -> bool:
        return test.case is not None and test.id not in self._advice.alone

    def _obstacle(self, needs: Needs) -> Obstacle | None:
        if needs not in self._obstacles:
            self._obstacles[needs] = self.capacity.obstacle(needs)
        return self._obstacles[needs]

    def _enqueue(self, tests: list[Test]) -> None:
        for _, alike in groupby(tests, key=lambda test: (test.recipe, test.links)):
            self._enqueue_alike(list(alike))

    def _enqueue_alike(self, tests: list[Test]) -> None:
        obstacle = self._obstacle(tests[0].recipe.needs)
        if set_up := self.dependencies.failed_set_up(tests[0]):
            obstacle = Obstacle(Status.NOT_RUN, f"its fixture's set-up, {set_up}, did not pass")
        sharing: list[Test] = []
        for test in tests:
            if cause := test.obstacle or obstacle:
                self._blocked.append((test, cause))
            elif self._may_share(test):
                sharing.append(test)
            else:
                self._push_batch(Batch([test]))
        for key, members in groupby(sharing, key=self._pool_key):
            self._add_to_pool(key, list(members))

    def _pool_key(self, test: Test) -> Hashable:
        if self._advice.in_order:
            return group_of(test), self._place(test)[1]
        return group_of(test), test.id in self._advice.failed, test.extras.cost

    def _place(self, test: Test) -> tuple[int, int]:
        return self._places.get(test.id) or self._places[test.entry]

    def _add_to_pool(self, key: Hashable, tests: list[Test]) -> None:
        first = tests[0]
        if key not in self._pools:
            binary = first.recipe.gtest.binary if first.recipe.gtest else ""
            startup = self._advice.startups.get(binary, USUAL_STARTUP)
            self._pools[key] = Pool(self._advice.durations, startup)
        pool, lane = self._pools[key], self._lane(first.recipe.needs)
        pool.add(tests)
        if pool not in lane.pools:
            lane.pools[pool] = first
            self._push_pool(lane, pool)

    def _lane(self, needs: Needs) -> _Lane:
        if needs not in self._lanes:
            self._lanes[needs] = _Lane(needs, self.capacity)
        return self._lanes[needs]

    def _push_pool(self, lane: _Lane, pool: Pool) -> None:
        longest = 0.0 if self._advice.in_order else pool.longest()
        priority = self._priority(lane.pools[pool], longest)
        heappush(lane.queue, _Queued(priority, next(self._numbers), pool, 0.0))

    def _push_batch(self, batch: Batch) -> None:
        first, durations = batch.tests[0], self._advice.durations
        seconds = sum([durations.get(test.id, 0.0) for test in batch.tests])
        priority = self._priority(first, seconds if first.id in durations else UNKNOWN_SECONDS)
        lane = self._lane(first.recipe.needs)
        lane.fixed_seconds += seconds
        heappush(lane.queue, _Queued(priority, next(self._numbers), batch, seconds))

    def _priority(self, test: Test, seconds: float) -> Priority:
        """Lower starts earlier."""
        if self._advice.in_order:
            place, stretch = self._place(test)
            return (stretch if self._may_share(test) else place), 0.0
        needs = test.recipe.needs
        wide = (
            needs.serial or needs.gpus == ALL_GPUS or max(needs.slots, needs.nodes, needs.gpus) > 1
        )
        chain = seconds + self.dependencies.work_after.get(test.entry, 0.0)
        return (
            needs.slots > 0,
            -test.extras.cost,
            test.id not in self._advice.failed,
            not wide,
            -chain,
        )

    def _launch(self, lane: _Lane, grant: Grant, now: float) -> Launch:
        _, _, work, seconds = heappop(lane.queue)
        if isinstance(work, Batch):
            lane.fixed_seconds -= seconds
            launch = Launch(work, grant, now + seconds)
        else:
            before = work.seconds
            batch = Batch(self._cut(lane, work, now))
            launch = Launch(batch, grant, now + work.startup + before - work.seconds, work)
            if work:
                self._push_pool(lane, work)
            else:
                del lane.pools[work]
        if not lane.queue:
            del self._lanes[lane.needs]
        return launch

    def _cut(self, lane: _Lane, pool: Pool, now: float) -> list[Test]:
        if self._advice.in_order:
            return pool.cut_in_order()
        everywhere = lane.width == self.capacity.slots
        busy = [
            max(0.0, launch.expected_end - now - pool.startup)
            for launch in self._running.values()
            if launch.grant.needs.slots and (everywhere or launch.grant.needs == lane.needs)
        ]
        if pool.is_blind:
            unknown = sum(len(other) for other in lane.pools if other.is_blind)
            return pool.deal(min(FIRST_DEAL, ceil(unknown / max(1, lane.width - len(busy)))))
        lanes = self._lanes.values() if everywhere else [lane]
        share = _fair_share(sum(other.seconds for other in lanes), busy, lane.width)
        if pool.is_guessed and lane.width > 1:
            share = max(share * GUESSED_SHARE, min(share, 4 * pool.startup + 0.05))
        if len(busy) + 1 >= lane.width and pool.seconds <= share + pool.startup + CRUMB:
            # What it left over would have to wait for a worker, and then for a start-up.
            share = pool.seconds
        # A process that runs less than a quarter of its start-up is not worth starting.
        return pool.cut(max(min(share, LONGEST_BATCH), pool.startup / 4))


def _fair_share(work: float, busy: list[float], workers: int) -> float:
    """What an idle worker takes, if all are to end together. `busy` is what others have left."""
    sharing = max(1, workers - len(busy))
    for left in sorted(busy):
        if left >= work / sharing:
            break
        work += left
        sharing += 1
    return work / sharing
