"""Finds mistakes in what tests declare: names, dependencies, programs and verdict patterns."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from functools import lru_cache

from proctor.checking.mistakes import Remark, follows_others, mistake, note, suggestion
from proctor.launchers.known import syntax_of
from proctor.model.command import Command
from proctor.model.test import Entry
from proctor.planning.order import find_cycle
from proctor.support.patterns.syntax import Anchor, BadPattern, Characters, Node, parse

MOST_PROGRAMS_NAMED = 5
NOT_BUILT = "the programs of these entries are not built; build them, or leave them out with -E"
PERL_CLASS = re.compile(r"(?<!\\)(?:\\\\)*\\([bdDnsStwW])")


def duplicate_names(tests: Sequence[Entry]) -> Iterator[Remark]:
    for (suite, name), count in Counter((test.suite, test.name) for test in tests).items():
        if count > 1:
            yield mistake(
                f"duplicate name: {count} tests of {suite} are called '{name}', so selections, "
                "dependencies and reports cannot tell them apart; rename all but one"
            )


def cycles(tests: Sequence[Entry]) -> Iterator[Remark]:
    remaining = list(tests)
    while cycle := find_cycle({test.id: test for test in remaining}):
        members = {test.id: test.name for test in cycle}
        names = [*members.values(), cycle[0].name]
        yield mistake(
            f"a cycle of DEPENDS or fixtures stops any run that holds it: {' -> '.join(names)}"
        )
        remaining = [test for test in remaining if test.id not in members]


def fixtures_without_setup(tests: Sequence[Entry], selected: Set[str]) -> Iterator[Remark]:
    """Yields a remark for each required fixture that no enabled test sets up."""
    declared = {name for test in tests for name in test.links.sets_up}
    enabled = {name for test in tests if not test.is_disabled for name in test.links.sets_up}
    users: dict[str, list[str]] = {}
    for test in tests:
        if test.is_disabled or test.id not in selected:
            continue
        for fixture in set(test.links.requires) - enabled:
            users.setdefault(fixture, []).append(test.name)
    for fixture, names in sorted(users.items()):
        shown = _unprefixed(fixture)
        if fixture in declared:
            yield note(f"the set-up of the fixture '{shown}' is disabled", *names)
        else:
            near = suggestion(shown, [_unprefixed(name) for name in declared])
            text = f"the fixture '{shown}' has no set-up: no FIXTURES_SETUP names it{near}"
            yield mistake(text, *names)


def obstacles(tests: Sequence[Entry], unresolved: Set[str]) -> Iterator[Remark]:
    reasons = [(test, reason) for test in tests if (reason := why_unstartable(test))]
    not_built = {reason for test, reason in reasons if test.id in unresolved}
    for test, reason in reasons:
        is_late = test.id in unresolved or _missing_behind_launcher(test.recipe.command)
        if is_late and follows_others(test):
            yield note(f"{reason}, unless an earlier test does", test.name)
        elif reason in not_built and len(not_built) > MOST_PROGRAMS_NAMED:
            yield mistake(NOT_BUILT, test.name)
        else:
            yield mistake(reason, test.name)


def why_unstartable(test: Entry) -> str | None:
    """Returns why the entry could not start on any machine, or None."""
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
    """Returns the first missing path behind a launcher that has no program."""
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


def _unprefixed(fixture: str) -> str:
    return fixture.partition("::")[2]


def faulty_patterns(tests: Sequence[Entry]) -> Iterator[Remark]:
    """Yields a remark for each verdict pattern that cannot do what its author meant."""
    for test in tests:
        rules = test.recipe.rules
        properties = {
            "PASS_REGULAR_EXPRESSION": rules.pass_patterns,
            "FAIL_REGULAR_EXPRESSION": rules.fail_patterns,
            "SKIP_REGULAR_EXPRESSION": rules.skip_patterns,
            "TIMEOUT_AFTER_MATCH": test.recipe.limit.after_match_patterns,
        }
        for name, patterns in properties.items():
            for pattern in patterns:
                if fault := _pattern_fault(pattern):
                    text = f"{name} '{pattern}' {fault.text}"
                    yield Remark(fault.is_mistake, text, (test.name,))


@lru_cache(maxsize=1024)
def _pattern_fault(pattern: str) -> Remark | None:
    try:
        tree = parse(pattern)
    except BadPattern as cause:
        return mistake(f"never matches, since CTest cannot compile this regex: {cause}")
    if all(map(_ends_within_a_line, tree.branches)):
        return note("never matches: '$' is the end of all output, and a newline comes before that")
    if escape := PERL_CLASS.search(pattern):
        return note(f"has '\\{escape[1]}', which in CMake is just the letter '{escape[1]}'")
    return None


def _ends_within_a_line(branch: Sequence[Node]) -> bool:
    if len(branch) < 2 or branch[-1] is not Anchor.END:
        return False
    return isinstance(branch[-2], Characters) and branch[-2].literal not in (None, "\n")
