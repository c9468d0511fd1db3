"""What each rank of an MPI test was seen to do."""

from msgspec import Struct


class CaseFailure(Struct):
    place: str
    """A case, or the suite or global environment whose set-up or tear-down failed."""
    message: str
    certain: bool = True
    """False if the rank ended before it told whether this was a skip."""


class Cases(Struct, omit_defaults=True):
    """One rank's GoogleTest results."""

    complete: bool = False
    """GoogleTest itself reported the end of its run."""
    passed: int = 0
    skipped: int = 0
    skip_reason: str = ""
    all_disabled: bool = False
    """Its report tells that the filter matches cases, but only disabled ones."""
    failures: list[CaseFailure] = []
    running: str | None = None
    """The case or suite that had started and not ended."""
    running_message: str = ""


class RankRecord(Struct, omit_defaults=True):
    rank: int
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
    cases: Cases | None = None
