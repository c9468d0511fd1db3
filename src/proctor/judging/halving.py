"""Rule 5: halving a batch whose cases all passed while its process did not."""

from msgspec import Struct
from msgspec.structs import replace

from proctor.model.results import Result
from proctor.model.test import Test
from proctor.model.work import Batch, Purpose

MOST_CULPRITS_IN_A_ROW = 8
"""If so many show the fault alone and no process has been clean, every process has it."""


class Unexplained(Struct):
    """One such process."""

    tests: list[Test]
    passes: list[Result]
    """Provisional, and in the order of `tests`."""
    failure: Result


class Conclusion(Struct):
    batches: list[Batch] = []
    culprits: list[Unexplained] = []
    """Single cases that show the fault alone."""
    binary: Unexplained | None = None
    """The process whose failure is the binary's."""
    given_up: list[Unexplained] = []


class Search:
    """The search in one group of cases. It goes depth first, so that it can stop early."""

    def __init__(self) -> None:
        self.has_clean_part = False
        self._is_over = False
        self._waiting: list[Unexplained] = []
        self._culprits: list[Unexplained] = []
        self._halved: Unexplained | None = None
        self._cases_out = 0
        self._shown_again = False

    def add(self, suspect: Unexplained) -> None:
        (self._culprits if len(suspect.tests) == 1 else self._waiting).append(suspect)

    def part_ended(self, cases: int, shows_fault: bool) -> None:
        self._cases_out -= cases
        self._shown_again |= shows_fault

    def advance(self) -> Conclusion:
        if self._cases_out:
            return Conclusion()
        halved, self._halved = self._halved, None
        if self._is_over:
            return self._give_up(None, "")
        if halved and not self._shown_again:
            count = len(halved.tests)
            culprits, self._culprits = self._culprits, []
            note = f"No single case is the cause: neither half of its {count} cases shows it."
            return replace(self._give_up(halved, note), culprits=culprits)
        enough = MOST_CULPRITS_IN_A_ROW if self._waiting else 2
        if len(self._culprits) >= enough and not self.has_clean_part:
            return self._blame_everything()
        conclusion = self._halve(self._waiting.pop()) if self._waiting else Conclusion()
        if self.has_clean_part or not conclusion.batches:
            conclusion.culprits, self._culprits = self._culprits, []
        return conclusion

    def abandon(self) -> Conclusion:
        """The run ends early: what is not placed yet stays the binary's."""
        open_ = [*self._culprits, *self._waiting, *([self._halved] if self._halved else [])]
        if self._is_over or not open_:
            return self._give_up(None, "")
        return self._give_up(open_[0], "The run ended before the cause was placed.")

    def _blame_everything(self) -> Conclusion:
        first, second = (culprit.tests[0] for culprit in self._culprits[:2])
        if first.is_split:
            note = f"{first.name} and {second.name} each show it alone, and no process was clean."
            return self._give_up(self._culprits[0], note)
        # Entries get the verdicts that processes of their own would give them.
        alone = [Batch([test], Purpose.RERUN) for one in self._waiting for test in one.tests]
        culprits, self._culprits, self._waiting = self._culprits, [], []
        return Conclusion(alone, culprits)

    def _halve(self, suspect: Unexplained) -> Conclusion:
        self._halved, self._cases_out, self._shown_again = suspect, len(suspect.tests), False
        middle = len(suspect.tests) // 2
        halves = suspect.tests[:middle], suspect.tests[middle:]
        return Conclusion([Batch(half, Purpose.HALVING) for half in halves])

    def _give_up(self, blamed: Unexplained | None, note: str) -> Conclusion:
        given_up = self._waiting + self._culprits
        self._waiting, self._culprits, self._is_over = [], [], True
        if blamed:
            blamed.failure = replace(blamed.failure, message=f"{blamed.failure.message}\n{note}")
        return Conclusion(binary=blamed, given_up=given_up)
