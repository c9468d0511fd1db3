"""The progress bar at the foot of a terminal."""

import io
import sys
from typing import IO, cast

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from proctor.support import messages


class _Screen(io.TextIOBase):
    """The console's stream, which may go away without ending the run."""

    def __init__(self) -> None:
        self._stream = messages.console_stream()

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self._stream.encoding

    def write(self, text: str) -> int:
        messages.draw(self._stream, text)
        return len(text)


class LiveView:
    def __init__(self, coloured: bool) -> None:
        self._console = Console(
            file=cast(IO[str], _Screen()),
            force_terminal=True,
            color_system="standard" if coloured else None,
            markup=False,
            highlight=False,
            emoji=False,
        )
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            # Warnings go above the bar, unless they were sent somewhere else.
            redirect_stderr=sys.stderr.isatty(),
        )
        self._live.start()
        # Nothing could bring the cursor back after SIGKILL.
        self._console.show_cursor()

    def update(
        self, done: int, total: int, red: bool, facts: list[str], running: list[str]
    ) -> None:
        colour = "red" if red else "green"
        width = max(10, min(40, self._console.width - 24))
        bar = Table.grid(padding=(0, 1))
        bar.add_column(width=width)
        bar.add_row(
            ProgressBar(total, done, width, complete_style=colour, finished_style=colour),
            _line(f"{done:,}/{total:,} {done * 100 // max(total, 1)}%", "bold"),
        )
        lines = [_line("; ".join(facts)), *(_line(f"  {one}", "dim") for one in running)]
        self._live.update(Group(bar, *lines), refresh=True)

    def print(self, text: str) -> None:
        messages.log(text)
        self._console.print(Segments([Segment(text)]), crop=False)

    def stop(self) -> None:
        self._live.stop()


def _line(text: str, style: str = "") -> Text:
    return Text(text, style=style, no_wrap=True, overflow="ellipsis")
