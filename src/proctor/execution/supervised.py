"""One started process, from its first byte of output until it is over."""

from __future__ import annotations

import os
import signal
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from proctor.execution import guard
from proctor.execution.jobs import Job
from proctor.execution.loop import Loop
from proctor.execution.orphans import Orphans
from proctor.execution.output import Output
from proctor.execution.spawn import Spawner
from proctor.model.evidence import Activity, Match, Outcome, Stop
from proctor.support import processes
from proctor.time_limits.deadlines import Clock

if TYPE_CHECKING:
    from proctor.execution.rank_stacks import RankStacks
    from proctor.execution.stacks import StackDump
    from proctor.execution.watching import Watcher

READ_SIZE = 1 << 16
READS_TO_EMPTY_A_PIPE = 17
POLL = 0.01
LINGER = 0.1
"""How long a test's children have to exit, before they are reported as left running."""
LINGER_FOR_OUTPUT = 1.0
"""The same while one holds the output: a child such as `tee` may still be passing it on."""
MOST_REPORTED_CHILDREN = 20
FOLLOW_EVERY = 0.025
"""Nothing wakes us when a file of events grows."""


class Phase(Enum):
    HELD = auto()
    RUNNING = auto()
    """Also after its exit, while a child holds output that a regex is to judge."""
    SAVING_STACKS = auto()
    LINGERING = auto()
    """It has exited by itself, and its children get a moment to follow."""
    TERMINATING = auto()
    KILLING = auto()


class Services(NamedTuple):
    loop: Loop
    spawner: Spawner
    orphans: Orphans


class Supervised:
    def __init__(
        self, job: Job, pid: int, pipe: int, output: Output, services: Services, now: float
    ) -> None:
        self.job = job
        self.pid = pid
        self.outcome = Outcome(job.number, watch=job.watch, was_observed=job.is_observed)
        self.watcher: Watcher | None = None
        self._pipe: int | None = pipe
        self._output: Output | None = output
        self._services = services
        self._clock = Clock(job.deadlines, now)
        self._phase = Phase.HELD if job.is_held else Phase.RUNNING
        self._phase_ends = now
        self._exited = False
        self._earlier_stop_requests = len(guard.stop_requests)
        self._steps = 0
        self._stacks: StackDump | RankStacks | None = None
        services.loop.watch(pipe, self._read, can_wait=True)

    def wake_at(self, now: float) -> float:
        if self._phase is Phase.HELD:
            return now + 1
        if self._phase is not Phase.RUNNING:
            return now + POLL
        if self._exited and not self._awaits_output():
            return now
        return (
            min(self._clock.deadline, now + FOLLOW_EVERY) if self.watcher else self._clock.deadline
        )

    def activity(self, now: float) -> Activity:
        activity = Activity(self.job.number, None, now - self._clock.started)
        if self.watcher:
            activity.unsettled = self.watcher.unsettled()
        if self.watcher and self._steps and self.job.deadlines.each_step:
            trace = self.watcher.slowest()
            activity.case, activity.ended = trace.running, len(trace.cases)
            activity.seconds = now - self._clock.last_step
        return activity

    def admit(self, now: float) -> None:
        """Lets a held job begin. One that has ended meanwhile is reported now, in its turn."""
        if self._phase is Phase.HELD and self.watcher:
            self._clock, self._phase = Clock(self.job.deadlines, now), Phase.RUNNING
            self.watcher.admit(self.pid)
            if self._exited:
                self.exited(self.outcome.code, now)

    def excuse(self, since: float, now: float) -> None:
        self._clock.postpone(now - max(since, self._clock.last_step))

    def exited(self, code: int, now: float) -> None:
        self._exited = True
        self.outcome.code = code
        if len(guard.stop_requests) > self._earlier_stop_requests:
            # Ctrl-C reaches a test on the terminal too, so its exit code says nothing about it.
            self.stop(Stop.CANCELLED, now)
        elif self._phase is Phase.RUNNING:
            self._drain()

    def stop(self, why: Stop, now: float) -> None:
        if self._stacks:
            self._stacks.abandon()
        elif self._phase in (Phase.HELD, Phase.RUNNING):
            self._decide_to_stop(why, now)
            self._terminate(now)

    def advance(self, now: float) -> bool:
        """Returns whether the job has ended."""
        if self._phase is Phase.RUNNING:
            if not self._exited or self._awaits_output():
                self._check_limits(now)
                return False
            self._follow_events(now)
            self._stop_clock(now)
            self._enter(Phase.LINGERING, now + LINGER)
            return self._has_lingered(now)
        if self.watcher and self._phase is Phase.HELD:
            self.watcher.keep_alive()
            return False
        if self.watcher:
            self.watcher.follow()
        if self._stacks:
            if self._stacks.advance(now):
                self._record_stacks(self._stacks)
                self._terminate(now)
            return False
        if self._phase is Phase.LINGERING:
            return self._has_lingered(now)
        members = self._members()
        if not members and self._ranks_have_gone():
            return True
        return now >= self._phase_ends and self._kill(members, now)

    def finish(self) -> Outcome:
        outcome = self.outcome
        self._drain()
        if output := self._output:
            if self.watcher:
                self.watcher.finish(outcome, output.last)
            for trace in filter(None, (outcome.trace, *(rank.trace for rank in outcome.ranks))):
                kept, trace.output = trace.output, ""
                if kept:
                    output.feed(kept.encode(errors="replace"))
            output.close()
            outcome.matched, outcome.log = output.matched, output.log
            outcome.sanitizer, outcome.out_of_memory = output.sanitizer, output.out_of_memory
        self._output = self.watcher = None
        # The pipe stays open, and is read, for as long as a child that was left running holds it.
        return outcome

    def _awaits_output(self) -> bool:
        """Returns whether more output may come, and could change the verdict."""
        rules = self.job.recipe.rules
        has_regex = rules.pass_patterns or rules.fail_patterns or rules.skip_patterns
        return self._pipe is not None and bool(has_regex)

    def _has_lingered(self, now: float) -> bool:
        """Returns whether the wait for the children is over, and notes those that are left."""
        left = processes.with_descendants(self._services.orphans.of(self.job.number))
        ranks_have_gone = self._ranks_have_gone()
        if not left and ranks_have_gone:
            return True
        longer = LINGER_FOR_OUTPUT - LINGER if self._pipe is not None else 0.0
        if now < self._phase_ends + longer:
            return False
        running = [processes.command_line(pid) for pid in left if processes.is_running(pid)]
        self.outcome.leaked = running[:MOST_REPORTED_CHILDREN]
        if not ranks_have_gone:
            self._terminate(now)
        return ranks_have_gone

    def _check_limits(self, now: float) -> None:
        self._follow_events(now)
        restarts = self.job.deadlines.declared.after_match_patterns
        if restarts and self._output and Match.RESTARTS_CLOCK in self._output.matched:
            self._clock.restart(now)
        if now >= self._clock.deadline:
            from proctor.execution.stacks import StackDump

            why, self.outcome.limit = self._clock.reason()
            self._decide_to_stop(why, now)
            _, spawner, orphans = self._services
            of_ranks = self.watcher and self.watcher.ask_for_stacks(now)
            self._stacks = of_ranks or StackDump(self._members(), spawner, orphans.exempt, now)
            self._enter(Phase.SAVING_STACKS, now)

    def _follow_events(self, now: float) -> None:
        if self.watcher:
            self.watcher.follow()
            if (steps := self.watcher.steps) != self._steps:
                self._steps = steps
                trace = self.watcher.slowest()
                self._clock.step(now, trace.running, trace.open_suite)

    def _decide_to_stop(self, why: Stop, now: float) -> None:
        self.outcome.stop = why
        self._stop_clock(now)
        if self.watcher:
            self.watcher.freeze()

    def _stop_clock(self, now: float) -> None:
        self.outcome.seconds = now - self._clock.started
        self.outcome.startup = 0.0 if self.job.is_held else self._clock.startup
        self.outcome.last_step_seconds = now - self._clock.last_step

    def _record_stacks(self, stacks: StackDump | RankStacks) -> None:
        self._stacks = None
        self._drain()
        if self._output:
            self._output.note(stacks.text())

    def _terminate(self, now: float) -> None:
        limit = self.job.deadlines.declared
        if self.watcher:
            self.watcher.stop()
        if limit.signal and not self._exited and self.outcome.stop is not Stop.CANCELLED:
            processes.send([self.pid], limit.signal)
        else:
            processes.send(self._members(), signal.SIGTERM)
        self._enter(
            Phase.TERMINATING, now + max(limit.grace, self.watcher.grace if self.watcher else 0)
        )

    def _kill(self, members: list[int], now: float) -> bool:
        """Sends SIGKILL, and returns whether to give up on the processes."""
        processes.send(members, signal.SIGKILL)
        if self._phase is Phase.TERMINATING:
            self._enter(Phase.KILLING, now)
        # A process stuck in a driver cannot be killed, and must not hold up the run.
        return now >= self._phase_ends + processes.UNKILLABLE_AFTER

    def _members(self) -> list[int]:
        roots = self._services.orphans.to_end_with(self.job.number)
        return processes.with_descendants(roots if self._exited else [self.pid, *roots])

    def _ranks_have_gone(self) -> bool:
        if self.watcher and self._phase is Phase.LINGERING:
            self.watcher.stop()
        return self.watcher is None or self.watcher.has_ended()

    def _enter(self, phase: Phase, until: float) -> None:
        self._phase, self._phase_ends = phase, until

    def _drain(self) -> None:
        # Bounded, since a surviving child may write for ever.
        for _ in range(READS_TO_EMPTY_A_PIPE):
            if not self._read():
                return

    def _read(self) -> int:
        if self._pipe is None:
            return 0
        try:
            data = os.read(self._pipe, READ_SIZE)
        except BlockingIOError:
            return 0
        if not data:
            self._close_pipe()
        elif self._output:
            self._output.feed(data)
            if self.watcher:
                self.watcher.printed(data)
        return len(data)

    def _close_pipe(self) -> None:
        if self._pipe is not None:
            self._services.loop.forget(self._pipe)
            os.close(self._pipe)
            self._pipe = None
