"""Exit codes, and the errors that reach the user as one message."""

from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    TESTS_FAILED = 1
    ERROR = 2
    NOTHING_SELECTED = 4


class ProctorError(Exception):
    """Bad usage, input or environment. The message names the cause, the place and the remedy."""

    exit_code: int = ExitCode.ERROR


class NothingSelected(ProctorError):
    exit_code = ExitCode.NOTHING_SELECTED


class Interrupted(BaseException):
    """A signal asked proctor to stop."""

    def __init__(self, signal_number: int) -> None:
        self.exit_code = 128 + signal_number
