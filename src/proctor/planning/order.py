"""The order that dependencies, fixtures and preflight tests impose on entries."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from proctor.model.policy import Sharing
from proctor.model.test import NO_LINKS, Runnable, Test
from proctor.model.work import Task, group_of
from proctor.planning.listings import Listings

AnyTask = TypeVar("AnyTask", bound=Task)


def entries_of(tasks: Sequence[Task]) -> Mapping[str, Runnable]:
    """Returns, by each entry's id, one of its tests or the entry itself, to stand for its links."""
    entries = {one.entry: one if isinstance(one, Test) else one.first for one in tasks}
    if any(one.is_disabled and one.id != entry for entry, one in entries.items()):
        # A disabled case needs no fixture, but the other cases of its entry do.
        entries.update((t.entry, t) for t in tasks if isinstance(t, Test) and not t.is_disabled)
    return entries


def predecessors(entries: Mapping[str, Runnable]) -> dict[str, list[str]]:
    """Returns, for each entry that waits for others, the ids of those others."""
    linked = {entry: test for entry, test in entries.items() if test.links != NO_LINKS}
    set_ups: dict[str, list[str]] = defaultdict(list)
    before_clean_up: dict[str, list[str]] = defaultdict(list)
    for entry, test in linked.items():
        for fixture in test.links.sets_up:
            set_ups[fixture].append(entry)
        if not test.is_disabled:
            for fixture in test.links.requires + test.links.sets_up:
                before_clean_up[fixture].append(entry)

    before: dict[str, list[str]] = {}
    for entry, test in linked.items():
        links = test.links
        before[entry] = [other for other in links.depends if other in entries]
        if not test.is_disabled:
            for fixture in links.requires:
                before[entry] += (other for other in set_ups[fixture] if other != entry)
        for fixture in links.cleans_up:
            before[entry] += (other for other in before_clean_up[fixture] if other != entry)

    if preflights := [entry for entry, test in entries.items() if test.is_preflight]:
        early = set(_with_predecessors(preflights, before))
        for entry in entries.keys() - early:
            before.setdefault(entry, []).extend(preflights)
    return {entry: list(dict.fromkeys(others)) for entry, others in before.items() if others}


def find_cycle(entries: Mapping[str, Runnable]) -> list[Runnable] | None:
    """Returns entries that each wait for the next, with the first one again at the end."""
    try:
        TopologicalSorter(predecessors(entries)).prepare()
    except CycleError as error:
        return [entries[entry] for entry in reversed(error.args[1])]
    return None


def serial_order(tests: list[AnyTask]) -> list[AnyTask]:
    """Returns CTest's order at -j1: by COST, then as declared, after what each waits for."""
    rank = serial_ranks(entries_of(tests))
    return sorted(tests, key=lambda test: rank[test.entry])


def serial_ranks(entries: Mapping[str, Runnable]) -> dict[str, int]:
    """Returns the place of each entry in `serial_order`, the first one first."""
    by_cost = sorted(entries, key=lambda entry: -entries[entry].policy.cost)
    place = {entry: index for index, entry in enumerate(entries)}
    before = {e: sorted(o, key=place.__getitem__) for e, o in predecessors(entries).items()}
    return {entry: index for index, entry in enumerate(_with_predecessors(by_cost, before))}


def cases_out_of_order(tests: list[Test], listings: Listings) -> set[str]:
    """Returns the ids of the cases that must begin a new process.

    A program runs cases in its own order, so a batch must end where the declared one differs.
    """
    if not any(test.sharing is Sharing.BETWEEN_ENTRIES for test in tests):
        return set()
    groups: dict[Hashable, list[Test]] = defaultdict(list)
    for test in serial_order(tests):
        if test.case and test.sharing is Sharing.BETWEEN_ENTRIES and not test.obstacle:
            groups[group_of(test)].append(test)
    shared = [group for group in groups.values() if group[0].entry != group[-1].entry]
    listings.fetch(group[0].recipe for group in shared if not group[0].is_split)
    found: set[str] = set()
    for group in shared:
        rank = {case: index for index, case in enumerate(listings.latest(group[0].recipe))}
        previous = len(rank)
        for test in group:
            place = rank.get(test.case or "", len(rank))
            if place <= previous or place == len(rank):
                found.add(test.id)
            previous = place
    return found


def _with_predecessors(entries: Iterable[str], before: dict[str, list[str]]) -> list[str]:
    ordered: list[str] = []
    seen: set[str] = set()
    stack = [("", iter(entries))]
    while stack:
        entry = next(stack[-1][1], None)
        if entry is None:
            ordered.append(stack.pop()[0])
        elif entry not in seen:
            seen.add(entry)
            stack.append((entry, iter(before.get(entry, ()))))
    return ordered[:-1]
