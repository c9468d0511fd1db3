"""What the search asks of a run, and what it learns from it."""

from enum import Enum

from msgspec import Struct

from proctor.model.results import Report
from proctor.model.test import FAILURES, Status

PARALLEL = "parallel"
SPLIT = "split"
BATCH = "batch"
WARM = "warm"
JOBS_PER_GPU = "jobs-per-gpu"
THREADS = "threads"
"""The one setting that is no key of `[run]`, but an override's `env`."""
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

Values = dict[str, int]
"""Settings by these names. A switch that is on has 1."""

WHOLE_ENTRY = ""
"""In the place of a case's name, the entry itself."""
Place = tuple[str, str]
"""An entry's id, and one of its cases or `WHOLE_ENTRY`."""


class Remedy(Enum):
    """The overrides that take a departure back for some tests."""

    ISOLATE = "isolate"
    LOCK = "lock"
    SERIAL = "serial"
    WHOLE = "whole"
    COLD = "cold"
    WHOLE_GPU = "whole GPU"
    ALL_THREADS = "all threads"


class Exemption(Struct, frozen=True):
    """An exception to the settings: a remedy for an entry, or for one of its cases."""

    entry: str
    case: str
    remedy: Remedy
    reason: str


class Tuning(Struct, frozen=True):
    """Settings with their exceptions: all that `tune` would write."""

    values: Values = {}
    exemptions: tuple[Exemption, ...] = ()

    @property
    def places(self) -> set[Place]:
        return {(one.entry, one.case) for one in self.exemptions}


class EntryRun(Struct, kw_only=True, omit_defaults=True):
    """How an entry or a bare program ran, and what became of it and of its cases."""

    name: str
    suite: str
    program: str = ""
    status: Status | None = None
    """None if it was split, so that only its cases have one. A pass with a warning is `FLAKY`."""
    cases: dict[str, Status] = {}
    """Of a whole entry, only the cases that its process named."""
    unnamed_skips: int = 0
    fault: Status | None = None
    """The failure of a split entry's program that is no case's."""
    proofs: dict[str, Remedy] = {}
    """By case, the remedy that the referee's proof points to."""
    seconds: dict[str, float] = {}
    """By case, the durations that are not short. For a stopped case, how long it had run."""
    isolated: set[str] = set()
    """The cases that had to have a process of their own."""
    locked: set[str] = set()
    """The cases that held a lock."""
    can_batch: bool = False
    can_divide: bool = False
    can_wait: bool = False
    is_batched: bool = False
    is_divided: bool = False
    has_own_threads: bool = False
    """It declares a thread limit, or several processors."""

    @property
    def is_red(self) -> bool:
        if self.status is not None:
            return self.status in FAILURES
        return self.fault is not None or not FAILURES.isdisjoint(self.cases.values())


Entries = dict[str, EntryRun]
"""By the entry's id."""


class Trial(Struct, kw_only=True):
    """A run with some settings, or as declared."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0
    is_complete: bool = False
    entries: Entries = {}
    report: Report | None = None
    error: str | None = None
    """Why it could not run, whatever its tests did."""
    selects_nothing: bool = False
    state_dir: str = ""


class Request(Struct, frozen=True, kw_only=True):
    tuning: Tuning | None = None
    """None is the run as declared."""
    limit: float
    """The seconds after which the run is stopped."""
    only: tuple[str, ...] = ()
    """The ids of the tests to run, if not all."""
    isolates: bool = False
    has_one_job: bool = False
    after: Trial | None = None
    """The trial whose history it starts with. Without one it has none."""
