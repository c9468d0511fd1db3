"""The `Verdict` record and its `Result`. The rules are in `entries` and `findings`."""

import signal
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from proctor.model.evidence import Ending, FailedStep, Outcome, Rank, Stop, Trace
from proctor.model.results import Details, Result, amended_details
from proctor.model.test import GREEN, MessageKind, Status, Test
from proctor.support.tools import describe_exit, signal_name


class Verdict(Struct, frozen=True):
    status: Status
    message: str = ""
    details: Details | None = None
    kind: MessageKind = MessageKind.CAUSE

    def continued(self, words: str) -> "Verdict":
        """Returns the verdict with these words after its message, on the same line."""
        if not words:
            return self
        return replace(self, message=self.message + words, kind=self.kind.in_longer_line())

    def with_lines(self, *lines: str) -> "Verdict":
        """Returns the verdict with these lines below its message."""
        return replace(self, message="\n".join([self.message, *lines]).rstrip())


PASSED = Verdict(Status.PASSED)


def symptom(status: Status, message: str) -> Verdict:
    """Returns a verdict that says how a test failed, and leaves it to the log to say why."""
    return Verdict(status, message, kind=MessageKind.SYMPTOM)


def refused(outcome: Outcome) -> Verdict:
    """Returns the verdict on the tests of a process that could not be started."""
    return Verdict(Status.NOT_RUN, outcome.refusal or "", kind=outcome.refusal_kind)


def ending(outcome: Outcome) -> Verdict:
    """Returns how a process ended, as the verdict of whatever takes the blame."""
    if outcome.stop is Stop.BUDGET:
        return symptom(Status.TIMEOUT, "the time limit of the entry ran out")
    if outcome.stop is Stop.TIME_LIMIT:
        return symptom(Status.TIMEOUT, f"it reached the time limit of {outcome.limit:g} s")
    status = Status.CRASHED if outcome.code < 0 else Status.FAILED
    is_exit = outcome.code >= 0 or outcome.code == -signal.SIGABRT
    kind = MessageKind.EXIT if is_exit else MessageKind.SIGNAL
    return Verdict(status, f"the process {describe_exit(outcome.code)}", kind=kind)


def leaves_to_skip(test: Test, trace: Trace, outcome: Outcome) -> bool:
    """Whether the process gave its skip code in its only case, or before the first of several."""
    has_begun = trace.cases or trace.running or trace.incomplete_because
    may_leave = bool(test.case or not has_begun) and not trace.running_has_failed
    return outcome.code == test.recipe.rules.skip_code and may_leave


def no_such_case(test: Test, selects: str | None = None) -> Verdict:
    """Returns the verdict on a test whose selection matches nothing in its program."""
    if test.is_split:
        return Verdict(
            Status.NOT_RUN,
            "the binary does not know this case; if it draws its cases at random, give every "
            "process the same seed (-- --seed N)",
        )
    selects = test.case or selects
    what = "it has no enabled case" if selects is None else f"the filter {selects} matches no case"
    if test.policy.allow_empty:
        return Verdict(Status.SKIPPED, what)
    return Verdict(
        Status.NOT_RUN,
        f"{what}\nCorrect the name. If this build leaves such cases out, give it the override "
        "allow_empty = true. If the program draws them at random, give it a seed after --.",
    )


def result_of(test: Test, verdict: Verdict, seconds: float, outcome: Outcome) -> Result:
    """Returns the result of one attempt at a test, in the process that had this outcome."""
    log = outcome.case_logs.get(test.case or "", outcome.log) if outcome.case_logs else outcome.log
    if verdict.status is Status.NOT_RUN:
        return never_started(test, verdict, log)
    details = verdict.details
    if verdict.status is Status.CRASHED:
        details = amended_details(details, signal=_fatal_signal(outcome))
    if verdict.status not in GREEN and (rank := _failed_rank(test, outcome)) is not None:
        details = amended_details(details, rank=rank)
    return Result(
        id=test.id,
        name=test.name,
        suite=test.suite,
        status=verdict.status,
        duration=seconds,
        attempts=1,
        message=verdict.message,
        message_kind=None if verdict.status in GREEN else verdict.kind,
        log=log,
        process=outcome.number,
        node=outcome.node,
        labels=test.labels,
        details=details,
    )


def passes_of(tests: list[Test], seconds: list[float], outcome: Outcome) -> list[Result]:
    """Returns what `result_of` does for each of these tests with the verdict `PASSED`, quickly."""
    if outcome.case_logs:
        return [result_of(test, PASSED, s, outcome) for test, s in zip(tests, seconds, strict=True)]
    status, log, number, node = Status.PASSED, outcome.log, outcome.number, outcome.node
    return [
        Result(test.id, test.name, test.suite, status, taken, 1, "", log, number, node, test.labels)
        for test, taken in zip(tests, seconds, strict=True)
    ]


def result_of_step(step: FailedStep) -> Result:
    return Result(
        id=f"{step.suite}::{step.name}",
        name=step.name,
        suite=step.suite,
        status=Status.FAILED,
        duration=step.seconds,
        attempts=1,
        message=step.message,
        message_kind=MessageKind.SYMPTOM,
        log=step.log,
        details=Details(synthetic=True),
    )


def quoted_kind(failure: Result) -> MessageKind | None:
    """Returns the kind of a message that quotes this failure's after words of its own."""
    return failure.message_kind.in_longer_line() if failure.message_kind else None


def _failed_rank(test: Test, outcome: Outcome) -> int | None:
    """Returns the rank that is likeliest to be the cause, since others may only have lost it."""

    def has_failed_case(rank: Rank) -> bool:
        failed = [case.name for case in rank.trace.cases if case.ending >= Ending.FAILED]
        return test.case in failed if test.case else bool(failed)

    signs: list[Callable[[Rank], bool]] = [
        has_failed_case,
        lambda rank: rank.trace.running_has_failed,
        lambda rank: rank.code is not None and rank.code < 0,
        lambda rank: bool(rank.code),
    ]
    return next((rank.number for sign in signs for rank in outcome.ranks if sign(rank)), None)


def _fatal_signal(outcome: Outcome) -> str | None:
    """Returns the name of the signal that ended a rank, else of that which ended the process."""
    for code in *(rank.code for rank in outcome.ranks), outcome.code:
        if code is not None and code < 0:
            return signal_name(-code)
    return None


def never_started(test: Test, verdict: Verdict, log: str | None = None) -> Result:
    """Returns the result of a test that has a verdict without having run."""
    return Result(
        id=test.id,
        name=test.name,
        suite=test.suite,
        status=verdict.status,
        duration=0.0,
        attempts=0,
        message=verdict.message,
        message_kind=None if verdict.status in GREEN else verdict.kind,
        log=log,
        labels=test.labels,
    )
