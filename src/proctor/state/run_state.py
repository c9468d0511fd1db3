"""Adds up the events of a run: as they happen, on resuming, and for a later report."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from proctor.model.results import Process, Result
from proctor.model.test import Status, Test, entry_named_by
from proctor.state.records import Amended, Begun, Judged, Planned, ProgramFacts, Record, Suspicion

NEVER_STARTED = "the run ended before this test had a verdict"


class RunState:
    def __init__(self, begun: Begun, tests: Sequence[Test] = ()) -> None:
        """`tests` are those of a live run, as in `share`."""
        self.results: dict[str, Result] = {}
        self.setbacks: dict[str, Result] = {}
        self.doubts: dict[str, Result] = {}
        self.victims: dict[str, Result] = {}
        self.processes: list[Process] = []
        self.suspicions: list[Suspicion] = []
        self.digests: dict[str, str] = {}
        self.programs = ProgramFacts()
        self.begin(begun, tests)

    def apply(self, record: Record) -> None:
        if isinstance(record, Judged):
            self._judge(record)
        elif isinstance(record, Begun):
            self.begin(record)
        elif isinstance(record, Amended):
            self._amend(record)
        elif isinstance(record, Suspicion):
            self.suspicions.append(record)
        else:
            self.run, self.digests = record.run, record.digests

    @property
    def is_whole(self) -> bool:
        return self.planned.keys() <= self.results.keys()

    def in_plan_order(self) -> list[Result]:
        """Returns a result for every selected test, then the failures that are no test's."""
        tests = self.planned
        known = self.setbacks | self.results if self.setbacks else self.results
        if len(known) == len(tests):
            with suppress(KeyError):
                return list(map(known.__getitem__, tests))
        results = [known.get(key) or _never_started(test) for key, test in tests.items()]
        return results + [result for key, result in known.items() if key not in tests]

    def by_location(self, *, with_open_failures: bool = False) -> dict[str, list[Result]]:
        """Returns the results for the history, by the key of their target."""
        results = self.results
        if with_open_failures:
            results = self.doubts | self.victims | self.setbacks | results
        first = self._home or self.run.targets[0]
        if not self._homes:
            return {first: list(results.values())}
        homes = {
            key: self._homes.get(entry_named_by(key, self._homes) or "") for key in self.planned
        }
        by_suite = {test.suite: homes[key] for key, test in self.planned.items()}
        found: dict[str, list[Result]] = defaultdict(list)
        for key, result in results.items():
            found[homes.get(key, by_suite.get(result.suite)) or first].append(result)
        return found

    def share(self, tests: list[Test]) -> None:
        """Replaces `Planned` records by the tests that a live run holds anyway, to save memory."""
        self.planned.update((test.id, test) for test in tests)

    def begin(self, begun: Begun, tests: Sequence[Test] = ()) -> None:
        """Applies the first record of a run, or of its resumption."""
        self.run, self.fingerprint, self._homes = begun.run, begun.fingerprint, begun.homes
        self.begun_at, self._home = begun.at, begun.home
        self.digests = {}
        planned: Sequence[Planned | Test] = tests or begun.tests
        self.planned = {test.id: test for test in planned}
        self.results = {
            key: result
            for key, result in self.results.items()
            if result.status is not Status.NOT_RUN and not result.provisional
        }

    def _amend(self, record: Amended) -> None:
        self.planned.update((test.id, test) for test in record.added)
        for key in record.removed:
            if key not in self.results or not self.results[key].attempts:
                self.planned.pop(key, None)
                self.results.pop(key, None)

    def _judge(self, record: Judged) -> None:
        for result in record.results:
            self.results[result.id] = result
        if record.setbacks or record.doubts or record.victims:
            self.setbacks.update((result.id, result) for result in record.setbacks)
            self.doubts.update((result.id, result) for result in record.doubts)
            self.victims.update((result.id, result) for result in record.victims)
        self.run.warnings += record.warnings
        if record.programs:
            self.programs.startups |= record.programs.startups
            self.programs.silent |= record.programs.silent
        for process in record.processes:
            self.processes.append(process)
            self.run.duration = max(self.run.duration, process.end)


def _never_started(test: Planned | Test) -> Result:
    return Result(
        test.id,
        test.name,
        test.suite,
        Status.NOT_RUN,
        duration=0.0,
        attempts=0,
        message=NEVER_STARTED,
    )
