"""Keeping the default number of jobs within the memory of the machine or its cgroup."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.backends.machine import local_node
from proctor.support import messages
from proctor.support.tools import Cost

if TYPE_CHECKING:
    from proctor.support.gpus import Gpus

CGROUPS = Path("/sys/fs/cgroup")
SMALL = 100 << 20
HEADROOM = 1.25
"""A listing shows only what a program needs before its first case."""


def within_memory(
    jobs: int | None, jobs_per_gpu: int, gpus: Gpus | None, costs: Mapping[str, Cost]
) -> int | None:
    memory, program = max(((cost.memory, path) for path, cost in costs.items()), default=(0, ""))
    if memory < SMALL:
        return jobs
    room, slots = min(_limits()), local_node("", jobs, jobs_per_gpu, gpus).slots
    if (fitting := max(1, int(room / memory / HEADROOM))) >= slots:
        return jobs
    messages.warn(
        f"{os.path.basename(program)} takes {memory / 1e9:.1f} GB to start, and "
        f"{room / 1e9:.1f} GB are free, so the run has -j{fitting}, not -j{slots}; -j decides"
    )
    return fitting


def _limits() -> Iterator[int]:
    available = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    yield int(available[1]) * 1024 if available else 1 << 62
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, place = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(place), *Path(place).parents):
                with suppress(OSError, ValueError):
                    yield int((CGROUPS / controllers / folder.relative_to("/") / name).read_text())
