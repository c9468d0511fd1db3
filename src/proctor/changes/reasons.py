"""The reasons for which `--changed` selects a test."""

from enum import Enum
from typing import NamedTuple


class ReasonKind(str, Enum):
    """The history stores these values."""

    NEW = "new"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNCLEAN = "unclean"
    GATE = "gate"
    DEPARTURE = "departure"
    UNOBSERVED = "unobserved"
    UNBUILT = "unbuilt"
    IDLE_GLOB = "idle glob"
    DEFINITION = "definition"
    CONDITION = "condition"
    FILE_CHANGED = "file changed"
    FILE_APPEARED = "file appeared"
    FILE_GONE = "file gone"
    FOLLOWS = "follows"
    WRITERS = "writers"
    SHARES_PROCESS = "shares process"
    NEEDED = "needed"
    RESUMED = "resumed"


WORDS = {
    ReasonKind.NEW: "it has not run with --changed yet",
    ReasonKind.FAILED: "it failed when it last ran",
    ReasonKind.SKIPPED: "it skipped when it last ran",
    ReasonKind.UNCLEAN: "it was flaky when it last ran, or its process failed",
    ReasonKind.GATE: "it did not meet a gate when it last ran",
    ReasonKind.DEPARTURE: "it is proved to fail under {}, which --fail-on-flaky forbids",
    ReasonKind.UNOBSERVED: "it could not be observed: {}",
    ReasonKind.UNBUILT: "its program is not built yet",
    ReasonKind.IDLE_GLOB: "'{}' in its inputs matches no file",
    ReasonKind.DEFINITION: (
        "its command, properties or overrides have changed, or its process's cases"
    ),
    ReasonKind.CONDITION: "{} has changed",
    ReasonKind.FILE_CHANGED: "{} has changed",
    ReasonKind.FILE_APPEARED: "{} has appeared",
    ReasonKind.FILE_GONE: "{} is gone",
    ReasonKind.FOLLOWS: "it follows {}, which has changed",
    ReasonKind.WRITERS: "the tests that write its inputs before it are others than last time",
    ReasonKind.SHARES_PROCESS: "it shares its process with {}",
    ReasonKind.NEEDED: "a selected test needs it",
    ReasonKind.RESUMED: "the interrupted run had selected it",
}


class Reason(NamedTuple):
    cause: ReasonKind
    subject: str = ""
    """The file, setting or other test."""

    def __str__(self) -> str:
        return WORDS[self.cause].format(self.subject)
