"""Where the time of a run went."""

from typing import NamedTuple

from proctor.model.results import Process, Report


class Spending(NamedTuple):
    """Seconds of all workers together, which add up to the run's length times their number."""

    cases: float
    startup: float
    repeats: float
    """Processes that ran tests again: retries, rechecks and halving."""
    idle: float


def slots_of(process: Process) -> int:
    if not process.elsewhere:
        return process.slots
    return process.slots + sum(place.slots for place in process.elsewhere)


def seconds_of(process: Process) -> float:
    return max(0.0, process.end - process.start)


def startup_of(process: Process) -> float:
    return min(process.startup, seconds_of(process))


def length_of(report: Report) -> float:
    return max([report.run.duration, *(process.end for process in report.processes)])


def workers_of(report: Report) -> int:
    """A run that was killed has not recorded their number."""
    if report.run.nodes:
        return report.run.jobs
    return max(report.run.jobs, len({(one.node, one.worker) for one in report.processes}))


def spending(report: Report) -> Spending:
    cases = startup = repeats = 0.0
    for process in report.processes:
        slots = slots_of(process)
        if process.purpose:
            repeats += slots * seconds_of(process)
        else:
            startup += slots * startup_of(process)
            cases += slots * (seconds_of(process) - startup_of(process))
    idle = length_of(report) * workers_of(report) - cases - startup - repeats
    return Spending(cases, startup, repeats, max(0.0, idle))
