"""Turns each selected entry into its tests: one for the entry, or one for each of its cases."""

from contextlib import suppress

from msgspec.structs import replace

from proctor.frameworks.registry import framework_of
from proctor.model.errors import ProctorError
from proctor.model.policy import Policy
from proctor.model.recipe import Recipe, Watch
from proctor.model.test import DISABLED, Entry, Obstacle, Status, Test
from proctor.planning.listings import Listings
from proctor.planning.missing import Missing
from proctor.planning.policies import Policies
from proctor.planning.selection import Selector
from proctor.planning.sharing import can_split
from proctor.programs.listing import ListingError, NoListing, chosen
from proctor.settings.parts import changed
from proctor.sources.target import Target
from proctor.support import messages
from proctor.time_limits import precedence

TestsByEntry = dict[str, list[Test]]


class Expander:
    """Decides which entries are split, and makes the tests. `Relisting` asks it again in a run."""

    def __init__(
        self,
        targets: list[Target],
        selector: Selector,
        policies: Policies,
        listings: Listings,
        missing: Missing,
    ) -> None:
        self.listings = listings
        self.uses_last_lists = False
        """Whether the last run's list of cases will do, since this run lists them again."""
        self.holding_named_cases: set[str] = set()
        """Ids of the entries that are split because an override names some of their cases."""
        self.stale: set[str] = set()
        """Ids of the entries whose cases the run must list again."""
        self._asked = selector.asked
        self._selector = selector
        self._policies = policies
        self._missing = missing
        declared = [entry for target in targets for entry in target.entries]
        self._has_several_entries = len(declared) > 1
        self._depended_on = {other for entry in declared for other in entry.links.depends}
        self._prerequisites: set[str] = set()
        self._case_recipes: dict[str, Recipe] = {}

    def wants_to_split(self, entry: Entry) -> bool:
        """Whether a flag or an override asks for the entry's cases, possible or not."""
        # What others depend on goes to their shard anyway, and may write one file for them.
        for_shards = self._asked.shard is not None and not self.is_depended_on(entry)
        by_name = entry.id in self.holding_named_cases or self._selector.wants_cases(entry)
        return self._asked.split or for_shards or by_name

    def splits(self, entry: Entry) -> bool:
        """Whether the entry becomes a test for each of its cases."""
        if entry.case:
            return False
        return entry.is_bare_program or (self.wants_to_split(entry) and can_split(entry))

    def selects_among_cases(self, entry: Entry) -> bool:
        """Whether the selection reaches the entry's cases, by splitting it or by its filter."""
        return self.splits(entry) or (self._takes_filter(entry) and not entry.recipe.is_opaque)

    def is_depended_on(self, entry: Entry) -> bool:
        return entry.id in self._depended_on

    def expand_selected(self, entries: list[Entry]) -> TestsByEntry:
        """Returns the selected tests of each entry."""
        tests_of = self._expand(entries)
        programs = [entry for entry in entries if entry.is_bare_program and tests_of[entry.id]]
        if self._asked.case_filter is None and any(tests_of[one.id][0].case for one in programs):
            for program in programs:
                first = tests_of[program.id][0]
                if not first.case and first.obstacle:
                    tests_of[program.id] = [_without_cases(program, others_have_cases=True)]
        return tests_of

    def expand_prerequisites(self, entries: list[Entry]) -> TestsByEntry:
        """Returns all tests of entries that selected tests need, whatever the selection says."""
        self._prerequisites = {entry.id for entry in entries}
        return self._expand(entries)

    def cases(self, entry: Entry, listed: list[str], *, is_final: bool = True) -> list[Test]:
        """Returns the selected tests of a split entry whose program has listed these cases."""
        recipe = self.case_recipe(entry)
        names = chosen(recipe, listed)
        policy = self._policies.for_split(entry, recipe, names, self.is_depended_on(entry))
        cases = _split(entry, recipe, policy, names)
        is_prerequisite = entry.id in self._prerequisites
        if not (cases or entry.is_bare_program):
            is_idle = entry.policy.allow_empty and not is_prerequisite
            if is_idle and self._selector.is_for_cases_of(entry):
                return []
            return [self._policies.for_entry(entry)]
        gone = self._missing.cases(entry, cases) if is_final else []
        if not (cases or gone):
            return [_without_cases(entry)] if self._has_several_entries else []
        if not is_prerequisite:
            cases = self._selector.cases(entry, cases + gone)
        return self._policies.for_cases(cases)

    def unlisted(self, entry: Entry, error: ProctorError) -> Test:
        """Returns the test that runs in place of the cases of an entry that cannot be listed."""
        if entry.is_bare_program:
            if not (isinstance(error, NoListing) and self._runs_all_cases()):
                raise error
            entry = replace(entry, written_selection=None)
        cause = error.summary if isinstance(error, ListingError) else error
        messages.warn(f"{entry.name} runs whole, since proctor {cause}")
        return self._policies.for_entry(entry)

    def case_recipe(self, entry: Entry) -> Recipe:
        """Returns the recipe that the cases of a split entry have."""
        if entry.id not in self._case_recipes:
            is_filtered = self._asked.case_filter is not None
            recipe = _case_recipe(entry, self._policies.timeout, is_filtered)
            self._case_recipes[entry.id] = self._policies.limited(recipe)
        return self._case_recipes[entry.id]

    def _expand(self, entries: list[Entry]) -> TestsByEntry:
        tests_of: TestsByEntry = {}
        to_list = []
        for entry in entries:
            if self._takes_filter(entry) and entry.id not in self._prerequisites:
                tests_of[entry.id] = self._with_filter(entry)
            elif not self.splits(entry):
                tests_of[entry.id] = [self._policies.for_entry(entry)]
            elif cases := self._from_last_list(entry):
                tests_of[entry.id] = cases
                self.stale.add(entry.id)
            else:
                tests_of[entry.id] = []  # This keeps the entry's place in the order.
                to_list.append(entry)
        self.listings.fetch(map(self.case_recipe, to_list))
        for entry in to_list:
            tests_of[entry.id] = self._from_fresh_list(entry)
        return tests_of

    def _from_last_list(self, entry: Entry) -> list[Test]:
        if not self.uses_last_lists or self._policies.runs_undivided(entry):
            return []  # Cases that a fresh list adds would need a second process.
        listed = self.listings.cached(self.case_recipe(entry))
        return [test for test in self.cases(entry, listed) if test.case] if listed else []

    def _from_fresh_list(self, entry: Entry) -> list[Test]:
        recipe = self.case_recipe(entry)
        waits = bool(entry.links.requires or entry.links.depends)
        try:
            listing = self.listings.fresh(recipe)
        except ProctorError as error:
            return [self._policies.for_entry(entry) if waits else self.unlisted(entry, error)]
        cases = self.cases(entry, listing.names, is_final=not waits)
        if not waits:
            self.listings.store(recipe, listing)
        elif all(test.case for test in cases):
            self.stale.add(entry.id)
        return cases

    def _runs_all_cases(self) -> bool:
        """Whether nothing selects among the cases of a bare program."""
        return changed(self._asked).keys() <= {
            "batch",
            "split",
            "changed",
            "ignore_variable",
            "no_tests",
        }

    def _takes_filter(self, entry: Entry) -> bool:
        """Whether the user's filter must go into the command of an entry that stays whole."""
        if entry.obstacle or not (entry.is_whole_program and self._selector.filter_for(entry)):
            return False
        return not self.splits(entry)

    def _with_filter(self, entry: Entry) -> list[Test]:
        """Returns the whole entry with only the cases that the filter selects, if there are any."""
        recipe, selects = entry.recipe, self._selector.filter_for(entry)
        assert recipe.cases
        assert selects
        with suppress(ProctorError):
            if not recipe.is_opaque:
                used = framework_of(recipe)
                widened = replace(recipe.cases, selection=recipe.cases.selection or used.widened())
                listed = replace(recipe, cases=widened)
                names = list(filter(selects, chosen(listed, self.listings.fresh(listed).names)))
                if not names:
                    return []
                selection = used.select(names, self.listings.in_name_order(listed))
                if selection.taken == len(names):
                    recipe = replace(recipe, cases=replace(widened, selection=selection.arguments))
                    filtered = replace(entry, recipe=recipe, written_selection=None)
                    return [self._policies.for_entry(filtered)]
        messages.warn(
            f"the GoogleTest filter cannot choose among the cases of {entry.name}, so it runs whole"
        )
        return [self._policies.for_entry(entry)]


def _case_recipe(entry: Entry, timeout: float | None, is_filtered: bool) -> Recipe:
    """Returns the recipe of the entry's cases."""
    recipe, limit, used = entry.recipe, entry.recipe.limit, framework_of(entry.recipe)
    assert recipe.cases
    if not entry.is_bare_program:
        limit = precedence.of_split_cases(limit, timeout)
    command = recipe.command
    if report := used.own_report(command):
        messages.warn(f"{entry.name} is split, so its report {report} is not written; use --junit")
        command = used.without_own_report(command)
    selection = recipe.cases.selection or (used.widened() if is_filtered else ())
    watch = Watch.EVENTS if recipe.cases.watch else Watch.EXIT_CODE
    cases = replace(recipe.cases, selection=selection, watch=watch, must_run_cases=False)
    return replace(recipe, command=command, limit=limit, cases=cases)


def _split(entry: Entry, recipe: Recipe, policy: Policy, names: list[str]) -> list[Test]:
    """Returns a test for each of these cases of the entry."""
    disabled = framework_of(recipe).disabled(recipe.command, names)
    prefix, suite = entry.id + "::", entry.suite_of_cases
    return [
        Test(
            prefix + name,
            name,
            suite,
            recipe,
            case=name,
            obstacle=DISABLED if name in disabled else None,
            labels=entry.labels,
            links=entry.links,
            policy=policy,
            attachments=entry.attachments,
            entry=entry.id,
        )
        for name in names
    ]


def _without_cases(program: Entry, others_have_cases: bool = False) -> Test:
    """Returns the test that stands for a bare program of which no case is selected."""
    assert program.recipe.cases
    cause = "it has no case"
    if selection := program.recipe.cases.selection:
        selects = framework_of(program.recipe).selection_text(selection)
        cause = f"the filter {selects} matches no case"
    is_excused = program.policy.allow_empty or (others_have_cases and not selection)
    status = Status.SKIPPED if is_excused else Status.NOT_RUN
    if not is_excused:
        cause += "; if this build leaves them out, give it the override allow_empty = true"
    return replace(program.as_test(), obstacle=Obstacle(status, cause))
