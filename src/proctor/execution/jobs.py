"""What an executor is asked to run, and what it tells of it. Both can be sent to another node."""

from enum import Enum
from typing import NamedTuple

from msgspec import Struct

from proctor.frameworks.gtest.trace import CaseRun, Trace
from proctor.launchers.mpi.records import RankRecord
from proctor.model.test import Environment, Limit, Recipe


class Watch(Enum):
    """How to learn what GoogleTest does in a process."""

    NOTHING = "nothing"
    EXIT = "exit"
    """Only whether it left in mid-run. The command line stays as it is."""
    REPORTS = "reports"
    """That, and its reports. This works behind a launcher or a wrapper."""
    EVENTS = "events"
    """Each event as it happens, and the report."""


class Job(Struct, omit_defaults=True):
    number: int
    label: str
    recipe: Recipe
    limit: Limit
    """`own` is the limit in force."""
    filter: str | None = None
    watch: Watch = Watch.NOTHING
    wants_report: bool = True
    limit_each_case: bool = False
    env: Environment = ()
    cpus: tuple[int, ...] = ()
    keeps_children: bool = False
    """Its children live on until `release`."""


class Stop(Enum):
    TIME_LIMIT = "time limit"
    BUDGET = "budget"
    CANCELLED = "cancelled"
    NODE_LOST = "node lost"


class Outcome(Struct, omit_defaults=True):
    number: int
    code: int = 0
    """The exit code, or minus the signal."""
    seconds: float = 0.0
    refusal: str | None = None
    """Why it could not be started."""
    stop: Stop | None = None
    """Why we ended it."""
    limit: float = 0.0
    """The time limit that it reached."""
    matched: dict[str, str] = {}
    """For each group of `MATCH_GROUPS`, the pattern that its output matched."""
    trace: Trace | None = None
    left_early: bool = False
    """GoogleTest started in it and never finished."""
    startup: float = 0.0
    last_step_seconds: float = 0.0
    """How long it ran after its last event."""
    ranks: list[RankRecord] = []
    junit: tuple[int, int] | None = None
    """How many cases its JUnit report holds, and how many of those skipped."""
    leaked: list[str] = []
    log: str | None = None


class Activity(Struct):
    """What a running job is doing now."""

    number: int
    case: str | None
    seconds: float
    ended: int = 0
    unsettled: list[CaseRun] = []
    """Cases that did not pass, and are not known to have skipped."""


class MatchGroups(NamedTuple):
    passes: str = "pass"
    fails: str = "fail"
    skips: str = "skip"
    skip_tag: str = "skip tag"
    restarts_clock: str = "restart"


MATCH_GROUPS = MatchGroups()

SKIP_TAG_PATTERNS = frozenset({r"\[  SKIPPED \]", r"\[  SKIPPED ]"})
"""What `gtest_discover_tests` and `gtest_add_tests` use to notice a skipped case."""
