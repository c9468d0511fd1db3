"""Cases that fail once they are parted from their siblings. The undivided entry referees them."""

from collections import defaultdict, deque

from msgspec import Struct, field
from msgspec.structs import replace

from proctor.judging.decision import Decision
from proctor.judging.experiment import SYMPTOMS, WITH_AND_WITHOUT, Experiment
from proctor.judging.findings import Finding, Findings, Kind
from proctor.judging.outbox import Outbox
from proctor.judging.proofs import HANG_FACTOR, SHORTEST_HANG
from proctor.judging.verdicts import PASSED, quoted_kind, result_of
from proctor.model.evidence import Ending, Outcome
from proctor.model.policy import SEVERAL_ACQUITTALS, Departure, Expect, Sharing
from proctor.model.results import Result, amended, details_of
from proctor.model.test import Status, Test
from proctor.model.work import Batch, Purpose, Replay

LONGEST_UNDIVIDED_RUN = 10.0
"""A real failure costs one undivided run, so an entry that takes so many seconds gets none."""
_DEPARTURES = {Sharing.DIVIDED: Departure.PARALLEL, Sharing.BETWEEN_ENTRIES: Departure.SPLIT}


class _Entry(Struct):
    cases: dict[str, float] = {}
    """The seconds of each case that has run, as of the last `add_up`."""
    seconds: float = 0.0
    later_cases: list[str] = []
    """Cases that have run since. A green run never adds them up, as there may be millions."""
    later_seconds: list[float] = []
    has_green_case: bool = False
    """If the entry passes as declared, some case of it needs no other."""
    failures: deque[tuple[Test, Result]] = field(default_factory=deque)
    """The first is on trial, and the others wait for it."""
    experiment: Experiment = field(default_factory=lambda: Experiment(WITH_AND_WITHOUT))
    clean_run: Outcome | None = None
    """The last undivided run."""
    passes: dict[str, float] = {}
    """The seconds of each case that passed in `clean_run`."""
    acquittals: int = 0

    def add_up(self) -> None:
        """Brings `cases` and `seconds` up to date. A case's first run counts."""
        for case, seconds in zip(self.later_cases, self.later_seconds, strict=True):
            if case not in self.cases:
                self.cases[case] = seconds
                self.seconds += seconds
        self.later_cases, self.later_seconds = [], []


class DividedEntries:
    def __init__(self, outbox: Outbox, longest_run: float) -> None:
        self._longest_run = longest_run
        self._outbox = outbox
        self._entries: dict[str, _Entry] = defaultdict(_Entry)
        self._held: set[str] = set()

    @property
    def holds_failures(self) -> bool:
        return bool(self._held)

    def holds(self, test: Test) -> bool:
        return test.id in self._held

    def note_cases(self, first: Test, findings: list[Finding]) -> None:
        """Notes the cases that a process ran, if it was one of a divided entry."""
        if not (first.is_split and first.sharing in _DEPARTURES):
            return
        green, fails, timeout = Kind.GREEN, Expect.FAIL, Status.TIMEOUT
        for finding in findings:
            test, entry = finding.test, self._entries[finding.test.entry]
            entry.has_green_case |= finding.kind is green
            if test.case and test.policy.expect is not fails:
                # A hang that its siblings prevent says nothing of the undivided run's time.
                seconds = 0.0 if finding.verdict.status is timeout else finding.seconds
                entry.later_cases.append(test.case)
                entry.later_seconds.append(seconds)

    def take(self, test: Test, failure: Result) -> Decision:
        """Issues a test's last failure, or holds it until its entry has run undivided."""
        may_need_siblings = (
            test.is_split
            and test.sharing in _DEPARTURES
            and test.policy.passes_wanted == 1
            and failure.status in SYMPTOMS
            and not details_of(failure).passes_alone
        )
        if not (may_need_siblings and self._is_worth_trying(self._entries[test.entry])):
            return self._outbox.issue(test, failure)
        entry = self._entries[test.entry]
        entry.failures.append((test, failure))
        self._held.add(test.id)
        decision = Decision(doubts=[failure])
        if len(entry.failures) == 1:
            decision += self._advance(entry)
        return decision

    def admit(self, batch: Batch) -> Decision | None:
        """Returns what to do in place of a trial that is due, or None to start it."""
        entry = self._entries[batch.first.entry]
        if not (self._is_worth_trying(entry) and entry.has_green_case and len(entry.cases) > 1):
            return self.give_up(batch.first)
        # More cases may have run while the trial was waiting for its turn.
        trial = self._next_trial(entry)
        return None if trial.replay.cases == batch.replay.cases else Decision(batches=[trial])

    def add_trial(self, batch: Batch, findings: Findings, outcome: Outcome) -> Decision:
        """Counts a trial, and returns the next one or the verdicts."""
        entry = self._entries[batch.first.entry]
        status = findings.cases[0].verdict.status if findings.cases else Status.NOT_RUN
        if not entry.experiment.next_has_cause:
            passed = (case for case in outcome.cases_run if case.ending is Ending.PASSED)
            entry.clean_run, entry.passes = outcome, {case.name: case.seconds for case in passed}
            if not (findings.is_clean and batch.first.case in entry.passes):
                return self.give_up(batch.first)
        entry.experiment.add(status)
        if entry.experiment.is_refuted:
            return self.give_up(batch.first)
        if not entry.experiment.holds:
            return Decision(batches=[self._next_trial(entry)])
        decision = self._acquit_first(entry)
        decision += self._advance(entry)
        return decision

    def give_up(self, test: Test) -> Decision:
        """Issues the held failures of the test's entry."""
        return self._convict_all(self._entries[test.entry])

    def close(self) -> Decision:
        """Issues every held failure."""
        decision = Decision()
        for entry in self._entries.values():
            decision += self._convict_all(entry)
        return decision

    def _is_worth_trying(self, entry: _Entry) -> bool:
        entry.add_up()
        return entry.seconds < self._longest_run and not self._outbox.is_red

    def _advance(self, entry: _Entry) -> Decision:
        """Puts the next failure on trial. After several proofs, the last clean run is enough."""
        decision = Decision()
        while entry.failures and entry.acquittals >= SEVERAL_ACQUITTALS:
            if entry.failures[0][0].case not in entry.passes:
                break
            decision += self._acquit_first(entry)
        if entry.failures:
            entry.experiment = Experiment(WITH_AND_WITHOUT)
            decision.batches.append(self._next_trial(entry))
        return decision

    def _next_trial(self, entry: _Entry) -> Batch:
        test, failure = entry.failures[0]
        if not entry.experiment.next_has_cause:
            entry.add_up()
            siblings = tuple(case for case in entry.cases if case != test.case)
            longest = max(entry.cases.values(), default=0.0)
            return Batch([test], Purpose.RECHECK, Replay(siblings, longest))
        if failure.status is not Status.TIMEOUT:
            return Batch([test], Purpose.RECHECK)
        limit = max(HANG_FACTOR * entry.passes.get(test.case or "", 0.0), SHORTEST_HANG)
        return Batch([test], Purpose.RECHECK, Replay(hang_limit=limit))

    def _acquit_first(self, entry: _Entry) -> Decision:
        test, failure = entry.failures.popleft()
        self._held.remove(test.id)
        entry.acquittals += 1
        assert entry.clean_run
        assert test.sharing
        setting = _DEPARTURES[test.sharing].value
        passed = result_of(test, PASSED, entry.passes.get(test.case or "", 0.0), entry.clean_run)
        message = f"it needs other cases, and fails without them under {setting}: {failure.message}"
        passed = replace(passed, message=message, message_kind=quoted_kind(failure))
        passed = amended(passed, departure=setting, needs_siblings=True)
        return self._outbox.issue(test, passed)

    def _convict_all(self, entry: _Entry) -> Decision:
        decision = Decision()
        while entry.failures:
            test, failure = entry.failures.popleft()
            self._held.remove(test.id)
            decision += self._outbox.issue(test, failure)
        return decision
