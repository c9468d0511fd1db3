"""Runs jobs on the nodes of an allocation, and tells a test's failure from the loss of its node."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from proctor import __version__
from proctor.backends.slurm import allocation, variables
from proctor.backends.slurm.crew import Crew, silence_limit
from proctor.backends.slurm.link import Link
from proctor.backends.slurm.protocol import Admit, Cancel, Ready, Release, Setup
from proctor.backends.slurm.spanning import span
from proctor.execution.jobs import Job
from proctor.model.evidence import Activity, Outcome, Stop, Trace
from proctor.model.test import Environment
from proctor.scheduling.capacity import Claim, Grant
from proctor.settings.parts import Resources
from proctor.support import messages
from proctor.support.gpus import Gpus

SLURM_SIGNALS = (signal.SIGTERM, signal.SIGKILL)
KILLED = {code for number in SLURM_SIGNALS for code in (-number, 128 + number)}
SETTLE_SECONDS = 0.2
ENDING_SECONDS = 2.0
PATIENCE_WHEN_STOPPING = 5.0


@dataclass
class _Flight:
    job: Job
    links: list[Link]
    """The process runs on the first."""
    started: float
    is_lost: bool = False
    outcome: Outcome | None = None
    ended: float = 0.0


class SlurmBackend:
    def __init__(
        self,
        folder: Path,
        places: list[str],
        asked: Resources,
        jobs: int | None,
        note: Callable[[str], None],
    ) -> None:
        self._folder = folder.absolute()
        self._flights: dict[int, _Flight] = {}
        self._unsettled: list[_Flight] = []
        self._set_ups: dict[int, _Flight] = {}
        self._lost: list[str] = []
        silence = silence_limit()
        with ExitStack() as exits:
            self._allocation = allocation.obtain(asked, note, exits)
            self._crew = Crew(self._allocation, silence, exits)
            self._crew.assemble(self._setup(places, asked, jobs), note)
            greetings = [link.greeting for link in self._crew.links.values()]
            ready = [greeting for greeting in greetings if isinstance(greeting, Ready)]
            self.nodes = [one.node for one in ready]
            self._gpus = {
                one.node.name: Gpus(one.node.gpus, one.gpu_vendor) for one in ready if one.node.gpus
            }
            note(self._describe())
            self.close = exits.pop_all().close

    def start(self, job: Job, grant: Grant) -> None:
        links = [self._crew.links[claim.node] for claim in grant.claims]
        if len(links) > 1 and job.recipe.command.mpi:
            devices = {claim.node: self._devices(claim) for claim in grant.claims}
            placed = span(job, devices, self._allocation)
        else:
            placed = replace(job, env=job.env + self._devices(grant.claims[0]))
        flight = self._flights[job.number] = _Flight(job, links, time.monotonic())
        if job.keeps_children:
            self._set_ups[job.number] = flight
        links[0].wire.send(placed)

    def wait(self, timeout: float) -> list[Outcome]:
        self._crew.turn(timeout)
        now = time.monotonic()
        for link in self._crew.links.values():
            while link.outcomes:
                outcome = link.outcomes.pop(0)
                self._land(self._flights[outcome.number], outcome, now)
        for link in self._crew.take_losses(now):
            self._lose(link, now)
        settled = [one for one in self._unsettled if _is_settled(one, now)]
        outcomes = [_final_outcome(self._flights.pop(one.job.number)) for one in settled]
        self._unsettled = [one for one in self._unsettled if one.job.number in self._flights]
        return outcomes

    def admit(self, number: int) -> None:
        if flight := self._flights.get(number):
            flight.started = time.monotonic()
            flight.links[0].wire.send(Admit(number))

    def cancel(self, number: int) -> None:
        self._crew.patience = min(self._crew.patience, PATIENCE_WHEN_STOPPING)
        if flight := self._flights.get(number):
            flight.links[0].wire.send(Cancel(number))

    def release(self, number: int) -> None:
        if flight := self._set_ups.pop(number, None):
            flight.links[0].wire.send(Release(number))

    def activities(self) -> list[Activity]:
        now = time.monotonic()
        return [
            replace(activity, seconds=activity.seconds + now - link.alive_at)
            for link in self._crew.links.values()
            for activity in link.activities
        ]

    def take_lost_nodes(self) -> list[str]:
        lost, self._lost = self._lost, []
        return lost

    def _setup(self, places: list[str], asked: Resources, jobs: int | None) -> Setup:
        devices = variables.DEVICE_VARIABLES
        # Inside a job with GPUs, these are Slurm's, and hold only for the node that we are on.
        chosen = () if self._allocation.gpus else devices
        return Setup(
            __version__,
            str(self._folder),
            os.getcwd(),
            list(filter(os.path.exists, places)),
            variables.of_the_job(self._allocation.env) | {"SLURM_OVERLAP": "1"},
            {name: os.environ[name] for name in chosen if name in os.environ},
            jobs,
            asked.jobs_per_gpu,
            asked.gpus,
        )

    def _describe(self) -> str:
        jobs = sum(node.slots for node in self.nodes)
        gpus = sum(len(node.gpus or ()) for node in self.nodes)
        counts = f"nodes {len(self.nodes)}, job slots {jobs}" + (f", GPUs {gpus}" if gpus else "")
        return f"Slurm job {self._allocation.id}: {counts}"

    def _devices(self, claim: Claim) -> Environment:
        gpus = self._gpus.get(claim.node)
        return gpus.environment(claim.gpus) if gpus else ()

    def _land(self, flight: _Flight, outcome: Outcome, now: float) -> None:
        if flight.outcome is None:
            self._unsettled.append(flight)
        flight.outcome, flight.ended = outcome, now

    def _lose(self, link: Link, now: float) -> None:
        self._lost.append(link.node)
        for number, flight in self._flights.items():
            if link not in flight.links or (flight.outcome and not _is_suspect(flight)):
                continue
            flight.is_lost = True
            if link is flight.links[0]:
                self._stop_ranks(flight)
                self._land(flight, flight.outcome or _last_seen(flight, now), now)
            else:
                flight.links[0].wire.send(Cancel(number))
        for number, flight in self._set_ups.items():
            if link is flight.links[0] and number not in self._flights and self._crew.links:
                messages.warn(
                    f"the set-up {flight.job.label} ran on {link.node}; tests that need what it "
                    "left running there will fail"
                )

    def _stop_ranks(self, flight: _Flight) -> None:
        """Their launcher is gone, and they would hold the other nodes until their lease ran out."""
        if flight.job.recipe.command.mpi:
            from proctor.launchers.mpi.supervisor import LEASE

            with suppress(OSError):
                (self._folder / "ranks" / str(flight.job.number) / LEASE).unlink()


def _is_suspect(flight: _Flight) -> bool:
    """Slurm's signal, or the death of another of its nodes, would explain how it ended."""
    outcome = flight.outcome
    if outcome is None or outcome.stop is Stop.CANCELLED:
        return False
    if len(flight.links) > 1:
        # Open MPI 5 exits with 0 when it loses a daemon.
        cut_short = any(rank.code is None for rank in outcome.ranks)
        return bool(outcome.code or outcome.stop or cut_short)
    return outcome.code in KILLED and not outcome.stop


def _is_settled(flight: _Flight, now: float) -> bool:
    if flight.is_lost:
        # Where the node can be reached, the old process ends before the new one takes its locks.
        first = flight.links[0]
        return not first.is_abandoned or first.is_gone or now >= flight.ended + ENDING_SECONDS
    if _is_suspect(flight):
        return all(link.alive_at >= flight.ended + SETTLE_SECONDS for link in flight.links)
    return True


def _last_seen(flight: _Flight, now: float) -> Outcome:
    """A failure that a heartbeat told of stands: to forget it would be a hidden retry."""
    number = flight.job.number
    seen = (one.unsettled for one in flight.links[0].activities if one.number == number)
    trace = Trace(started=True, cases=next(seen, []))
    return Outcome(number, seconds=now - flight.started, trace=trace)


def _final_outcome(flight: _Flight) -> Outcome:
    assert flight.outcome
    return replace(flight.outcome, stop=Stop.NODE_LOST) if flight.is_lost else flight.outcome
