"""Turns what was observed of each process into the basis of its tests."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from proctor.changes.last_runs import Basis, UsedFile
from proctor.model.test import Test
from proctor.observing.files import Input
from proctor.observing.observer import Observer
from proctor.observing.states import States
from proctor.state.run_state import RunState


class Bases:
    def __init__(
        self, observer: Observer | None, states: States, tests: list[Test], run: RunState
    ) -> None:
        self.of_process = cache(self._of_process)
        self.with_earlier = cache(_with_earlier)
        self._observer = observer
        self._failures = run.setbacks
        self._states = states
        self._used_file = cache(self._describe)
        self._joined: dict[tuple[Basis | None, int], Basis] = {}
        self._entries: dict[int, set[str]] = defaultdict(set)
        self.observed_whole: set[str] = set()
        """The entries of which every write is known."""
        for test in tests:
            for result in run.results.get(test.id), run.setbacks.get(test.id):
                if result and result.process:
                    self._entries[result.process].add(test.entry)
                    if observer and not test.is_split and observer.has_seen_all(result.process):
                        self.observed_whole.add(test.entry)

    def of_last_failure(self, test: Test) -> Basis | None:
        """Returns the basis of the test's last failed attempt, if that was observed."""
        failure = self._failures.get(test.id)
        return self.of_process(failure.process)[0] if failure else None

    def with_declared(self, basis: Basis | None, declared: tuple[UsedFile, ...]) -> Basis:
        """Returns a basis with the files of `inputs` added, the same one for the same arguments."""
        key = basis, id(declared)
        if key not in self._joined:
            self._joined[key] = Basis(declared + (basis.files if basis else ()))
        return self._joined[key]

    def entries_of(self, processes: Iterable[int]) -> tuple[str, ...]:
        if not processes:
            return ()
        return tuple(sorted({entry for one in processes for entry in self._entries.get(one, ())}))

    def _of_process(self, number: int | None) -> tuple[Basis | None, str | None]:
        """Returns a process's basis, unless it was not observed, and why that may be incomplete."""
        seen = self._observer.observation(number) if self._observer and number else None
        if seen is None:
            return None, None
        return Basis(tuple(map(self._used_file, seen.inputs))), seen.incomplete_because

    def _describe(self, used: Input) -> UsedFile:
        path, aspect, state, writers = used
        state = self._states.completed(path, state)
        return UsedFile(path, aspect, state, self.entries_of(writers))


def _with_earlier(basis: Basis, earlier: Basis) -> Basis:
    """Returns a basis with the files added that only an earlier one has."""
    files = {(file.path, file.aspect): file for file in (*earlier.files, *basis.files)}
    return Basis(tuple(files.values()))
