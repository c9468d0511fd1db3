"""The immutable description of a test, which every source yields and every later stage reads."""

from enum import Enum

from msgspec import Struct

Environment = tuple[tuple[str, str | None], ...]
"""Changes to the inherited environment, in order. A value of None unsets."""

ALL_GPUS = -1


class Status(str, Enum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FLAKY = "flaky"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    NOT_RUN = "not_run"


GREEN = (Status.PASSED, Status.SKIPPED)
FAILURES = frozenset({Status.FAILED, Status.CRASHED, Status.TIMEOUT, Status.NOT_RUN})


class Command(Struct, frozen=True):
    argv: tuple[str, ...]
    cwd: str | None = None
    env: Environment = ()
    inherits_stdin: bool = False


class Requirement(Struct, frozen=True):
    """Slots of one resource type, all from a single device (CTest's RESOURCE_GROUPS)."""

    type: str
    slots: int


def is_gpu_type(name: str) -> bool:
    return name in ("gpu", "gpus") or name.startswith("gfx")


class Needs(Struct, frozen=True):
    slots: int = 1
    serial: bool = False
    pinned: bool = False
    locks: tuple[str, ...] = ()
    groups: tuple[tuple[Requirement, ...], ...] = ()
    gpus: int = 1
    """Devices on each node, or ALL_GPUS. It counts only where GPUs are shared out (`--gpus`)."""
    nodes: int = 1


class Rules(Struct, frozen=True):
    """How an exit and its output become a verdict. Patterns are in CMake's regex dialect."""

    will_fail: bool = False
    pass_patterns: tuple[str, ...] = ()
    fail_patterns: tuple[str, ...] = ()
    skip_patterns: tuple[str, ...] = ()
    skip_code: int | None = None
    timeout_code: int | None = None
    required_files: tuple[str, ...] = ()
    junit_report: str | None = None
    """A JUnit file that the command writes; a run in which every case skipped is `skipped`."""


NO_RULES = Rules()


class Limit(Struct, frozen=True):
    """A time limit in seconds; 0 is none. `own` beats `--timeout`, which beats `default`."""

    own: float | None = None
    default: float = 0.0
    includes_startup: bool = True
    after_match: float = 0.0
    after_match_patterns: tuple[str, ...] = ()
    signal: int | None = None
    """Sent first, to the test's process only. Without one, its whole tree gets SIGTERM."""
    grace: float = 1.0
    budget: float = 0.0
    """For the cases of a split entry: the limit on their total time."""


class GoogleTest(Struct, frozen=True):
    """Says that the command runs GoogleTest cases. `Command.argv` then holds no filter."""

    binary: str
    filter: str | None = None
    """What a whole entry selects. It goes into argv at `filter_position`."""
    filter_position: int = 1
    recognised: bool = True
    """False for a wrapper that is only declared to be GoogleTest: it is never listed or split."""
    launched: bool = False
    """A launcher or emulator comes before the binary, so each case needs a process of its own."""
    strict: bool = False
    """For a whole entry: the cases decide, so that a failed case or only skips beat exit code 0."""


class Mpi(Struct, frozen=True):
    """How to start `Command` on several ranks."""

    ranks: int
    launcher: str = "mpirun"
    mpich: bool = False
    options: tuple[str, ...] = ()
    placement: tuple[str, ...] = ()
    """Options that name hosts. They give way to the nodes that `--slurm` reserves."""
    hosts: tuple[str, ...] = ()


class Recipe(Struct, frozen=True, cache_hash=True):
    """How to run and judge a test. Cases share a process only if their recipes are equal."""

    command: Command
    needs: Needs = Needs()
    rules: Rules = NO_RULES
    limit: Limit = Limit()
    gtest: GoogleTest | None = None
    mpi: Mpi | None = None
    retries: int = 0
    """The source's default, which `--retries` and `--repeat` replace."""
    rerun_env: Environment = ()
    """If set, a failure gets one more attempt with these variables."""


class Links(Struct, frozen=True):
    """Ties to other tests. Fixture names are unique over all targets."""

    depends: tuple[str, ...] = ()
    """Ids of the entries that must end first, whatever their results. No fixture edges."""
    requires: tuple[str, ...] = ()
    sets_up: tuple[str, ...] = ()
    cleans_up: tuple[str, ...] = ()


NO_LINKS = Links()


class Obstacle(Struct, frozen=True):
    """A verdict that is known without starting the test."""

    status: Status
    message: str
    machine_lacks: bool = False
    """Too few GPUs or hosts, or no launcher: `--skip-unavailable` makes it `skipped`."""


class Extras(Struct, frozen=True):
    """What few tests have."""

    cost: float = 0.0
    attachments: tuple[str, ...] = ()
    attachments_on_failure: tuple[str, ...] = ()
    measurements: tuple[tuple[str, str], ...] = ()
    preflight: bool = False
    """Runs before all else, whatever the selection; its failure ends the run."""
    unresolved: bool = False
    """The command is not known yet: `Target.resolve` is asked when the test is due."""
    generates_resources: str | None = None
    """The resource spec that this test writes."""
    only_cases: bool = False
    """A bare GoogleTest binary: not a test itself, but always split into its cases."""


NO_EXTRAS = Extras()


class Test(Struct, frozen=True, gc=False):
    id: str
    name: str
    suite: str
    entry: str
    """The id that `Links.depends` knows it by: its own, or that of the entry it was split from."""
    recipe: Recipe
    case: str | None = None
    """The one GoogleTest case that this test is, if it is one."""
    obstacle: Obstacle | None = None
    labels: tuple[str, ...] = ()
    links: Links = NO_LINKS
    extras: Extras = NO_EXTRAS

    @property
    def is_disabled(self) -> bool:
        return self.obstacle is not None and self.obstacle.status is Status.SKIPPED


class Device(Struct, frozen=True):
    id: str
    slots: int = 1


ResourceSpec = dict[str, tuple[Device, ...]]
"""CTest's resource spec: the devices of each resource type."""


class Ids:
    """Makes ids from a suite, a name and, since names repeat, the occurrence."""

    def __init__(self) -> None:
        self._occurrences: dict[str, int] = {}

    def make(self, *parts: str) -> str:
        stem = candidate = "::".join(parts)
        while candidate in self._occurrences:
            self._occurrences[stem] += 1
            candidate = f"{stem}#{self._occurrences[stem]}"
        self._occurrences[candidate] = 1
        return candidate
