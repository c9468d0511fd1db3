"""A process's output: a capped log, and matchers that see all of it."""

from __future__ import annotations

import os
import re
from collections import deque
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.execution.jobs import Job
from proctor.frameworks.base import LAST_BYTES
from proctor.model.evidence import Match
from proctor.model.recipe import Rules

if TYPE_CHECKING:
    from proctor.support.patterns.streaming import OutputMatcher

HEAD_BYTES = 4 << 20
TAIL_BYTES = 4 << 20
SKIP_TAG_PATTERNS = frozenset({r"\[  SKIPPED \]", r"\[  SKIPPED ]"})
"""What CMake's modules that discover cases use to notice a skipped one."""
SKIP_TAG = b"[  SKIPPED ]"
SANITIZER_KEYWORDS = (b": runtime error: ", b"Sanitizer: ")
SANITIZER_REPORT = (
    rb"[^\n]{0,300}(?::\d+: runtime error: |(?:ERROR|WARNING): \w+Sanitizer: )[^\n]{0,300}"
)


def log_name(number: int, label: str) -> str:
    return f"logs/{number:05}-{re.sub(r'[^A-Za-z0-9_.-]+', '_', label)[:80]}.log"


def sanitizer_report(output: bytes) -> str | None:
    """Returns the first line of the first sanitizer's report in the output."""
    if not any(keyword in output for keyword in SANITIZER_KEYWORDS):
        return None
    for line in output.split(b"\n"):
        has_keyword = any(keyword in line for keyword in SANITIZER_KEYWORDS)
        if has_keyword and (found := re.search(SANITIZER_REPORT, line)):
            return found[0].decode(errors="replace").strip()
    return None


class Output:
    """Logs and matches a process's output.

    The log is created on the first byte. A disk that is full costs the log, not the verdict.
    """

    def __init__(self, folder: Path, job: Job) -> None:
        self.log: str | None = None
        self.last = b""
        self.sanitizer: str | None = None
        self.out_of_memory: str | None = None
        self._folder = folder
        self._job = job
        self._groups = _pattern_groups(
            job.recipe.rules, job.deadlines.declared.after_match_patterns
        )
        # Most entries look only for the tag, and print a few lines without it: no matcher for them.
        self._awaits_tag = self._groups.keys() == {Match.SKIP_TAG.value}
        self._matcher = _matcher(self._groups) if self._groups and not self._awaits_tag else None
        self._file: int | None = None
        self._size = 0
        self._tail: deque[bytes] = deque()
        self._tail_size = 0

    @property
    def matched(self) -> dict[str, str]:
        return self._matcher.matched if self._matcher else {}

    def feed(self, data: bytes) -> None:
        if self._awaits_tag and (len(whole := self.last + data) > LAST_BYTES or SKIP_TAG in whole):
            self._awaits_tag, self._matcher = False, _matcher(self._groups)
            self._matcher.feed(self.last)
        if self._matcher:
            self._matcher.feed(data)
        self.sanitizer = self.sanitizer or sanitizer_report(self.last[-400:] + data)
        if self._job.may_share_gpu and not self.out_of_memory:
            from proctor.support.gpu_memory import out_of_memory_line

            self.out_of_memory = out_of_memory_line(self.last[-400:] + data)
        self.last = (self.last + data[-LAST_BYTES:])[-LAST_BYTES:]
        self.note(data)

    def note(self, data: bytes) -> None:
        """Adds to the log what the test did not print."""
        room = max(0, HEAD_BYTES - self._size)
        self._size += len(data)
        if room:
            self._write(data[:room])
        if rest := data[room:]:
            self._tail.append(rest)
            self._tail_size += len(rest)
            while self._tail_size - len(self._tail[0]) >= TAIL_BYTES:
                self._tail_size -= len(self._tail.popleft())

    def close(self) -> None:
        if self._matcher:
            self._matcher.finish()
        if self._tail:
            tail = b"".join(self._tail)[-TAIL_BYTES:]
            if lost := self._size - HEAD_BYTES - len(tail):
                self._write(b"\n[proctor: %d bytes of output left out]\n" % lost)
            self._write(tail)
        if self._file is not None:
            os.close(self._file)

    def _write(self, data: bytes) -> None:
        try:
            if self._file is None:
                name = log_name(self._job.number, self._job.label)
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                self._file = os.open(f"{self._folder}/{name}", flags, 0o666)
                self.log = name
            os.write(self._file, data)
        except OSError:
            pass


def _matcher(groups: dict[str, tuple[str, ...]]) -> OutputMatcher:
    from proctor.support.patterns.streaming import OutputMatcher

    return OutputMatcher(groups)


@lru_cache(maxsize=64)
def _pattern_groups(rules: Rules, restarts: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    groups = {
        Match.PASSES: rules.pass_patterns,
        Match.FAILS: rules.fail_patterns,
        Match.SKIPS: tuple(p for p in rules.skip_patterns if p not in SKIP_TAG_PATTERNS),
        Match.SKIP_TAG: tuple(p for p in rules.skip_patterns if p in SKIP_TAG_PATTERNS),
        Match.RESTARTS_CLOCK: restarts,
    }
    return {group.value: patterns for group, patterns in groups.items() if patterns}
