"""A plan that nothing runs, for `list` and `--dry-run`."""

import os
import shlex
from collections import defaultdict
from collections.abc import Hashable, Iterator

from proctor.frameworks.gtest.arguments import FILTER_FLAG, full_argv, with_flags
from proctor.frameworks.gtest.filters import filter_for
from proctor.model.errors import ExitCode
from proctor.model.test import Test
from proctor.options import Options
from proctor.planning.listings import Listings
from proctor.planning.planner import Plan, Planner, Preparer
from proctor.planning.sharing import cases_to_isolate
from proctor.reports.text import counted, printable
from proctor.running.memory import Recollection
from proctor.running.orders import limit_in_force
from proctor.scheduling.batches import group_of
from proctor.sources.target import Target
from proctor.support import messages

CASES_SHOWN = 20


def plan_only(
    targets: list[Target], options: Options, prepare: Preparer = lambda _, tests: tests
) -> Plan:
    asks_history = options.last_failed or options.rerun_failed
    failed = Recollection(targets, options).last_failed() if asks_history else None
    return Planner(targets, options, Listings(), failed).plan(prepare)


def preview(targets: list[Target], options: Options) -> int:
    plan = plan_only(targets, options, lambda target, tests: target.preview(tests))
    alone = cases_to_isolate(plan.tests, options, frozenset())
    groups: dict[Hashable, list[Test]] = defaultdict(list)
    for test in plan.tests:
        shares = test.case and test.id not in alone and not test.obstacle
        groups[group_of(test) if shares else test.id].append(test)
    for tests in groups.values():
        messages.say(printable("\n  ".join(_describe(tests, options))))
    messages.say(f"{counted(len(plan.tests), 'test')}; this was a dry run, so none ran")
    return ExitCode.OK


def _describe(tests: list[Test], options: Options) -> Iterator[str]:
    first, recipe = tests[0], tests[0].recipe
    argv = full_argv(first)
    if len(tests) > 1:
        yield f"{first.suite}: {len(tests):,} cases, batched"
        more = ":..." if len(tests) > CASES_SHOWN else ""
        shown = filter_for([test.case or "" for test in tests[:CASES_SHOWN]])
        argv = with_flags(recipe, [FILTER_FLAG + shown + more])
    else:
        yield f"{first.suite}: {first.name} ({_manner(first)})"
    env = dict(recipe.command.env)
    if recipe.mpi:
        from proctor.launchers.mpi.launch import command_line

        argv = command_line(recipe.mpi, argv, env, None, False)
    if recipe.command.cwd:
        yield f"cd {shlex.quote(recipe.command.cwd)}"
    for name, value in env.items():
        yield f"unset {name}" if value is None else f"{name}={shlex.quote(value)}"
    if argv:
        yield shlex.join(argv)
    if seconds := recipe.limit.budget or limit_in_force(recipe.limit, options.timeout).own:
        yield f"# time limit: {seconds:g} s{' in all' if recipe.limit.budget else ''}"


def _manner(test: Test) -> str:
    gtest = test.recipe.gtest
    if test.obstacle:
        return f"{test.obstacle.status.value}: {test.obstacle.message}"
    if test.case:
        return "one case"
    if gtest and gtest.recognised:
        return "a GoogleTest binary; runs whole"
    if test.extras.unresolved or (gtest and not os.path.exists(gtest.binary)):
        return "not built yet; runs whole"
    return "not recognised as a GoogleTest binary; runs whole"
