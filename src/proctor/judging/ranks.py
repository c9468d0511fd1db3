"""What the ranks of an MPI test did, as one trace and as the words that explain a failure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from proctor.frameworks.registry import framework
from proctor.judging.verdicts import Verdict, leaves_to_skip, symptom
from proctor.model.evidence import UNNAMED, CaseRun, Ending, Outcome, Rank, Trace
from proctor.model.test import GREEN, MessageKind, Status, Test
from proctor.model.work import Batch
from proctor.support.names import some, some_lines
from proctor.support.tools import describe_exit

MAX_FINDINGS = 12
MAX_FAILURES_PER_RANK = 5
UNFOUNDED = "the launcher exited with code 0, but"
BY_DESIGN = (
    '\nIf only some ranks are meant to run cases, give it the override verdict = "exit-code".'
)
SEVERITY = {Ending.SKIPPED: 0, Ending.PASSED: 1, Ending.UNCLEAR: 2, Ending.FAILED: 3}


def combined(outcome: Outcome, batch: Batch) -> Outcome:
    """Returns the outcome with one trace for all its ranks, which is what the judge reads."""
    if not outcome.ranks:
        return outcome
    cases = batch.first.recipe.cases
    if cases and framework(cases.framework).adds_arguments:
        outcome = _excuse_silence(outcome)
    trace = _one_trace(outcome.ranks)
    if batch.is_alone:
        return replace(outcome, trace=trace)
    _fail_partial_cases(trace, outcome.ranks)
    idle = [one.number for one in outcome.ranks if not (one.trace.cases or one.trace.running)]
    if trace.passed is None and 0 < len(idle) < len(outcome.ranks) and not outcome.stop:
        # They may be slow or silent, so this need not be a failure to start, which all cases share.
        trace.incomplete_because = trace.incomplete_because or f"{_name(idle)} reported no case"
    # A launcher may not pass on the worst exit among its ranks.
    code = min((rank.code for rank in outcome.ranks if rank.code), default=outcome.code)
    error = next((f"rank {one.number}: {one.error}" for one in outcome.ranks if one.error), None)
    return replace(outcome, trace=trace, code=code, refusal=outcome.refusal or error)


def _fail_partial_cases(trace: Trace, ranks: list[Rank]) -> None:
    """Fails each case that some rank ended without, as a process of its own would."""
    lacking: dict[str, list[int]] = defaultdict(list)
    for rank in ranks:
        own = rank.trace
        if own.passed is not None and not own.incomplete_because and own.setup_message is None:
            for name in {case.name for case in trace.cases} - {case.name for case in own.cases}:
                lacking[name].append(rank.number)
    for case in trace.cases:
        if case.name in lacking and case.ending < Ending.FAILED:
            case.ending = Ending.FAILED
            case.message = f"{_name(lacking[case.name])}: did not run it, though other ranks did"


def _excuse_silence(outcome: Outcome) -> Outcome:
    """Leaves ranks to their exit codes where `main` has turned their reporter off."""
    silent = [rank for rank in outcome.ranks if not rank.trace.started]
    others_finished = [r.trace.passed is not None for r in outcome.ranks if r.trace.started]
    have_exited = all(r.code is not None and r.code >= 0 and not r.error for r in silent)
    if not (silent and have_exited and others_finished and all(others_finished)):
        return outcome
    gap = f"{_name([rank.number for rank in silent])} reported no case"
    trace = Trace(started=True, passed=True, incomplete_because=gap)
    ranks = [rank if rank.trace.started else replace(rank, trace=trace) for rank in outcome.ranks]
    return replace(outcome, ranks=ranks)


def _one_trace(ranks: list[Rank]) -> Trace:
    """Returns each case once, with its worst ending. It passes once every rank is past it."""
    traces = [rank.trace for rank in ranks]
    runs: dict[str, list[tuple[int, CaseRun]]] = defaultdict(list)
    for rank in ranks:
        for case in _with_suite_faults(rank.trace):
            runs[case.name].append((rank.number, case))
    unfinished = {rank.number for rank in ranks if rank.trace.passed is None}
    # A rank that was stopped because another had died lacks nothing that we need.
    witnesses = [rank for rank in ranks if rank.code] or ranks
    trace = Trace(
        started=any(one.started for one in traces),
        setup_message=next((t.setup_message for t in traces if t.setup_message is not None), None),
        teardown_message=next(filter(None, (one.teardown_message for one in traces)), None),
        passed=None if unfinished else all(one.passed for one in traces),
        incomplete_because=next(
            filter(None, (rank.trace.incomplete_because for rank in witnesses)), None
        ),
        needs_events=all(one.needs_events for one in traces),
        broken_by_watching=next(filter(None, (one.broken_by_watching for one in traces)), None),
    )
    if unfinished:
        # A rank that ended by itself is the cause; else the others wait for the one that is behind.
        behind = (rank for rank in ranks if rank.number in unfinished)
        blamed = min(behind, key=lambda r: (r.code is None, (r.code or 0) >= 0, len(r.trace.cases)))
        trace.running, trace.open_suite = blamed.trace.running, blamed.trace.open_suite
        trace.running_has_failed = any(one.running_has_failed for one in traces)
        trace.running_message = _lines(_causes(ranks) + _positions(ranks))
    for name, endings in runs.items():
        worst = _worst(endings)
        is_everywhere = unfinished <= {number for number, _ in endings}
        if name != trace.running and (is_everywhere or worst.ending >= Ending.FAILED):
            trace.cases.append(worst)
    return trace


def objection(test: Test, outcome: Outcome, verdict: Verdict) -> Verdict | None:
    """Returns a red verdict from the ranks, or None. `verdict` is from the launcher alone."""
    ranks, causes = outcome.ranks, _causes(outcome.ranks)
    if verdict.status not in GREEN:
        return _explain(verdict, ranks, causes)
    rules = test.recipe.rules
    if rules.overrule_cases and not any(rank.error for rank in ranks):
        return None
    if verdict.status is Status.SKIPPED:
        left = (rank.trace for rank in ranks if rank.trace.left_early and rank.code is not None)
        is_red = not all(leaves_to_skip(test, trace, outcome) for trace in left)
        is_red |= any(rank.error or any(_failures(rank.trace)) for rank in ranks)
        return _explain(Verdict(Status.FAILED), ranks, causes) if is_red else None
    if causes:
        return _explain(Verdict(Status.FAILED), ranks, causes)
    return _missing_evidence(ranks)


def _missing_evidence(ranks: list[Rank]) -> Verdict | None:
    def lack(rank: Rank) -> Iterable[str]:
        if rank.code is None:
            yield from _whereabouts(rank)
        elif has_cases and not rank.trace.started:
            yield "ended without running its cases"

    has_cases = any(rank.trace.started for rank in ranks)
    if not any(rank.host for rank in ranks):
        return symptom(Status.FAILED, f"{UNFOUNDED} no rank started")
    if doubts := _by_rank(ranks, lack):
        hint = BY_DESIGN if all(rank.code is not None for rank in ranks) else ""
        return symptom(Status.FAILED, f"{UNFOUNDED} {_lines(doubts)}{hint}")
    idle = [
        r.number
        for r in ranks
        if not (r.trace.cases or r.trace.incomplete_because) and r.trace.setup_message is None
    ]
    if 0 < len(idle) < len(ranks):
        return Verdict(Status.FAILED, f"{_name(idle)}: ran no case, though other ranks did")
    return None


def _with_suite_faults(trace: Trace) -> list[CaseRun]:
    cases = list(trace.cases)
    ends = [*(suite.first_case for suite in trace.suites[1:]), len(cases)]
    for suite, end in zip(trace.suites, ends, strict=False):
        if not suite.fault:
            continue
        for index in range(suite.first_case, end):
            message = f"suite {suite.name}: {suite.fault}"
            cases[index] = replace(cases[index], ending=Ending.FAILED, message=message)
    return cases


def _worst(endings: list[tuple[int, CaseRun]]) -> CaseRun:
    worst = max((case for _, case in endings), key=lambda case: SEVERITY[case.ending])
    worst = replace(worst, seconds=max(case.seconds for _, case in endings))
    if worst.ending >= Ending.FAILED:
        said = (
            (n, case.message or "it failed") for n, case in endings if case.ending is worst.ending
        )
        worst.message = _lines(_grouped(said))
    return worst


def _causes(ranks: list[Rank]) -> list[str]:
    return _by_rank(_signalled_first(ranks), _faults)


def _positions(ranks: list[Rank]) -> list[str]:
    """Returns lines that say where the ranks wait, and then how far they had got."""
    waiting = _grouped((rank.number, f"waits {rank.waits}") for rank in ranks if rank.waits)
    return waiting + _by_rank(ranks, _whereabouts)


def _signalled_first(ranks: list[Rank]) -> list[Rank]:
    """Puts first the ranks that a signal ended, since peers may only have failed to reach them."""
    return sorted(ranks, key=lambda rank: (rank.code or 0) >= 0)


def _explain(verdict: Verdict, ranks: list[Rank], causes: list[str]) -> Verdict:
    """Returns the launcher's red verdict, with what the ranks did."""
    findings = causes + _positions(ranks)
    if not any(rank.host for rank in ranks):
        findings = ["no rank started"]
    if causes and verdict.status in (Status.FAILED, Status.CRASHED):
        signalled = any(rank.code is not None and rank.code < 0 for rank in ranks)
        status = Status.CRASHED if signalled else Status.FAILED
        return Verdict(status, _lines(findings), kind=_kind_of_first_cause(ranks))
    if any(rank.waits for rank in ranks) and verdict.message:
        return verdict.with_lines(_lines(findings))
    separator = "; " if verdict.message and findings else ""
    return verdict.continued(separator + _lines(findings))


def _kind_of_first_cause(ranks: list[Rank]) -> MessageKind:
    first = next(rank for rank in _signalled_first(ranks) if any(_faults(rank)))
    says_why = first.error or any(_failures(first.trace))
    return MessageKind.CAUSE if says_why else MessageKind.SYMPTOM


def _failures(trace: Trace) -> Iterator[str]:
    certain = (Ending.FAILED,) if trace.passed is None else (Ending.FAILED, Ending.UNCLEAR)
    found = [(f"the set-up or tear-down of {s.name}", s.fault) for s in trace.suites if s.fault]
    found += ((_title(case), case.message) for case in trace.cases if case.ending in certain)
    if trace.passed is False and not found:
        found = [
            ("a global set-up or tear-down", trace.teardown_message or trace.setup_message or "")
        ]
    for place, message in found[:MAX_FAILURES_PER_RANK]:
        yield _with_message(f"{place} failed", message)
    if len(found) > MAX_FAILURES_PER_RANK:
        yield f"{len(found) - MAX_FAILURES_PER_RANK} more failures"


def _title(case: CaseRun) -> str:
    return "a case" if case.name == UNNAMED else case.name


def _faults(rank: Rank) -> Iterable[str]:
    """Yields what the rank itself did wrong."""
    failures = list(_failures(rank.trace))
    yield from failures
    if rank.error:
        yield rank.error
    elif rank.code is not None and (
        rank.code < 0 or rank.trace.left_early or (rank.code and not failures)
    ):
        yield describe_exit(rank.code) + _place(rank.trace)


def _whereabouts(rank: Rank) -> Iterable[str]:
    """Yields how far the rank had got, which may explain a failure with no other cause."""
    if rank.trace.left_early:
        for doubt in [case for case in rank.trace.cases if case.ending is Ending.UNCLEAR][-1:]:
            yield _with_message(f"{doubt.name} failed or skipped", doubt.message)
    if rank.host is None:
        yield "never started"
    elif not rank.ended:
        yield f"host {rank.host} did not confirm that it has ended{_place(rank.trace)}"
    elif rank.code is None and (_place(rank.trace) or not rank.waits):
        yield f"stopped{_place(rank.trace)}"


def _place(trace: Trace) -> str:
    if running := trace.running or trace.open_suite:
        where = "" if running == UNNAMED else f" in {running}"
        return _with_message(where, trace.running_message)
    if trace.left_early:
        return f"; {trace.incomplete_because}" if trace.incomplete_because else " outside any case"
    return " after its last case" if trace.started else ""


def _by_rank(ranks: list[Rank], find: Callable[[Rank], Iterable[str]]) -> list[str]:
    return _grouped((rank.number, finding) for rank in ranks for finding in find(rank))


def _grouped(findings: Iterable[tuple[int, str]]) -> list[str]:
    """Returns one line for each finding, with the ranks that share it."""
    shared: dict[str, list[int]] = defaultdict(list)
    for number, finding in dict.fromkeys(findings):
        shared[finding].append(number)
    return [f"{_name(numbers)}: {finding}" for finding, numbers in shared.items()]


def _name(numbers: list[int]) -> str:
    return some([f"rank {number}" for number in numbers])


def _lines(findings: list[str]) -> str:
    return "\n".join(some_lines(findings, MAX_FINDINGS))


def _with_message(finding: str, message: str) -> str:
    return f"{finding}: {message}" if message else finding
