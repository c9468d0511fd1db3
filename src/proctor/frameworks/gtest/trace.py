"""What a GoogleTest process is known to have done."""

from enum import IntEnum

from msgspec import Struct


class Ending(IntEnum):
    PASSED = 0
    SKIPPED = 1
    FAILED = 2
    UNCLEAR = 3
    """It did not pass, and the process died before it said whether that was a skip."""


class CaseRun(Struct, array_like=True, gc=False):
    name: str
    ending: Ending
    seconds: float
    message: str = ""


class SuiteRun(Struct, array_like=True, gc=False):
    name: str
    first_case: int
    """Index into `Trace.cases`."""
    fault: str | None = None
    """Why its own set-up or tear-down failed."""


class Trace(Struct):
    started: bool = False
    cases: list[CaseRun] = []
    suites: list[SuiteRun] = []
    running: str | None = None
    """The case that started and never ended."""
    running_message: str = ""
    open_suite: str | None = None
    setup_message: str | None = None
    """What the global set-up reported, be it a skip or a failure."""
    teardown_message: str | None = None
    passed: bool | None = None
    """GoogleTest's own verdict. None if it never got that far."""
