"""The search for the fastest safe settings. It starts no process, so a model drives it too."""

import statistics
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from enum import Enum
from math import inf
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from proctor.reports.savings import LEAST_SHARE
from proctor.tuning.candidates import Candidates
from proctor.tuning.differences import Difference
from proctor.tuning.records import WHOLE_ENTRY, Exemption, Place, Request, Trial, Tuning, Values
from proctor.tuning.reference import Reference
from proctor.tuning.remedies import Remedies, flags

BUDGET_OVER_REFERENCE = 5
LEAST_BUDGET = 120.0
REFERENCE_RUNS = 3
REFERENCE_SHARE = 0.1
"""The run as declared is repeated while that fits in this share of the budget."""
LEAST_NOISE = 0.02
MOST_NOISE = 0.3
LEAST_GAIN = 0.05
"""In seconds. Any machine varies by so much."""
CLEAR_GAIN = 0.25
"""A smaller gain must show when both rivals run again."""
CHEAP_SHARE = 0.02
"""So must any gain over a run that takes less than this share of the budget."""


class Conclusion(Enum):
    REFERENCE = "the reference"
    KEPT = "kept"
    CHECKED = "no verdict differs"
    REPEATED = "to be repeated with exceptions"
    TOO_SLOW = "too little gain"
    UNSAFE = "no override restores a verdict"
    OUT_OF_TIME = "the budget has ended"
    BROKEN = "it cannot run"


class Row(NamedTuple):
    """A line of the table of what was tried."""

    label: str
    tuning: Tuning
    trial: Trial
    conclusion: Conclusion
    places: Sequence[Place] = ()
    """The tests that the conclusion is about."""


class Checked(NamedTuple):
    """Settings under which every test has kept its verdict."""

    tuning: Tuning
    trial: Trial
    seconds: float


class Given(Struct, frozen=True, kw_only=True):
    """What the user has settled."""

    fixed: Set[str] = frozenset()
    """The settings not to tune."""
    departures: Values = {}
    """Those of them that every trial has, and the run as declared has not."""
    isolates: bool = False
    """Whether a flag or an override of the user's isolates some tests."""
    most_jobs: int | None = None
    budget: float | None = None


class OutOfBudget(Exception):
    pass


class Search:
    def __init__(
        self,
        given: Given,
        run: Callable[[Request], Trial],
        clock: Callable[[], float],
        show: Callable[[Row], None],
    ) -> None:
        self.reference: Reference | None = None
        self.kept: list[Checked] = []
        """Each is faster than the one before. The last stands, whenever the search ends."""
        self.is_finished = False
        """Whether the budget let it try all that it wanted to."""
        self._given, self._run_trial, self._clock, self._show = given, run, clock, show
        self._candidates = Candidates(given.fixed, given.most_jobs)
        self._began = clock()
        self._budget = inf if given.budget is None else given.budget
        self._reserve = 0.0

    def run(self) -> None:
        try:
            self._run_as_declared()
            self._start()
            self._try_candidates()
            self._check_what_is_written()
        except OutOfBudget:
            self.is_finished = False

    def _run_as_declared(self) -> None:
        trial = self._run(Request(limit=inf))
        if not trial.is_complete:
            conclusion = Conclusion.BROKEN if trial.error else Conclusion.OUT_OF_TIME
            self._show(Row("as declared", Tuning(), trial, conclusion))
            raise OutOfBudget
        failed = [(key, WHOLE_ENTRY) for key, entry in trial.entries.items() if entry.is_red]
        self._show(Row("as declared", Tuning(), trial, Conclusion.REFERENCE, failed))
        self.reference = Reference(trial, self._run_in_full)
        if self._given.budget is None:
            self._budget = max(LEAST_BUDGET, BUDGET_OVER_REFERENCE * trial.seconds)
        affordable = int(REFERENCE_SHARE * self._budget / trial.seconds)
        for _ in range(min(REFERENCE_RUNS, affordable) - 1):
            self.reference.repeat()

    def _start(self) -> None:
        """Checks the user's own departures, on which all trials build."""
        reference, given = self._reference, self._given
        if not (given.departures or given.isolates):
            self.kept.append(Checked(Tuning(), reference.trial, min(reference.times)))
            return
        label = flags(given.departures) or "isolation"
        start = self._settle(self._remedies(Tuning(), given.departures, label), given.departures)
        if start is None:
            raise OutOfBudget
        self.kept.append(start)

    def _try_candidates(self) -> None:
        try:
            while change := self._candidates.next(self.kept[-1].tuning.values, self.kept[-1].trial):
                best = self.kept[-1]
                self._reserve = 2 * best.seconds if len(self.kept) > 1 else 0.0
                tuning = replace(best.tuning, values=best.tuning.values | change)
                if better := self._settle(self._remedies(tuning, change, flags(change)), change):
                    self.kept.append(better)
            self.is_finished = self._seconds_left() > 0
        except OutOfBudget:
            pass
        self._reserve = 0.0

    def _check_what_is_written(self) -> None:
        """Runs the best settings as a user's second run would, and then as the first."""
        while self.kept and self.kept[-1].trial is not self._reference.trial:
            best = self.kept[-1]
            limit = 2 * max(self._reference.trial.seconds, best.seconds)
            active = self._given.departures | best.tuning.values
            remedies = self._remedies(best.tuning, active, flags(active))
            rows = []
            for label, after in ("with history", best.trial), ("as written", None):
                trial = self._run(Request(tuning=best.tuning, limit=limit, after=after))
                found = self._reference.differences(trial)
                is_outdated = remedies.tuning() != best.tuning
                if found or is_outdated:
                    break
                conclusion = Conclusion.CHECKED if trial.is_complete else self._why_stopped(trial)
                rows.append(Row(label, best.tuning, trial, conclusion))
                self._show(rows[-1])
            else:
                if self._is_refuted(rows):
                    self.kept.pop()
                    continue
                if trial.is_complete:
                    # The time that won may have been a lucky one.
                    self.kept[-1] = best._replace(seconds=trial.seconds)
                return
            self.kept.pop()
            self._show(Row(label, best.tuning, trial, Conclusion.REPEATED, _places(found)))
            hopeless = self._answer(remedies, found, trial)
            if not (hopeless and self.kept) and (mended := self._settle(remedies, active)):
                self.kept.append(mended)

    def _is_refuted(self, checks: list[Row]) -> bool:
        """Returns whether the last checks of the best settings broke, or both showed no gain."""
        if len(self.kept) == 1:
            return False
        if any(row.conclusion is Conclusion.BROKEN for row in checks):
            return True
        return all(row.trial.seconds >= self.kept[-2].seconds for row in checks)

    def _settle(self, remedies: Remedies, change: Values) -> Checked | None:
        """Repeats a trial with more exceptions, until it keeps every verdict or cannot win.

        The user's own departures have no rival yet, and stand even if they change a verdict.
        """
        reference, is_required = self._reference, not self.kept
        while True:
            tuning = remedies.tuning()
            label = flags(self._given.departures | tuning.values) or "as given"
            trial = (
                self._run(Request(tuning=tuning, limit=inf)) if is_required else self._timed(tuning)
            )
            if is_required:
                self._excuse_isolated(trial, tuning)
            found = reference.differences(trial)
            if trial.error or not (found or trial.is_complete):
                self._show(Row(label, tuning, trial, self._why_stopped(trial)))
                return None
            hopeless = self._answer(remedies, found, trial)
            if hopeless and not is_required:
                self._show(Row(label, tuning, trial, Conclusion.UNSAFE, _places(hopeless)))
                self._candidates.rule_out(change)
                return None
            reference.excused.update(_places(hopeless))
            if (mended := remedies.tuning()) != tuning:
                new = sorted(mended.places - tuning.places) or _places(found)
                self._show(Row(label, tuning, trial, Conclusion.REPEATED, new))
            elif trial.is_complete and (is_required or trial.seconds <= self._goal()):
                self._show(Row(label, tuning, trial, Conclusion.KEPT))
                return Checked(tuning, trial, trial.seconds)
            else:
                self._show(Row(label, tuning, trial, Conclusion.TOO_SLOW))
                return None

    def _timed(self, tuning: Tuning) -> Trial:
        """Runs a trial. After a doubtful win, its slower of two runs meets the rival's faster."""
        best = self.kept[-1]
        trial = self._run(Request(tuning=tuning, limit=max(0.0, self._goal())))
        has_won = trial.is_complete and trial.seconds <= self._goal()
        is_narrow = trial.seconds > (1 - CLEAR_GAIN) * best.seconds
        is_doubtful = is_narrow or best.seconds < CHEAP_SHARE * self._budget
        if not has_won or self._reference.differences(trial):
            return trial
        if not is_doubtful:
            self._retime_first_run(trial.seconds)
            return trial
        rival = self._run(Request(tuning=best.tuning, limit=best.seconds))
        if rival.is_complete:
            self.kept[-1] = best._replace(seconds=min(best.seconds, rival.seconds))
        if trial.seconds > self._goal():
            return trial
        again = self._run(Request(tuning=tuning, limit=self._goal()))
        return replace(again, seconds=max(trial.seconds, again.seconds))

    def _retime_first_run(self, rival_seconds: float) -> None:
        """Repeats a lone run as declared for as long as it could match its rival.

        It may have been slow only because it filled the caches, as of compiled kernels.
        """
        best, times = self.kept[-1], self._reference.times
        if best.trial is self._reference.trial and len(times) == 1:
            with suppress(OutOfBudget):
                again = self._run(Request(limit=rival_seconds / (1 - LEAST_SHARE - LEAST_NOISE)))
                if again.is_complete:
                    times[0] = min(times[0], again.seconds)
                    self.kept[-1] = best._replace(seconds=times[0])

    def _answer(
        self, remedies: Remedies, found: list[Difference], trial: Trial
    ) -> list[Difference]:
        """Adds the exceptions that a trial calls for. Returns the differences that none mends."""
        reference, tuning = self._reference, remedies.tuning()
        reference.look_for_flakes(found, trial)
        found = reference.differences(trial)
        parted = reference.needing_siblings(tuning, trial, found)
        reference.look_for_flakes([one for one in parted if one not in found], trial)
        for difference in parted:
            if difference.entry not in reference.flaky:
                remedies.keep_whole(difference)
        remedies.precautions = self._precautions(tuning.values)
        whole = {one.entry for one in parted}
        left = [one for one in reference.differences(trial) if one.entry not in whole]
        return remedies.answer(left, trial.entries, trial.report.run.jobs if trial.report else 1)

    def _remedies(self, tuning: Tuning, change: Iterable[str], label: str) -> Remedies:
        active = {*self._given.departures, *tuning.values}
        remedies = Remedies(tuning, change, active, label)
        remedies.precautions = self._precautions(tuning.values)
        return remedies

    def _precautions(self, values: Values) -> list[Exemption]:
        active = {*self._given.departures, *values}
        return list(self._reference.precautions(active, values.keys()))

    def _excuse_isolated(self, trial: Trial, tuning: Tuning) -> None:
        """Accepts what changes in the tests that the user has isolated on purpose."""
        ours = tuning.places
        for one in self._reference.differences(trial):
            entry = trial.entries.get(one.entry)
            if entry and one.case in entry.isolated and (one.entry, one.case) not in ours:
                self._reference.excused.add((one.entry, one.case))

    def _goal(self) -> float:
        """Returns the most seconds that settings may take, to replace the best ones."""
        best, times = self.kept[-1], self._reference.times
        noise = statistics.median(times) / min(times) - 1
        share = LEAST_SHARE + min(max(noise, LEAST_NOISE), MOST_NOISE)
        return best.seconds - max(share * best.seconds, LEAST_GAIN)

    def _why_stopped(self, trial: Trial) -> Conclusion:
        if trial.error:
            return Conclusion.BROKEN
        return Conclusion.OUT_OF_TIME if self._seconds_left() <= 0 else Conclusion.TOO_SLOW

    def _run(self, request: Request) -> Trial:
        if (left := self._seconds_left()) <= 0:
            raise OutOfBudget
        return self._run_trial(replace(request, limit=min(request.limit, left)))

    def _run_in_full(self, request: Request) -> Trial:
        """Runs a check, of which the part that the budget leaves proves nothing."""
        trial = self._run(request)
        if not trial.is_complete and self._seconds_left() <= 0:
            raise OutOfBudget
        return trial

    def _seconds_left(self) -> float:
        return self._began + self._budget - self._reserve - self._clock()

    @property
    def _reference(self) -> Reference:
        assert self.reference
        return self.reference


def _places(found: list[Difference]) -> list[Place]:
    return [(one.entry, one.case) for one in found]
