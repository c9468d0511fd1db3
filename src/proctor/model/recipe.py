"""How to run and judge a command: its resources, rules, time limit and framework."""

from enum import IntEnum
from functools import cache
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from proctor.model.command import Command, Environment, WrapperKind

ALL_GPUS = -1


class Device(Struct, frozen=True):
    id: str
    slots: int = 1


ResourceSpec = dict[str, tuple[Device, ...]]
"""CTest's resource spec: the devices of each resource type."""


class Requirement(Struct, frozen=True):
    """Slots of one resource type, all from a single device (CTest's RESOURCE_GROUPS)."""

    type: str
    slots: int


def is_gpu_type(name: str) -> bool:
    return name in ("gpu", "gpus") or name.startswith("gfx")


class Gpu(Struct, frozen=True):
    node: str
    device: str


class Needs(Struct, frozen=True):
    slots: int = 1
    serial: bool = False
    pinned: bool = False
    locks: tuple[str, ...] = ()
    groups: tuple[tuple[Requirement, ...], ...] = ()
    gpus: int = 1
    """Devices on each node, or ALL_GPUS. It counts only where GPUs are shared out (`--gpus`)."""
    nodes: int = 1
    whole_gpu: bool = False
    """No other process may share its device."""
    accepts_fewer_gpus: bool = False
    """On a node with fewer devices than `gpus`, it takes those that there are."""
    shuns: frozenset[Gpu] = frozenset()
    """Devices that it gets only if no others would do."""


class Rules(Struct, frozen=True):
    """How an exit and its output become a verdict. Patterns are in CMake's regex dialect."""

    will_fail: bool = False
    pass_patterns: tuple[str, ...] = ()
    fail_patterns: tuple[str, ...] = ()
    skip_patterns: tuple[str, ...] = ()
    skip_code: int | None = None
    timeout_code: int | None = None
    finding_code: int | None = None
    """A memory checker exits with it, so no other rule can excuse it."""
    required_files: tuple[str, ...] = ()

    @property
    def overrule_cases(self) -> bool:
        """Whether a failed case may be what the test's author wants."""
        return self.will_fail or bool(self.pass_patterns)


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

    @property
    def shortest(self) -> float:
        return min(self.own or inf, self.budget or inf)


class Watch(IntEnum):
    """The ways to learn what a process does with its cases, the weakest first."""

    EXIT_CODE = 0
    REPORTS = 1
    """What it writes when it ends."""
    EVENTS = 2
    """Each start and end, as it happens."""


class FrameworkUse(Struct, frozen=True):
    """Which framework's cases a command runs, and how. `Command.argv` then selects none."""

    framework: str
    """A key of `frameworks.registry.FRAMEWORKS`."""
    program: str | None
    """The test program's path. None for a script that is only declared to start one."""
    selection: tuple[str, ...] = ()
    """The arguments with which a whole entry selects its cases."""
    watch: Watch = Watch.EVENTS
    """The best way that leaves the command's meaning as it is."""
    must_run_cases: bool = False
    """Its source vouches that it runs cases, so a process that starts none has failed."""


class Recipe(Struct, frozen=True, cache_hash=True):
    """How to run and judge a test. Cases share a process only if their recipes are equal."""

    command: Command
    needs: Needs = Needs()
    rules: Rules = NO_RULES
    limit: Limit = Limit()
    cases: FrameworkUse | None = None
    rerun_env: Environment = ()
    """If set, a failure gets one more attempt with these variables."""

    @property
    def program(self) -> str:
        """The path of its test program, or nothing."""
        return (self.cases and self.cases.program) or ""

    @property
    @cache  # noqa: B019 (recipes live as long as the run)
    def common(self) -> "Recipe":
        """The recipe without what can differ among the cases of one process."""
        limit = Limit(signal=self.limit.signal, grace=self.limit.grace)
        cases = self.cases and replace(self.cases, selection=())
        return Recipe(self.command, self.needs, self.rules, limit, cases)

    @property
    def is_opaque(self) -> bool:
        """Whether a script is in the way, so that the command runs only as it is written."""
        return not self.program or self.command.has_wrapper(WrapperKind.OPAQUE)
