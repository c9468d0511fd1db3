"""Chooses the next process to start: wide and long tests first, in as few processes as will do."""

from collections.abc import Hashable, Iterable, Mapping, Set
from heapq import heappop, heappush
from itertools import count, groupby
from math import ceil
from typing import NamedTuple

from msgspec import Struct

from proctor.model.test import ALL_GPUS, Needs, Obstacle, Role, Status, Test
from proctor.model.work import Batch, ListCases, Work, group_of
from proctor.planning.order import serial_order
from proctor.scheduling.capacity import Capacity, Grant
from proctor.scheduling.dependencies import Dependencies
from proctor.scheduling.pools import FIRST_DEAL, LONGEST_BATCH, UNKNOWN_SECONDS, Pool, true_seconds
from proctor.scheduling.turns import Turns

GUESSED_SHARE = 0.4
"""While durations are guesses, a batch takes this much of its fair share and leaves the rest."""
USUAL_STARTUP = 0.01
TAIL_SLACK_SECONDS = 0.02

Priority = tuple[float, ...]


class Advice(Struct, frozen=True):
    """What history knows of the tests. Keys are test ids."""

    durations: Mapping[str, float] = {}
    failed: Set[str] = frozenset()
    startups: Mapping[str, float] = {}
    """By the path of the program."""


class Launch(Struct):
    work: Work
    grant: Grant
    expected_end: float
    pool: Pool | None = None


class _Queued(NamedTuple):
    priority: Priority
    number: int
    work: Work | Pool
    seconds: float
    first: Test


class _Lane:
    """The queue of everything with the same needs, so that one refusal answers for all of it."""

    def __init__(self, needs: Needs, capacity: Capacity) -> None:
        self.needs = needs
        self.width = capacity.width(needs)
        self.queue: list[_Queued] = []
        self.fixed_seconds = 0.0
        self.pools: set[Pool] = set()

    @property
    def seconds(self) -> float:
        return self.fixed_seconds + sum(pool.seconds for pool in self.pools)


class Scheduler:
    def __init__(
        self,
        tests: list[Test],
        capacity: Capacity,
        advice: Advice,
        *,
        breaks: Set[str] | None = None,
        hurries_rechecks: bool = False,
    ) -> None:
        """A test whose role is that of a program stands for listing its cases.

        With `breaks`, tests start in declared order, and each of these begins a new process.
        """
        self.capacity = capacity
        self.dependencies = Dependencies(tests, lambda test: advice.durations.get(test.id, 1))
        self._advice = advice
        self._in_order = breaks is not None
        self._lanes: dict[Needs, _Lane] = {}
        self._pools: dict[Hashable, Pool] = {}
        self._obstacles: dict[Needs, Obstacle | None] = {}
        self._running: dict[int, Launch] = {}
        self._blocked: list[tuple[Test, Obstacle]] = []
        self._turns = Turns(hurries_rechecks or capacity.slots == 1)
        self._parked: dict[str, list[_Queued]] = {}
        self._numbers = count()
        self._places: dict[str, tuple[int, int]] = {}
        if breaks is not None:
            tests = serial_order(tests)
            self._note_places(tests, breaks)
        self.add(tests)

    def add(self, tests: list[Test]) -> None:
        self._enqueue(self.dependencies.admit(tests))

    def requeue(self, work: Work) -> None:
        """Run this again, in one process."""
        if obstacle := self._obstacle(work.first.recipe.needs):
            self._blocked += ((test, obstacle) for test in _tests_of(work))
        elif isinstance(work, Batch) and work.is_exclusive:
            self._turns.wait(work)
        else:
            self._push_work(work)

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
        if self._turns or self._parked:
            self._take_turns()
        reserved: set[str] = set()
        is_full = self.capacity.is_full
        lanes = [lane for lane in self._lanes.values() if not (is_full and lane.needs.slots)]
        if len(lanes) > 1:
            lanes.sort(key=lambda lane: lane.queue[0])
        for lane in lanes:
            if grant := self.capacity.acquire(lane.needs, reserved):
                launch = self._launch(lane, grant, now)
                self._running[id(launch)] = launch
                self._turns.running[launch.work.first.recipe.program] += 1
                return launch
            if not self.capacity.is_locked(lane.needs):
                reserved.update(self.capacity.to_reserve(lane.needs))
        return None

    def release(self, launch: Launch, durations: list[float], startup: float) -> None:
        """Its process has ended, after cases that took these times."""
        del self._running[id(launch)]
        self.capacity.release(launch.grant)
        self._turns.running[launch.work.first.recipe.program] -= 1
        self._end_turn(launch.work)
        if launch.pool is not None:
            launch.pool.learn(len(durations), sum(map(true_seconds, durations)), startup)

    def reconsider(self) -> None:
        """Call when the capacity has changed."""
        self._obstacles.clear()
        for needs, lane in list(self._lanes.items()):
            lane.width = self.capacity.width(needs)
            if obstacle := self._obstacle(needs):
                while lane.queue:
                    work = self._pop(lane).work
                    self._end_turn(work)
                    self._blocked += ((test, obstacle) for test in _tests_of(work))

    def seconds_left(self, now: float) -> float | None:
        """None while much of the work is of unknown length."""
        lanes = self._lanes.values()
        if any(lane.queue[0].priority[-1] <= -UNKNOWN_SECONDS for lane in lanes):
            return None
        busy = [max(0.0, launch.expected_end - now) for launch in self._running.values()]
        queued = sum(lane.seconds / lane.width for lane in lanes)
        left = max([queued + sum(busy) / max(1, self.capacity.slots), *busy])
        return left or None

    def _take_turns(self) -> None:
        turns = self._turns
        for program in [program for program in self._parked if not turns.is_closed(program)]:
            for queued in self._parked.pop(program):
                self._unpark(queued)
        for batch in turns.due():
            if obstacle := self._obstacle(batch.first.recipe.needs):
                self._end_turn(batch)
                self._blocked.append((batch.first, obstacle))
            else:
                self._push_work(batch)
        for lane in list(self._lanes.values()):
            while lane.queue and not _is_exclusive(lane.queue[0].work):
                if not turns.is_closed(program := lane.queue[0].first.recipe.program):
                    break
                self._parked.setdefault(program, []).append(self._pop(lane))

    def _unpark(self, queued: _Queued) -> None:
        if obstacle := self._obstacle(queued.first.recipe.needs):
            self._blocked += ((test, obstacle) for test in _tests_of(queued.work))
        elif isinstance(queued.work, Pool):
            self._push_pool(queued.work, queued.first)
        else:
            self._push(queued)

    def _end_turn(self, work: Work | Pool) -> None:
        if isinstance(work, Batch) and work.is_exclusive:
            self._turns.end(work.first.recipe.program)

    def _note_places(self, tests: list[Test], breaks: Set[str]) -> None:
        """Only neighbours may share a process, and they get the same stretch."""
        stretch, previous = 0, None
        for place, test in enumerate(tests):
            group = group_of(test) if _may_share(test) or test.obstacle else None
            waits = self.dependencies.waits(test) and tests[place - 1].entry != test.entry
            if group != previous or waits or test.id in breaks:
                stretch = place
            previous = group
            self._places[test.id] = place, stretch
            self._places.setdefault(test.entry, (place, stretch))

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
            elif _may_share(test):
                sharing.append(test)
            elif test.role is Role.PROGRAM:
                self._push_work(ListCases(test))
            else:
                self.requeue(Batch([test], prelude=test.policy.after))
        for key, members in groupby(sharing, key=self._pool_key):
            self._add_to_pool(key, list(members))

    def _pool_key(self, test: Test) -> Hashable:
        if self._in_order:
            return group_of(test), self._place(test)[1]
        return group_of(test), test.id in self._advice.failed, test.policy.cost

    def _place(self, test: Test) -> tuple[int, int]:
        return self._places.get(test.id) or self._places[test.entry]

    def _add_to_pool(self, key: Hashable, tests: list[Test]) -> None:
        first = tests[0]
        if key not in self._pools:
            startup = self._advice.startups.get(first.recipe.program, USUAL_STARTUP)
            self._pools[key] = Pool(self._advice.durations, startup)
        self._pools[key].add(tests)
        self._push_pool(self._pools[key], first)

    def _push_pool(self, pool: Pool, first: Test) -> None:
        lane = self._lanes.get(first.recipe.needs)
        if pool and not (lane and pool in lane.pools):
            priority = self._priority(first, 0.0 if self._in_order else pool.longest())
            self._push(_Queued(priority, next(self._numbers), pool, 0.0, first))

    def _push_work(self, work: Work) -> None:
        first, durations = work.first, self._advice.durations
        seconds = sum([durations.get(test.id, 0.0) for test in _tests_of(work)])
        priority = self._priority(first, seconds if first.id in durations else UNKNOWN_SECONDS)
        self._push(_Queued(priority, next(self._numbers), work, seconds, first))

    def _push(self, queued: _Queued) -> None:
        recipe = queued.first.recipe
        if (lane := self._lanes.get(recipe.needs)) is None:
            lane = self._lanes[recipe.needs] = _Lane(recipe.needs, self.capacity)
        heappush(lane.queue, queued)
        lane.fixed_seconds += queued.seconds
        if isinstance(queued.work, Pool):
            lane.pools.add(queued.work)
        self._turns.queued[recipe.program] += 1

    def _pop(self, lane: _Lane) -> _Queued:
        queued = heappop(lane.queue)
        lane.fixed_seconds -= queued.seconds
        if isinstance(queued.work, Pool):
            lane.pools.remove(queued.work)
        self._turns.queued[queued.first.recipe.program] -= 1
        if not lane.queue:
            del self._lanes[lane.needs]
        return queued

    def _priority(self, test: Test, seconds: float) -> Priority:
        """Lower starts earlier."""
        if self._in_order:
            place, stretch = self._place(test)
            return (stretch if _may_share(test) else place), 0.0
        needs = test.recipe.needs
        wide = (
            needs.serial or needs.gpus == ALL_GPUS or max(needs.slots, needs.nodes, needs.gpus) > 1
        )
        chain = seconds + self.dependencies.work_after.get(test.entry, 0.0)
        return (
            needs.slots > 0,
            -test.policy.cost,
            test.id not in self._advice.failed,
            not wide,
            -chain,
        )

    def _launch(self, lane: _Lane, grant: Grant, now: float) -> Launch:
        work = lane.queue[0].work
        if not isinstance(work, Pool):
            return Launch(work, grant, now + self._pop(lane).seconds)
        before = work.seconds
        batch = Batch(self._cut(lane, work, now))
        self._push_pool(work, self._pop(lane).first)
        return Launch(batch, grant, now + work.startup + before - work.seconds, work)

    def _cut(self, lane: _Lane, pool: Pool, now: float) -> list[Test]:
        if self._in_order:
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
        if (
            len(busy) + 1 >= lane.width
            and pool.seconds <= share + pool.startup + TAIL_SLACK_SECONDS
        ):
            # What it left over would have to wait for a worker, and then for a start-up.
            share = pool.seconds
        # A process that runs less than a quarter of its start-up is not worth starting.
        return pool.cut(max(min(share, LONGEST_BATCH), pool.startup / 4))


def _may_share(test: Test) -> bool:
    return test.case is not None and not (test.policy.isolate or test.policy.after)


def _is_exclusive(work: Work | Pool) -> bool:
    return isinstance(work, Batch) and work.is_exclusive


def _tests_of(work: Work | Pool) -> list[Test]:
    """A pool gives its tests up."""
    if isinstance(work, Pool):
        return work.deal(len(work)) if work else []
    return work.tests if isinstance(work, Batch) else [work.first]


def _fair_share(work: float, busy: list[float], workers: int) -> float:
    """What an idle worker takes, if all are to end together. `busy` is what others have left."""
    sharing = max(1, workers - len(busy))
    for left in sorted(busy):
        if left >= work / sharing:
            break
        work += left
        sharing += 1
    return work / sharing
