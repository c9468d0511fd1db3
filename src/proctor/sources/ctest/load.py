"""Loading a CTest tree as a target."""

import os
from pathlib import Path

from msgspec.structs import replace

from proctor.frameworks.gtest.variables import child_environment
from proctor.model.errors import ProctorError
from proctor.model.test import Environment, Ids, Obstacle, Recipe, Status, Test
from proctor.options import Options
from proctor.sources.ctest import settings
from proctor.sources.ctest.commands import with_command
from proctor.sources.ctest.custom import Custom
from proctor.sources.ctest.dependencies import Dependencies
from proctor.sources.ctest.generated_spec import broken_rule
from proctor.sources.ctest.late import LateCommands
from proctor.sources.ctest.listing import NOT_AVAILABLE, Entry, Lister
from proctor.sources.ctest.properties import Template, Templates
from proctor.sources.ctest.target import CTestTarget

GROUP_COUNT = "CTEST_RESOURCE_GROUP_COUNT"


def load(
    folder: str | Path,
    options: Options,
    ids: Ids,
    *,
    suite: str | None = None,
    env: Environment = (),
) -> CTestTarget:
    """`env` applies to the listing, and comes first in every test's variables."""
    tree = Path(os.path.abspath(folder))
    suite = suite or settings.project_name(tree) or "ctest"
    default_jobs = settings.parallel_level() if options.jobs is None else 1
    custom = Custom(tree, env)
    if options.runs_tests:
        # As in CTest, they come before the listing, since they may write the tests.
        custom.run_pre_test()
    lister = Lister(tree, options.build_config, custom.env)
    listing = lister.entries()
    if ignored := set(custom.ignored):
        listing.entries = [entry for entry in listing.entries if entry.name not in ignored]
    inherited = custom.env + listing.env
    if GROUP_COUNT in os.environ:
        # Its absence is how a test knows that there is no resource spec.
        inherited += ((GROUP_COUNT, None),)

    # Two trees may have one name, and their fixtures must stay apart.
    fixture_prefix = ids.make(suite)
    templates = Templates(tree, fixture_prefix, inherited, settings.default_timeout(tree))
    shapes = [templates.of(entry) for entry in listing.entries]
    entry_ids = [ids.make(suite, entry.name) for entry in listing.entries]
    dependencies = Dependencies(listing, shapes, ignored)
    maker = _TestMaker(suite, options.build_config)
    tests = list(map(maker.make, entry_ids, listing.entries, shapes))
    for index, earlier in dependencies.edges.items():
        links = replace(tests[index].links, depends=tuple(entry_ids[other] for other in earlier))
        tests[index] = replace(tests[index], links=links)

    target = CTestTarget(
        location=str(tree),
        tests=tests,
        default_jobs=default_jobs,
        mistakes=dependencies.mistakes,
        suite=suite,
        custom=custom,
        spec_file=_spec_file(tree, options.resource_spec_file, listing.resource_spec_file),
        late=LateCommands(
            lister, entry_ids, listing.entries, child_environment(inherited).get("PATH")
        ),
    )
    _read_resources(target, options)
    if options.command == "check" and (rule := broken_rule(tests, target.spec_file)):
        target.mistakes.append(rule)
    return target


class _TestMaker:
    def __init__(self, suite: str, build_config: str | None) -> None:
        self._suite = suite
        self._recipes: dict[Recipe, Recipe] = {}
        lack = f"in the configuration {build_config}" if build_config else "without a configuration"
        self._unavailable = Obstacle(Status.NOT_RUN, f"not available {lack}; choose one with -C")

    def make(self, entry_id: str, entry: Entry, shape: Template) -> Test:
        recipe, case, obstacle, extras = shape.recipe, None, shape.obstacle, shape.extras
        if entry.command == NOT_AVAILABLE:
            obstacle = obstacle or self._unavailable
        elif entry.command:
            recipe, case = with_command(recipe, entry.command)
            recipe = self._recipes.setdefault(recipe, recipe)
        elif obstacle is None:
            extras = replace(extras, unresolved=True)
        return Test(
            entry_id, entry.name, self._suite, entry_id, recipe, case, obstacle, shape.labels,
            shape.fixtures, extras,
        )  # fmt: skip


def _spec_file(tree: Path, given: str | None, default: str) -> Path | None:
    """CTest takes a relative path from the tree, and a user may well mean the current folder."""
    if given:
        return tree / given if (tree / given).exists() else Path(given).absolute()
    return tree / default if default else None


def _read_resources(target: CTestTarget, options: Options) -> None:
    # A pre-test command that has not run may be what writes the spec.
    if (
        target.spec_file is None
        or target.custom.pre_test
        or options.command not in ("run", "check")
    ):
        return
    from proctor.sources.ctest.resource_spec import read_spec

    try:
        target.resources = read_spec(target.spec_file)
    except ProctorError as error:
        if options.command == "run":
            raise
        target.mistakes.append(str(error))
