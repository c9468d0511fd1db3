"""Rule 5: halving a batch whose cases all passed while its process did not."""

from msgspec import Struct

from proctor.model.results import Result
from proctor.model.test import Test
from proctor.scheduling.batches import Batch, Purpose


class Unexplained(Struct):
    """One such process."""

    tests: list[Test]
    passes: list[Result]
    """Provisional, and in the order of `tests`."""
    failure: Result


class Conclusion(Struct):
    halves: list[Batch] = []
    culprit: Unexplained | None = None
    """A single case that shows the fault alone."""
    binary: Unexplained | None = None
    """The process whose failure is the binary's."""
    given_up: list[Unexplained] = []


class Search:
    """The search in one group of cases. It goes depth first, so that it can stop early."""

    def __init__(self) -> None:
        self.is_over = False
        """The binary has taken the blame, so more such processes need no explanation."""
        self._waiting: list[Unexplained] = []
        self._culprits: list[Unexplained] = []
        self._halved: Unexplained | None = None
        self._halves_out = 0
        self._shown_again = False

    def add(self, suspect: Unexplained) -> None:
        (self._culprits if len(suspect.tests) == 1 else self._waiting).append(suspect)

    def half_ended(self, clean: bool) -> None:
        self._halves_out -= 1
        self._shown_again |= not clean

    def advance(self) -> Conclusion:
        if self._halves_out:
            return Conclusion()
        halved, self._halved = self._halved, None
        if self.is_over:
            return self._give_up(None, "")
        if len(self._culprits) > 1:
            names = " and ".join(culprit.tests[0].name for culprit in self._culprits[:2])
            return self._give_up(self._culprits[0], f"{names} each show it alone.")
        if halved and not self._shown_again:
            note = (
                f"No single case is the cause: each half of its {len(halved.tests)} cases passes."
            )
            return self._give_up(halved, note, keep_culprit=True)
        if self._waiting:
            return self._halve(self._waiting.pop())
        return Conclusion(culprit=self._culprits.pop() if self._culprits else None)

    def abandon(self) -> Conclusion:
        """The run ends early: what is not placed yet stays the binary's."""
        open_ = [*self._culprits, *self._waiting, *([self._halved] if self._halved else [])]
        if self.is_over or not open_:
            return self._give_up(None, "")
        return self._give_up(open_[0], "The run ended before the cause was placed.")

    def _halve(self, suspect: Unexplained) -> Conclusion:
        self._halved, self._halves_out, self._shown_again = suspect, 2, False
        middle = len(suspect.tests) // 2
        halves = suspect.tests[:middle], suspect.tests[middle:]
        return Conclusion(halves=[Batch(half, Purpose.HALVING) for half in halves])

    def _give_up(
        self, blamed: Unexplained | None, note: str, keep_culprit: bool = False
    ) -> Conclusion:
        culprit = self._culprits.pop() if keep_culprit and self._culprits else None
        given_up = self._waiting + self._culprits
        self._waiting, self._culprits, self.is_over = [], [], True
        if blamed:
            blamed.failure.message += f"\n{note}"
        return Conclusion(culprit=culprit, binary=blamed, given_up=given_up)
