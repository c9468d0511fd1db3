"""What a process is known to have done. It can be sent from another node."""

from enum import Enum, IntEnum

from msgspec import Struct, field

from proctor.model.recipe import Watch
from proctor.model.test import MessageKind

MAX_MESSAGE = 4000
UNNAMED = "\0"
"""The name of a case that a summary counts, and does not name."""


class Ending(IntEnum):
    PASSED = 0
    SKIPPED = 1
    FAILED = 2
    UNCLEAR = 3
    """The process died before it said whether the case had failed, skipped, or was allowed to."""


class CaseRun(Struct, array_like=True, gc=False):
    name: str
    ending: Ending
    seconds: float
    message: str = ""
    properties: tuple[tuple[str, str], ...] = ()
    failed_as_expected: bool = False
    """The case has passed with failed checks, which its program allows."""


class SuiteRun(Struct, array_like=True, gc=False):
    name: str
    first_case: int
    """Index into `Trace.cases`."""
    fault: str | None = None
    """Why its own set-up or tear-down failed."""


class Trace(Struct):
    """What one process did with its cases."""

    started: bool = False
    cases: list[CaseRun] = []
    suites: list[SuiteRun] = []
    running: str | None = None
    """The case that started and never ended."""
    running_message: str = ""
    """The failures that no ended case accounts for."""
    running_has_failed: bool = False
    open_suite: str | None = None
    setup_message: str | None = None
    """What the global set-up reported, be it a skip or a failure."""
    teardown_message: str | None = None
    passed: bool | None = None
    """The framework's own verdict. None if it never got that far."""
    incomplete_because: str | None = None
    """Why cases may have run that this does not show."""
    needs_events: bool = False
    """What the process printed does not tell whether it ran its cases, or had any to run."""
    broken_by_watching: str | None = None
    """How our watching itself made the process fail."""
    output: str = ""
    """What the framework kept from the process's output because we watched."""

    @property
    def left_early(self) -> bool:
        return self.started and self.passed is None


class Rank(Struct, omit_defaults=True):
    number: int
    host: str | None = None
    """None if the rank never started."""
    ended: bool = False
    """Its supervisor confirmed that none of its processes is left."""
    code: int | None = None
    """Its exit code, or minus a signal. None if it did not end by itself."""
    error: str = ""
    """Why the program could not run as a rank."""
    leaked: list[str] = []
    """Command lines of the children that it left behind."""
    trace: Trace = field(default_factory=Trace)
    waits: str = ""
    """Where it was at the time limit, if its stack shows that. It completes "it waits ..."."""


class Stop(Enum):
    TIME_LIMIT = "time limit"
    BUDGET = "budget"
    CANCELLED = "cancelled"
    NODE_LOST = "node lost"


INTERRUPTIONS = (Stop.CANCELLED, Stop.NODE_LOST)
"""The stops that say nothing of the tests that were running."""


class Match(str, Enum):
    """The groups of patterns that a process's output is matched against."""

    PASSES = "pass"
    FAILS = "fail"
    SKIPS = "skip"
    SKIP_TAG = "skip tag"
    """A skip regex that only looks for the tag of a skipped case."""
    RESTARTS_CLOCK = "restart"


class Outcome(Struct, omit_defaults=True):
    number: int
    code: int = 0
    """The exit code, or minus the signal."""
    seconds: float = 0.0
    refusal: str | None = None
    """Why the process could not be started."""
    refusal_kind: MessageKind = MessageKind.CAUSE
    fault: str | None = None
    """What went wrong in our own set-up, which is no verdict on the test."""
    stop: Stop | None = None
    """Why we ended the process."""
    limit: float = 0.0
    """The time limit that it reached."""
    matched: dict[str, str] = {}
    """For each `Match`, the pattern that its output matched."""
    trace: Trace | None = None
    """None if its cases were not watched, or its ranks are yet to be combined."""
    ranks: list[Rank] = []
    startup: float = 0.0
    last_step_seconds: float = 0.0
    """How long it ran after its last event."""
    leaked: list[str] = []
    log: str | None = None
    sanitizer: str | None = None
    """The first line of a sanitizer's report in its output."""
    watch: Watch = Watch.EXIT_CODE
    was_observed: bool = False
    node: str | None = None
    case_logs: dict[str, str] = {}
    """For cases that did not pass, their own parts of a shared log."""
    case_sanitizers: dict[str, str] = {}
    gpus: tuple[str, ...] = ()
    """Its devices on `node`."""
    shared_gpu: bool = False
    """Another process had its device at some time while it ran."""
    out_of_memory: str | None = None
    """The first line of its output that says so. It is sought only where a GPU may be shared."""
    cases_out_of_memory: dict[str, str] = {}
    unusable: str | None = None
    """What is wrong with a file that the run needs from this test."""

    @property
    def cases_run(self) -> list[CaseRun]:
        return self.trace.cases if self.trace else []


class Activity(Struct):
    """What a running job is doing now."""

    number: int
    case: str | None
    seconds: float
    ended: int = 0
    unsettled: list[CaseRun] = []
    """Cases that did not pass, and are not known to have skipped."""


class FailedStep(Struct, frozen=True):
    """A command of a target that is no test, and has failed after the last one."""

    suite: str
    name: str
    message: str
    seconds: float
    log: str | None
