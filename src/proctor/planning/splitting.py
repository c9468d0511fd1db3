"""Making a test of each case of a GoogleTest entry."""

from msgspec.structs import replace

from proctor.frameworks.gtest import filters
from proctor.frameworks.gtest.arguments import EVERYTHING, is_on, setting
from proctor.model.test import NO_EXTRAS, Extras, Limit, Obstacle, Recipe, Status, Test
from proctor.options import Options
from proctor.support import messages

DISABLED = Obstacle(Status.SKIPPED, "disabled")


def case_recipe(entry: Test, options: Options) -> Recipe:
    """The entry's time limit becomes its cases' budget, and `--timeout` holds for each."""
    recipe, limit = entry.recipe, entry.recipe.limit
    if not entry.extras.only_cases:
        by_default = limit.default if options.timeout is None else 0.0
        budget = by_default if limit.own is None else limit.own
        limit = Limit(includes_startup=False, signal=limit.signal, grace=limit.grace, budget=budget)
    command = recipe.command
    if report := setting(command, "output"):
        messages.warn(f"{entry.name} is split, so its report {report} is not written; use --junit")
        argv = tuple(word for word in command.argv if not word.startswith("--gtest_output"))
        command = replace(command, argv=argv, env=(*command.env, ("GTEST_OUTPUT", None)))
    gtest = recipe.gtest
    if gtest and gtest.filter is None and options.case_filter is not None:
        gtest = replace(gtest, filter=EVERYTHING)
    return replace(recipe, command=command, limit=limit, gtest=gtest)


def split(entry: Test, recipe: Recipe, listed: list[str]) -> list[Test]:
    selects = recipe.gtest.filter if recipe.gtest else None
    names = listed if selects is None else list(filter(filters.matcher(selects), listed))
    suite = entry.suite if entry.extras.only_cases else entry.name
    extras = _as_test(entry.extras)
    prefix, labels, links = entry.id + "::", entry.labels, entry.links
    is_off = filters.is_disabled if skips_disabled(recipe) else lambda _: False
    return [
        Test(prefix + name, name, suite, entry.id, recipe, name, DISABLED if is_off(name) else None,
             labels, links, extras)
        for name in names
    ]  # fmt: skip


def without_cases(entry: Test) -> Test:
    selects = entry.recipe.gtest.filter if entry.recipe.gtest else None
    cause = "it has no case" if selects is None else f"the filter {selects} matches no case"
    extras = _as_test(entry.extras)
    return replace(entry, obstacle=Obstacle(Status.NOT_RUN, cause), extras=extras)


def skips_disabled(recipe: Recipe) -> bool:
    return not is_on(setting(recipe.command, "also_run_disabled_tests"))


def _as_test(extras: Extras) -> Extras:
    changed = replace(extras, only_cases=False)
    return NO_EXTRAS if changed == NO_EXTRAS else changed
