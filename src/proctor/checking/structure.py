"""Mistakes in how tests are named, tied together and started."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence, Set

from proctor.checking.mistakes import Remark, follows_others, mistake, note, suggestion
from proctor.launchers.base import syntax_of
from proctor.model.test import Command, Test
from proctor.planning.order import find_cycle


def duplicate_names(tests: Sequence[Test]) -> Iterator[Remark]:
    for (suite, name), count in Counter((test.suite, test.name) for test in tests).items():
        if count > 1:
            yield mistake(
                f"duplicate name: {count} tests of {suite} are called '{name}', so selections, "
                "dependencies and reports cannot tell them apart; rename all but one"
            )


def cycles(tests: Sequence[Test]) -> Iterator[Remark]:
    remaining = list(tests)
    while cycle := find_cycle(remaining):
        members = {test.id: test.name for test in cycle}
        names = [*members.values(), cycle[0].name]
        yield mistake(
            f"a cycle of DEPENDS or fixtures stops any run that holds it: {' -> '.join(names)}"
        )
        remaining = [test for test in remaining if test.id not in members]


def fixtures_without_setup(tests: Sequence[Test]) -> Iterator[Remark]:
    declared = {name for test in tests for name in test.links.sets_up}
    enabled = {name for test in tests if not test.is_disabled for name in test.links.sets_up}
    users: dict[str, list[str]] = {}
    for test in tests:
        for fixture in set(test.links.requires) - enabled if not test.is_disabled else ():
            users.setdefault(fixture, []).append(test.name)
    for fixture, names in sorted(users.items()):
        if fixture in declared:
            yield note(f"the set-up of the fixture '{_bare(fixture)}' is disabled", *names)
        else:
            near = suggestion(_bare(fixture), [_bare(name) for name in declared])
            text = f"the fixture '{_bare(fixture)}' has no set-up: no FIXTURES_SETUP names it{near}"
            yield mistake(text, *names)


def obstacles(tests: Sequence[Test], unresolved: Set[str]) -> Iterator[Remark]:
    for test in tests:
        if not (reason := why_unstartable(test)):
            continue
        is_late = test.id in unresolved or _missing_behind_launcher(test.recipe.command)
        if is_late and follows_others(test):
            yield note(f"{reason}, unless an earlier test does", test.name)
        else:
            yield mistake(reason, test.name)


def why_unstartable(test: Test) -> str | None:
    if test.obstacle and not test.obstacle.machine_lacks:
        return test.obstacle.message
    return _missing_program(test.recipe.command)


def _missing_program(command: Command) -> str | None:
    program = _missing_behind_launcher(command) or command.argv[0]
    if _is_executable(program, command):
        return None
    program = _located(program, command)
    if os.path.isfile(program):
        return f"{program} is not executable; run chmod +x on it"
    return f"the executable {program} is missing; build it first"


def _missing_behind_launcher(command: Command) -> str | None:
    """If none of a launcher's words is a program, the first path that does not exist."""
    words = command.argv[3 if command.argv[1:3] == ("-E", "env") else 1 :]
    if not syntax_of(command.argv):
        return None
    if any(word.startswith("PATH=") or _is_executable(word, command) for word in words):
        return None
    return next((word for word in words if os.path.isabs(word) and not os.path.exists(word)), None)


def _is_executable(program: str, command: Command) -> bool:
    return bool(shutil.which(_located(program, command), path=dict(command.env).get("PATH")))


def _located(program: str, command: Command) -> str:
    return os.path.join(command.cwd or "", program) if "/" in program else program


def _bare(fixture: str) -> str:
    return fixture.partition("::")[2]
