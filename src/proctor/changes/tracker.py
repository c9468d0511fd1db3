"""A run with `--changed`: narrows its plan, observes its tests, and records what they rest on."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from proctor.changes import conditions, last_runs, outputs
from proctor.changes.bases import Bases
from proctor.changes.declarations import Declarations
from proctor.changes.last_runs import Basis, EarlierWriters, LastRun, LastRuns
from proctor.changes.objections import objection_to
from proctor.changes.reasons import Reason, ReasonKind
from proctor.changes.selection import Comparison
from proctor.changes.writers import Writers
from proctor.model.policy import Departure
from proctor.model.results import Result, RunInfo, details_of
from proctor.model.test import Test
from proctor.observing.observer import Observer
from proctor.observing.seccomp import Unavailable
from proctor.observing.states import States
from proctor.planning.matching import Applied
from proctor.planning.planner import Plan
from proctor.reports.text import counted
from proctor.settings.parts import Settings
from proctor.sources.target import Target
from proctor.state.history import History, TargetHistory
from proctor.state.run_state import RunState
from proctor.support.names import some

NO_BASIS = Basis()


class Tracker:
    """Call `narrowed`, and for a run `start_observing`, then `record` and `further` in turns."""

    def __init__(
        self,
        targets: list[Target],
        settings: Settings,
        history: History,
        memory: TargetHistory,
        past: RunState | None,
    ) -> None:
        self.reasons: dict[str, Reason] = {}
        """Why each test of the narrowed plan is selected."""
        self.observer: Observer | None = None
        self._why_no_observer = "it runs on another host"
        self._settings = settings
        self._history = history
        self._memory = memory
        self._resumed = set(past.planned) if past else None
        self._by_key = {
            one.history_key: last_runs.load(history, one.history_key) for one in targets
        }
        self._entries = {entry.id: entry for target in targets for entry in target.entries}
        self._records: dict[str, LastRuns] = defaultdict(LastRuns)
        """The record of each entry's target."""
        for target in targets:
            record = self._by_key[target.history_key]
            self._records.update((entry.id, record) for entry in target.entries)
        records = self._by_key.values()
        self._states = States({key: one for r in records for key, one in r.digests.items()})
        self._conditions = conditions.of_run(settings)
        self._time = max((last.at for one in records for last in one.tests.values()), default=0)

    def narrowed(self, plan: Plan, applied: Mapping[str, Applied]) -> Plan:
        """Returns the plan without the unchanged tests. They must be built, and about to start."""
        self._plan = plan
        self._entries.update((entry.id, entry) for entry in plan.entries)
        self._left_out = {test.id for test in plan.tests}
        self._declarations = Declarations(plan.tests, applied, self._states)
        if self._resumed is None:
            return self._select(plan.tests)
        return self._narrow(dict.fromkeys(self._resumed, Reason(ReasonKind.RESUMED)))

    def further(self) -> Plan | None:
        """Returns a plan for the tests whose inputs the run has changed, or has left unwritten.

        The former were left out. The latter turned out to need one that was.
        """
        if not (self._left_out and (self.reasons or self._resumed is not None)):
            return None
        left_out = {test.entry for test in self._plan.tests if test.id in self._left_out}

        def is_candidate(test: Test) -> bool:
            last = self._records[test.entry].tests.get(test.id)
            lacks_writer = last is not None and not left_out.isdisjoint(last.writers.absent)
            return test.id in self._left_out or lacks_writer

        plan = self._select(filter(is_candidate, self._plan.tests))
        return plan if plan.tests else None

    def start_observing(self, run_folder: Path) -> None:
        if self._settings.resources.slurm:
            return
        try:
            self.observer = Observer(self._states)
        except Unavailable as error:
            self._why_no_observer = str(error)
        else:
            self.observer.ignore(run_folder / "ranks")
            self.observer.ignore(Path(self._settings.reporting.state_dir, "runs"))

    def may_observe(self, test: Test) -> bool:
        return self.observer is not None and test.id not in self._memory.unobservable

    def record(self, state: RunState) -> None:
        """Stores the last runs of the selected tests, and adds what must be said to the run."""
        self._time = max(time.time_ns(), self._time + 1)
        selected = [test for test in self._plan.tests if test.id in self.reasons]
        bases = Bases(self.observer, self._states, selected, state)
        objections = defaultdict(list)
        for test in selected:
            record = self._records[test.entry]
            if self.reasons[test.id].cause is not ReasonKind.NEEDED:
                record.changed_at[test.entry] = self._time
            if result := state.results.get(test.id):
                last = self._last_run(test, result, bases, record.tests.pop(test.id, None))
                record.tests[test.id] = last
                if last.objection:
                    objections[last.objection].append(test)
        if ran := [test for test in selected if test.id in state.results]:
            self._record_writers(ran, bases)
        for objection, tests in objections.items():
            self._tell(objection, tests, state.run)
        used = self._states.digests
        for key, record in self._by_key.items():
            if selected or not used.keys() <= record.digests.keys():
                record.digests = {k: v for k, v in record.digests.items() if k not in used} | used
                last_runs.store(self._history, key, record, len(self._plan.tests))

    def _record_writers(self, ran: list[Test], bases: Bases) -> None:
        """Notes who has written the inputs of any test, and who comes before those that ran."""
        in_run = {test.entry for test in ran}
        if self.observer:
            outputs.update(self._by_key.values(), self._records, in_run, bases, self.observer)
        order = Writers(self._entries, self._records)
        for test in ran:
            tests = self._records[test.entry].tests
            if earlier := order.of_inputs(test.entry, tests[test.id].basis):
                tests[test.id] = tests[test.id]._replace(writers=EarlierWriters.of(earlier, in_run))

    def _tell(self, objection: Reason, tests: list[Test], run: RunInfo) -> None:
        if objection.cause is ReasonKind.UNOBSERVED:
            run.warnings.append(
                f"--changed could not observe {counted(len(tests), 'test')}, and so will select "
                f"{some([test.name for test in tests])} again: {objection.subject}. The override "
                "`inputs` can name what a test reads"
            )
        elif objection.cause is ReasonKind.DEPARTURE:
            run.errors += (
                f"{test.name} has not changed, and {objection}; mend it, or set isolate = true"
                for test in tests
                if self.reasons[test.id] == objection
            )

    def _select(self, candidates: Iterable[Test]) -> Plan:
        comparison = Comparison(
            self._plan,
            self._records,
            self._declarations,
            self._conditions,
            self._states,
            Writers(self._entries, self._records),
        )
        reasons = comparison.changed(candidates, self._memory)
        return self._narrow(reasons | comparison.needed(reasons, self._settings.selection))

    def _narrow(self, reasons: dict[str, Reason]) -> Plan:
        plan, self.reasons = self._plan, reasons
        self._left_out = self._left_out.difference(reasons)
        tests = [test for test in plan.tests if test.id in reasons]
        for test in tests:
            self._declarations.files(test)  # As they are before it runs.
        dropped = {test.entry for test in plan.tests} - {test.entry for test in tests}
        split = [entry for entry in plan.split_entries if entry.id not in dropped]
        return replace(plan, tests=tests, split_entries=split, left_out=self._left_out)

    def _last_run(
        self, test: Test, result: Result, bases: Bases, earlier: LastRun | None
    ) -> LastRun:
        objection = objection_to(test, result, self._settings.execution)
        if objection is None and self.reasons[test.id].cause is ReasonKind.DEPARTURE:
            # It has now run without the departure, which does not undo the proof.
            objection = self.reasons[test.id]
        basis, incomplete_because = bases.of_process(result.process)
        if basis is None and objection:
            # Its verdict came from a run as declared. It still needs those that write its inputs.
            basis = bases.of_last_failure(test) or (earlier and earlier.basis)
        elif basis and earlier and self.reasons[test.id].cause is ReasonKind.NEEDED:
            # A server that it starts has not been asked this time by the tests that are left out.
            basis = bases.with_earlier(basis, earlier.basis)
        declared = self._declarations.files(test)
        if declared is not None:
            basis = bases.with_declared(basis, declared)
        elif not (objection or test.obstacle):
            if basis is None:
                incomplete_because = self._why_unobserved(test, result)
            if incomplete_because:
                objection = Reason(ReasonKind.UNOBSERVED, incomplete_because)
        definition = self._declarations.definition(test)
        return LastRun(self._time, definition, self._conditions, basis or NO_BASIS, objection)

    def _why_unobserved(self, test: Test, result: Result) -> str:
        if self.observer is None:
            return self._why_no_observer
        if not self.may_observe(test) or details_of(result).departure == Departure.CHANGED.value:
            return "it fails while it is observed"
        return "it passed before a --resume, or in a process that had to run as declared"
