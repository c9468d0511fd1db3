"""Bounded excerpts of logs, which may be huge, binary or gone."""

from pathlib import Path

from proctor.reports.text import clip, printable


def read_excerpt(path: Path, limit: int) -> str:
    """About `limit` bytes of a file: its start, and more of its end, where the failure is."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            if size <= limit:
                data = file.read(limit)
            else:
                head = file.read(limit // 4)
                file.seek(size - limit + len(head))
                gap = f"\n[... {size - limit:,} bytes left out ...]\n".encode()
                data = head + gap + file.read(limit - len(head))
    except OSError as error:
        return printable(f"[cannot read {path}: {error.strerror}]")
    return printable(data.decode(errors="backslashreplace")).rstrip()


def shorten(text: str, lines: int, width: int = 1000) -> str:
    """At most `lines` lines of a text, from its start and its end."""
    every = text.split("\n")
    if len(every) > lines:
        head = lines // 4
        every = [*every[:head], "[... lines left out ...]", *every[head - lines :]]
    return "\n".join(clip(line, width) for line in every)


class LogBudget:
    """Reads the logs for one document. They get shorter, and then stop, as its room runs out."""

    def __init__(self, folder: str, each: int, total: int) -> None:
        self._folder = Path(folder)
        self._each = each
        self._left = total

    def read(self, log: str) -> str:
        limit = min(self._each, self._left // 16)
        if limit < 500:
            return printable(f"[no room left in this report; see {self._folder / log}]")
        text = read_excerpt(self._folder / log, limit)
        self._left -= len(text)
        return text
