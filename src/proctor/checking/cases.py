"""Holding the filters of tests against the cases that their binaries have."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from proctor.checking.findings import Finding, follows_others, mistake, note
from proctor.frameworks.gtest.arguments import is_on, setting
from proctor.frameworks.gtest.filters import is_disabled, matcher
from proctor.frameworks.gtest.listing import list_cases
from proctor.model.errors import ProctorError
from proctor.model.test import Command, Test


class Cases:
    """One listing of a binary."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = dict.fromkeys(names)
        self._selections: dict[str, list[str]] = {}

    def matching(self, text: str) -> list[str]:
        if not any(mark in text for mark in "*?:-"):
            return [text] if text in self.names else []
        if text not in self._selections:
            self._selections[text] = list(filter(matcher(text), self.names))
        return self._selections[text]


class Survey:
    """Lists each binary once, and again only where other settings might bring other cases."""

    def __init__(self, extra_arguments: Sequence[str]) -> None:
        self._extra_arguments = tuple(extra_arguments)
        self._first: dict[str, Cases] = {}
        self._listings: dict[Command, Cases | ProctorError] = {}
        self._selections: list[tuple[str, Test, list[str]]] = []

    def examine(self, test: Test) -> Iterator[Finding]:
        gtest = test.recipe.gtest
        if gtest is None or not gtest.recognised:
            return
        text = test.case or ("*" if gtest.filter is None else gtest.filter)
        cases = self._first.get(gtest.binary)
        try:
            if cases is None or not cases.matching(text):
                cases = self._list(test)
        except ProctorError as error:
            if test.extras.only_cases:
                raise
            needs_more = follows_others(test) or test.recipe.mpi or gtest.launched
            yield Finding(not needs_more, str(error), (test.name,))
            return
        self._first.setdefault(gtest.binary, cases)
        self._selections.append((gtest.binary, test, cases.matching(text)))
        yield from _judge_filter(test, text, cases, gtest.binary)

    def unselected(self, tiers: Collection[str]) -> Iterator[Finding]:
        by_entries: dict[str, set[str]] = {binary: set() for binary in self._first}
        by_tiers: dict[str, set[str]] = {binary: set() for binary in self._first}
        for binary, test, selected in self._selections:
            by_entries[binary].update(selected)
            if not tiers or any(label in tiers for label in test.labels):
                by_tiers[binary].update(selected)
        for binary, cases in self._first.items():
            left = [c for c in cases.names if c not in by_tiers[binary] and not is_disabled(c)]
            if by_none := [case for case in left if case not in by_entries[binary]]:
                yield note(f"no entry selects these cases of {binary}", *by_none)
            if outside_tiers := [case for case in left if case in by_entries[binary]]:
                yield note(f"no tier selects these cases of {binary}", *outside_tiers)

    def _list(self, test: Test) -> Cases:
        command = test.recipe.command
        command = replace(command, argv=command.argv + self._extra_arguments)
        if command not in self._listings:
            try:
                self._listings[command] = Cases(list_cases(replace(test.recipe, command=command)))
            except ProctorError as error:
                self._listings[command] = error
        listing = self._listings[command]
        if isinstance(listing, ProctorError):
            raise listing
        return listing


def _judge_filter(test: Test, text: str, cases: Cases, binary: str) -> Iterator[Finding]:
    selected = cases.matching(text)
    if not cases.names:
        yield mistake(f"{binary} has no case at all; were its tests linked in?", test.name)
    elif not selected:
        yield mistake(f"the filter '{text}' matches no case of {binary}", test.name)
    elif all(map(is_disabled, selected)):
        if not is_on(setting(test.recipe.command, "also_run_disabled_tests")):
            yield note(f"the filter '{text}' matches only disabled cases of {binary}", test.name)
    else:
        for pattern in filter(None, text.partition("-")[0].split(":")):
            if not cases.matching(pattern):
                yield note(f"'{pattern}' in a filter matches no case of {binary}", test.name)
