"""Compares the filters of tests with the cases that their binaries have."""

from collections.abc import Collection, Iterator, Sequence, Set
from pathlib import Path

from msgspec.structs import replace

from proctor.checking.mistakes import Remark, follows_others, mistake, note
from proctor.frameworks.base import Framework, Words
from proctor.frameworks.registry import framework_of
from proctor.model.command import Command
from proctor.model.errors import ProctorError
from proctor.model.recipe import Recipe
from proctor.model.test import Entry
from proctor.planning import shared_filters
from proctor.programs.commands import selection_of
from proctor.programs.listing import listing_command, take_listing


class ListedCases:
    """The cases in one listing of a program."""

    def __init__(self, recipe: Recipe) -> None:
        self.framework: Framework = framework_of(recipe)
        listing = take_listing(recipe)
        self.names, self.is_complete = listing.names, listing.is_complete
        self.disabled = self.framework.disabled(Command(()), self.names)
        self._known = set(self.names)
        self._selections: dict[Words, list[str]] = {}

    def of(self, test: Entry) -> list[str]:
        """Returns the listed cases that a test selects."""
        if test.case in self._known:
            return [test.case]
        if test.case:
            return [name for name in self.names if self.framework.comes_along(test.case, name)]
        return self.matching(test.recipe.cases.selection if test.recipe.cases else ())

    def matching(self, selection: Words) -> list[str]:
        if selection not in self._selections:
            self._selections[selection] = self.framework.chosen(selection, self.names)
        return self._selections[selection]


class CaseSurvey:
    """Lists each binary once, and again only where other settings might bring other cases."""

    def __init__(self, extra_arguments: Sequence[str]) -> None:
        self._extra_arguments = tuple(extra_arguments)
        self._first: dict[str, ListedCases] = {}
        self._listings: dict[Command, ListedCases | ProctorError] = {}
        self._selections: list[tuple[str, Entry, list[str]]] = []
        self._examined: dict[str, tuple[Entry, ListedCases]] = {}

    def examine(self, test: Entry) -> Iterator[Remark]:
        """Lists a test's program if need be, and yields a remark if that fails."""
        program = test.recipe.program
        try:
            cases = self._first.get(program)
            if not (cases and test.case and cases.of(test)):
                cases = self._list(test)
            self._first.setdefault(program, cases)
            if test.case and not (cases.of(test) or cases.is_complete):
                cases = self._list(_by_name(test))
        except ProctorError as error:
            if test.is_bare_program:
                raise
            needs_more = follows_others(test) or test.recipe.command.launchers
            yield Remark(not needs_more, str(error), (test.name,))
            return
        self._selections.append((program, test, cases.of(test)))
        self._examined[test.id] = test, cases

    def filters(self, selected: Set[str]) -> Iterator[Remark]:
        """Yields the remarks on the selected entries' filters, once all tests are examined.

        A filter that several programs share need not suit each.
        """
        excused = set()
        for group in shared_filters.groups(test for test, _ in self._examined.values()):
            if any(self._examined[test.id][1].of(test) for test in group):
                excused |= {test.id for test in group}
        for test, cases in self._examined.values():
            if test.id in selected:
                yield from _judge_filter(test, cases, test.id in excused or test.policy.allow_empty)

    def unselected(self, tiers: Collection[str], programs: Set[str]) -> Iterator[Remark]:
        """Yields notes on the cases of these programs that no entry selects, or no tier."""
        by_entries: dict[str, set[str]] = {binary: set() for binary in self._first}
        by_tiers: dict[str, set[str]] = {binary: set() for binary in self._first}
        for binary, test, selected in self._selections:
            by_entries[binary].update(selected)
            if not tiers or any(label in tiers for label in test.labels):
                by_tiers[binary].update(selected)
        for binary, cases in self._first.items():
            if binary not in programs:
                continue
            left = [c for c in cases.names if c not in by_tiers[binary] and c not in cases.disabled]
            if by_none := [case for case in left if case not in by_entries[binary]]:
                yield note(f"no entry selects these cases of {binary}", *by_none)
            if outside_tiers := [case for case in left if case in by_entries[binary]]:
                yield note(f"no tier selects these cases of {binary}", *outside_tiers)

    def _list(self, test: Entry) -> ListedCases:
        command = test.recipe.command
        recipe = replace(
            test.recipe, command=replace(command, argv=command.argv + self._extra_arguments)
        )
        key = listing_command(recipe, Path("listing"))
        if key not in self._listings:
            try:
                self._listings[key] = ListedCases(recipe)
            except ProctorError as error:
                self._listings[key] = error
        listing = self._listings[key]
        if isinstance(listing, ProctorError):
            raise listing
        return listing


def _by_name(test: Entry) -> Entry:
    """Returns a test that selects its case by name, since a hidden case is listed only then."""
    recipe = test.recipe
    assert recipe.cases
    cases = replace(recipe.cases, selection=selection_of([test.as_test()])[0])
    return replace(test, recipe=replace(recipe, cases=cases))


def _judge_filter(test: Entry, cases: ListedCases, may_be_empty: bool) -> Iterator[Remark]:
    used, selected, binary = cases.framework, cases.of(test), test.recipe.program
    selection = test.recipe.cases.selection if test.recipe.cases else ()
    text = test.case or (used.selection_text(selection) if selection else "*")
    if not cases.names and (cases.is_complete or text == "*"):
        yield mistake(f"{binary} has no case at all; were its tests linked in?", test.name)
    elif not selected and may_be_empty:
        yield note(
            f"these are skipped, since '{text}' matches no case of their programs", test.name
        )
    elif not selected:
        yield mistake(f"the filter '{text}' matches no case of {binary}", test.name)
    elif used.disabled(test.recipe.command, selected).issuperset(selected):
        yield note(f"the filter '{text}' matches only disabled cases of {binary}", test.name)
    elif selection:
        for part in used.selection_parts(selection):
            if not cases.matching(part):
                pattern = used.selection_text(part)
                yield note(f"'{pattern}' in a filter matches no case of {binary}", test.name)
