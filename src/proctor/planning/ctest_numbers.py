"""CTest's ways to pick tests one by one: by their numbers (-I), and by names in a file."""

import os
from collections.abc import Sequence

from msgspec import Struct

from proctor.model.errors import ProctorError
from proctor.support.limits import SizeLimit
from proctor.support.text import read_text


class Numbers(Struct, frozen=True):
    """The argument of -I: START,END,STRIDE,N,N..."""

    start: float
    end: float | None
    stride: float
    others: list[int]

    @classmethod
    def parse(cls, given: str, places: Sequence[str]) -> "Numbers":
        file = _find(given, places)
        text = _lines("-I", file)[0] if os.path.isfile(file) else given
        parts = [part.strip() for part in f"{text},,".split(",")]
        if not all(part.replace(".", "", 1).isdecimal() for part in parts if part):
            raise ProctorError(
                f"-I {given} is neither START,END,STRIDE,N..., such as 3,9 or 0,0,0,4,7, nor a "
                "file that holds this"
            )
        start, end, stride, *others = (float(part) if part else None for part in parts)
        extra = [int(number) for number in others if number is not None]
        return cls(1 if start is None else start, end, 1 if stride is None else stride, extra)

    def among(self, count: int) -> set[int]:
        """Returns the numbers that it names among so many entries, which may be none."""
        end = count if self.end is None else self.end
        if self.stride < 1:
            end = min(end, max(count, self.start))
            steps = range(int(self.start), int(end) + 1 if self.stride else 0)
            return {*steps, *self.others}
        last = int((min(end, count) - self.start) // self.stride)
        beyond = [count + 1] if count < self.start <= end else []
        stepped = (int(self.start + step * self.stride) for step in range(last + 1))
        return {*stepped, *beyond, *self.others}


def names_in(flag: str, file: str | None, places: Sequence[str]) -> frozenset[str] | None:
    return None if file is None else frozenset(_lines(flag, _find(file, places)))


def _find(file: str, places: Sequence[str]) -> str:
    """Returns the path of a flag's file.

    CTest takes a relative path from the tree, and a user may well mean the current folder.
    """
    return next(filter(os.path.isfile, (os.path.join(place, file) for place in places)), file)


def _lines(flag: str, file: str) -> list[str]:
    """Returns the lines of a flag's file, with any spaces at their ends."""
    try:
        return read_text(file, SizeLimit.NAMES, errors="replace").split("\n")
    except ProctorError as error:
        raise ProctorError(f"{flag}: {error}") from None
