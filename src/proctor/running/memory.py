"""The history of a run's targets, read before the run and added to after it."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from proctor.model.results import Result
from proctor.options import Options
from proctor.running.recorder import Recorder
from proctor.sources.target import Target
from proctor.state.history import History, Memory
from proctor.state.journal import Recorded


class Recollection:
    def __init__(self, targets: list[Target], options: Options) -> None:
        self.history = History(Path(options.state_dir))
        self._targets = targets
        self._options = options
        self.memory, *others = [self.history.recall(target.location) for target in targets]
        for other in others:
            _join(self.memory, other)

    def last_failed(self, past: Recorded | None = None) -> dict[str, str | None] | None:
        """What --last-failed selects, as `Planner` takes it. None if it was not asked for."""
        options = self._options
        by_rerun = options.rerun_failed and not any(t.reruns_with_variables for t in self._targets)
        if not (options.last_failed or by_rerun):
            return None
        if past:
            # The interrupted run has changed what failed last.
            return dict.fromkeys(past.planned)
        return {test_id: self.memory.synthetic.get(test_id) for test_id in self.memory.failed}

    def record(self, recorder: Recorder, target_of: Mapping[str, Target], started: float) -> None:
        by_location: dict[str, list[Result]] = defaultdict(list)
        first = self._targets[0].location
        if len(self._targets) == 1:
            by_location[first] = list(recorder.results.values())
        else:
            suites = {test.suite: test.entry for test in recorder.tests.values()}
            for result in recorder.results.values():
                test = recorder.tests.get(result.id)
                target = target_of.get(test.entry if test else suites.get(result.suite, ""))
                by_location[target.location if target else first].append(result)
        for location, results in by_location.items():
            self.history.record(location, results, recorder.startups, started)


def _join(memory: Memory, other: Memory) -> None:
    memory.durations |= other.durations
    memory.failed |= other.failed
    memory.isolated |= other.isolated
    memory.startups |= other.startups
    memory.unstarted |= other.unstarted
    memory.synthetic |= other.synthetic
