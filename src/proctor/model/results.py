"""The records of a run. Result files and journals store them, so fields are only ever added."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field

from proctor.model.test import FAILURES, Status

SCHEMA = 1


class Details(Struct, omit_defaults=True):
    """What only some results have."""

    repeat: str | None = None
    """A shell command that runs the test again, with the tests that it depends on."""
    attachments: list[str] = []
    """Paths within the run folder."""
    measurements: dict[str, str] = {}
    leaked: list[str] = []
    """Command lines of the children that it left behind."""
    passes_alone: bool = False
    """It failed after other cases and passed in a process of its own."""
    failed_in: int | None = None
    """The process in which it failed after other cases."""
    known: bool | None = None
    """For a failure: whether it also failed when it last ran. None without history."""
    synthetic: bool = False
    """Not a selected test, but a failure of a whole binary or of a post-test command."""


class Result(Struct, omit_defaults=True, gc=False):
    id: str
    name: str
    suite: str
    status: Status
    duration: float
    attempts: int
    message: str
    log: str | None = None
    """Path within the run folder. Passed cases share their process's log; None if it was silent."""
    process: int | None = None
    """`Process.number` of the process that gave the verdict."""
    node: str | None = None
    labels: tuple[str, ...] = ()
    provisional: bool = False
    """A pass or skip whose process did not exit cleanly. Only a red run reports one."""
    details: Details | None = None


class Process(Struct, omit_defaults=True):
    """One process that ran tests. Times are seconds since the start of the run."""

    number: int
    label: str
    worker: int
    start: float
    end: float
    tests: int
    startup: float = 0.0
    """Time before the first case, where that is known."""
    node: str | None = None
    gpus: tuple[str, ...] = ()
    leaked: tuple[str, ...] = ()
    """Command lines of the children that it left behind."""


class Shard(Struct):
    """What one shard was to run, so that a merge can tell when anything is missing."""

    index: int
    count: int
    total: int
    """Distinct tests in all shards together."""
    planned: list[str]
    copies: list[str] = []
    """Those of `planned` that other shards may run too: fixtures and preflight tests."""


class RunInfo(Struct, kw_only=True):
    complete: bool
    exit_code: int
    plan: str
    started: float = 0.0
    """Seconds since the epoch."""
    duration: float = 0.0
    targets: list[str] = []
    command: list[str] = []
    cwd: str = ""
    host: str = ""
    jobs: int = 1
    folder: str = ""
    version: str = ""
    pinned: list[str] = []
    """Flags for what the run chose by itself, such as a seed."""
    shard: Shard | None = None
    errors: list[str] = []
    """Why the run is red or incomplete, where no test says so."""
    isolated: list[str] = []
    """Ids of the cases that got a process of their own because they once failed after others."""


class Report(Struct, kw_only=True):
    schema: int
    run: RunInfo
    tests: list[Result]
    summary: dict[str, int]
    processes: list[Process] = field(default_factory=list)


def details_for(result: Result) -> Details:
    """Its details, to be added to."""
    if result.details is None:
        result.details = Details()
    return result.details


def summarise(results: Iterable[Result]) -> dict[str, int]:
    counts = Counter(result.status for result in results)
    return {status.value: counts[status] for status in Status}


def red_statuses(fail_on_flaky: bool) -> frozenset[Status]:
    return FAILURES | {Status.FLAKY} if fail_on_flaky else FAILURES


def is_red(results: Iterable[Result], fail_on_flaky: bool = False) -> bool:
    red = red_statuses(fail_on_flaky)
    return any(result.status in red or result.provisional for result in results)


def make_report(run: RunInfo, tests: list[Result], processes: list[Process]) -> Report:
    summary = summarise(tests)
    return Report(schema=SCHEMA, run=run, tests=tests, summary=summary, processes=processes)
