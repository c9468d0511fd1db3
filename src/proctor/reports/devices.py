"""Noticing that failures gather on one GPU, which may then be the cause."""

from collections import Counter, defaultdict

from proctor.model.results import Report
from proctor.model.test import FAILURES
from proctor.reports.text import counted

FEWEST_FAILURES = 3
PLENTY_OF_FAILURES = 6
LEAST_SHARE = 0.8


def gathered_failures(report: Report) -> str | None:
    """It counts processes, since one failure may spoil the rest of its batch."""
    places = {p.number: (p.node, p.gpus[0]) for p in report.processes if len(p.gpus) == 1}
    used = Counter(places.values())
    if len(used) < 2:
        return None
    attempts = [(one.process, one.id) for one in report.tests if one.status in FAILURES]
    attempts += [(p.number, i) for p in report.processes for i, s in p.setbacks if s in FAILURES]
    failed: dict[int, set[str]] = defaultdict(set)
    for number, test_id in attempts:
        if number in places:
            failed[number].add(test_id)
    for place, count in Counter(places[number] for number in failed).most_common(1):
        tests = set().union(*(ids for number, ids in failed.items() if places[number] == place))
        is_often = count >= PLENTY_OF_FAILURES or 2 * count >= used[place]
        if (
            min(count, len(tests)) >= FEWEST_FAILURES
            and is_often
            and count >= LEAST_SHARE * len(failed)
        ):
            node, device = place
            return (
                f"failures gather on GPU {device}{f' of {node}' if node else ''}: {count} of its "
                f"{used[place]} processes had one, against {len(failed) - count} of "
                f"{len(places) - used[place]} on {counted(len(used) - 1, 'other GPU')}. "
                "Check that device, or leave it out of --gpus"
            )
    return None
