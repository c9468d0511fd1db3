"""`-V`: the lines of running tests, read from their logs as these grow."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from proctor.execution.output import log_name
from proctor.launchers.listing import framework_of
from proctor.launchers.shell import shell_line
from proctor.model.test import Test
from proctor.reports.text import clip, counted, one_line, printable

BYTES_AT_A_TIME = 1 << 20
LONGEST_LINE = 1 << 16
NAME_WIDTH = 100


class Follower:
    """Of one process."""

    def __init__(self, folder: Path, number: int, label: str, tests: Sequence[Test]) -> None:
        """Make it before the process starts."""
        first = tests[0]
        self._log = folder / log_name(number, label)
        self._position = 0
        self._unfinished = b""
        self._names: dict[bytes | None, str] = {}
        if len(tests) == 1:
            self._name = _shown(first.name)
            self.opening = f"  {self._name} $ {one_line(shell_line(tests))}"
        else:
            mark = framework_of(first.recipe).case_mark
            self._names = {mark(test.case or ""): test.name for test in tests}
            self._name = _shown(first.suite)
            program = one_line(first.recipe.program)
            self.opening = f"  {self._name} $ {program} ({counted(len(tests), 'case')})"
        # A run that was killed may have left one of this name.
        with suppress(OSError):
            self._log.unlink()

    def read(self, to_the_end: bool = False) -> list[str]:
        """The new whole lines, in blocks."""
        data = self._unfinished + self._more(-1 if to_the_end else BYTES_AT_A_TIME)
        end = data.rfind(b"\n") + 1
        if to_the_end or len(data) - end > LONGEST_LINE:
            end = len(data)
        data, self._unfinished = data[:end], data[end:]
        if not self._names:
            return self._marked(data)
        blocks, lines = [], list[bytes]()
        for line in data.splitlines(keepends=True):
            if name := self._names.get(line):
                blocks += self._marked(b"".join(lines))
                self._name, lines = _shown(name), []
            lines.append(line)
        return blocks + self._marked(b"".join(lines))

    def _more(self, size: int) -> bytes:
        try:
            # Opened anew each time, which is what makes NFS show another node's writes.
            with open(self._log, "rb") as file:
                file.seek(self._position)
                data = file.read(size)
        except OSError:
            return b""
        self._position += len(data)
        return data

    def _marked(self, data: bytes) -> list[str]:
        text = printable(data.decode(errors="backslashreplace")).removesuffix("\n")
        mark = f"  {self._name} | "
        return [mark + text.replace("\n", "\n" + mark)] if data else []


def _shown(name: str) -> str:
    return clip(one_line(name), NAME_WIDTH)
