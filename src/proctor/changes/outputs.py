"""Keeps what each entry writes, and from that who writes each input."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping

from proctor.changes.bases import Bases
from proctor.changes.last_runs import LastRuns
from proctor.observing.observer import Observer


def update(
    records: Collection[LastRuns],
    record_of: Mapping[str, LastRuns],
    ran: set[str],
    bases: Bases,
    observer: Observer,
) -> None:
    """Adds the writes of the entries that `ran` to the records, which have their inputs already."""
    outputs: dict[bytes, set[str]] = defaultdict(set)
    for record in records:
        for path, entries in record.outputs.items():
            outputs[path] |= entries - bases.observed_whole
    for path, jobs in observer.outputs().items():
        outputs[path].update(bases.entries_of(jobs))

    used: set[bytes] = set()
    for record in records:
        record.outputs, record.writers = {}, {}
        for key in record.inputs():
            paths = outputs.keys() & observer.outputs_behind(*key)
            if writers := frozenset(entry for path in paths for entry in outputs[path]):
                record.writers[key] = writers
                used |= paths

    for path, writing in outputs.items():
        # What is gone as its writer ends, and no test has looked for, was a temporary file.
        if writing <= ran and path not in used and not os.path.lexists(path):
            continue
        for entry in writing:
            if entry in record_of:
                record_of[entry].outputs.setdefault(path, set()).add(entry)
