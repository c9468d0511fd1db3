"""Tests that failed when they last ran, and that the targets no longer have."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from proctor.model.test import Command, Obstacle, Recipe, Role, Status, Test, entry_named_by
from proctor.sources.target import Target

GONE = Obstacle(
    Status.NOT_RUN,
    "it failed when it last ran, and is gone now. If it was renamed, run it by its new name. "
    "--last-failed says this once",
)


class Missing:
    def __init__(self, failed: Mapping[str, str | None], targets: list[Target]) -> None:
        """`failed` is as `Planner` takes it."""
        self._by_entry: dict[str | None, list[str]] = defaultdict(list)
        if failed:
            entries = {test.id for target in targets for test in target.tests}
            entries.update(*(target.left_out for target in targets))
            for test_id in sorted(failed.keys() - entries):
                if failed[test_id] is None:
                    self._by_entry[entry_named_by(test_id, entries)].append(test_id)

    def __bool__(self) -> bool:
        return bool(self._by_entry)

    def entries(self) -> list[Test]:
        parts = ((key, *key.partition("::")[::2]) for key in self._by_entry.get(None, ()))
        nothing = Recipe(Command(()))
        return [
            Test(key, name or suite, suite, key, nothing, None, GONE) for key, suite, name in parts
        ]

    def cases(self, entry: Test, found: list[Test]) -> list[Test]:
        if entry.id not in self._by_entry:
            return []
        suite, start = entry.suite if entry.role is Role.PROGRAM else entry.name, len(entry.id) + 2
        gone = sorted(set(self._by_entry[entry.id]).difference(test.id for test in found))
        case = replace(entry, suite=suite, obstacle=GONE, role=Role.TEST)
        return [replace(case, id=key, name=key[start:], case=key[start:]) for key in gone]
