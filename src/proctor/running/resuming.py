"""Taking up an interrupted run, if it is still the same run."""

import hashlib
import os
from collections.abc import Iterator

from proctor.judging.findings import Kind
from proctor.judging.judge import Judge
from proctor.launchers.base import wrapped
from proctor.launchers.listing import framework_of
from proctor.model.errors import ProctorError
from proctor.model.results import NO_DETAILS, Result
from proctor.model.test import Dialect, Test
from proctor.planning import identity
from proctor.planning.order import entries_of
from proctor.running.recorder import Recorder
from proctor.state.run_state import RunState

DEFINITION_OF = "definition of "
COMMAND_OF = "command of "
"""The key of a weaker digest, in journals of the first release."""
FIRST_RULES = (
    "will_fail", "pass_patterns", "fail_patterns", "skip_patterns", "skip_code", "timeout_code",
    "required_files",
)  # fmt: skip


def fingerprint(tests: list[Test]) -> dict[str, str]:
    """Keyed by path, and by `DEFINITION_OF` and the id of an entry."""
    marks = {DEFINITION_OF + entry: mark for entry, mark in identity.definitions(tests).items()}
    for recipe in {test.recipe for test in tests}:
        marks.update((path, identity.stamp(path) or "") for path in identity.programs(recipe))
    return marks


def check_unchanged(past: RunState, tests: list[Test]) -> None:
    marks, entries = fingerprint(tests), entries_of(tests)
    changed = [
        key
        for key, mark in past.fingerprint.items()
        if (marks.get(key) or identity.stamp(key)) != mark
        and mark not in _first_digests(entries.get(key.removeprefix(COMMAND_OF)))
    ]
    programs = [key for key in changed if not key.startswith((DEFINITION_OF, COMMAND_OF))]
    if {test.id for test in tests} != past.planned.keys():
        cause = "the selection has changed"
    elif programs := programs or _newer_libraries(tests, past.run.started):
        cause = f"the binary {min(programs)} has changed"
    elif changed:
        entry = changed[0].partition(" of ")[2]
        cause = f"the command or variables of {entry} have changed, or its case, ranks or limit"
    else:
        return
    raise ProctorError(f"cannot resume {past.run.folder}: {cause}; run it without --resume")


def take_up(tests: list[Test], recorder: Recorder, judge: Judge) -> list[Test]:
    """Restores the final verdicts and the open failures. Returns the tests that are left to run."""
    state = recorder.state
    earlier = {suspicion.id: suspicion.earlier for suspicion in state.suspicions}
    recorder.take(judge.recall(state.results.values(), list(_open_failures(state, tests)), earlier))
    for test in tests:
        if test.recipe.limit.budget and test.id in state.results:
            judge.budgets.recall(test, state.results[test.id].duration)
    unfinished = [test for test in tests if test.id not in state.results]
    done = len(tests) - len(unfinished)
    recorder.console.note(f"Resuming {state.run.folder}: {done:,} of its tests have their verdicts")
    return _with_their_fixtures([judge.resumed(test) for test in unfinished], tests)


def _open_failures(state: RunState, tests: list[Test]) -> Iterator[tuple[Test, Kind, Result]]:
    for test in tests:
        if test.id in state.results:
            continue
        if setback := state.setbacks.get(test.id):
            was_alone = (setback.details or NO_DETAILS).failed_in is None
            yield test, Kind.BLAMED if was_alone else Kind.SUSPECT, setback
        elif test.id in state.victims:
            yield test, Kind.VICTIM, state.victims[test.id]
        elif test.id in state.doubts:
            yield test, Kind.UNCLEAR, state.doubts[test.id]


def _with_their_fixtures(unfinished: list[Test], tests: list[Test]) -> list[Test]:
    """What a set-up started has not survived, so it runs again, and so does its clean-up."""
    wanted = {test.id: test for test in unfinished}
    providers = [t for t in tests if t.links.sets_up or t.links.cleans_up or t.is_preflight]
    fixtures = {name for test in unfinished for name in test.links.requires}
    while unfinished and (
        more := [
            test
            for test in providers
            if test.id not in wanted
            and (test.is_preflight or fixtures & {*test.links.sets_up, *test.links.cleans_up})
        ]
    ):
        wanted.update((test.id, test) for test in more)
        fixtures.update(name for test in more for name in test.links.requires)
    return [wanted[test.id] for test in tests if test.id in wanted]


def _newer_libraries(tests: list[Test], since: float) -> list[str]:
    """Asked only when resuming, so that other runs pay nothing for it."""
    found = identity.libraries({test.recipe for test in tests})
    return [path for path in found if os.stat(path).st_mtime > since]


def _first_digests(test: Test | None) -> Iterator[str]:
    """What the first release may have written under `COMMAND_OF`: digests of its records' reprs."""
    if test is None:
        return
    recipe, command, cases = test.recipe, test.recipe.command, test.recipe.cases
    is_ours = command.mpi and command.mpi.dialect is not Dialect.AS_WRITTEN
    argv = tuple(wrapped(() if is_ours else command.launchers, command.argv))
    start = f"(Command(argv={argv!a}, cwd={command.cwd!a}, env={command.env!a}, "
    start += f"inherits_stdin={command.inherits_stdin}), "
    start += "Rules(" + "".join(f"{name}={getattr(recipe.rules, name)!a}, " for name in FIRST_RULES)
    start += "junit_report=None), "
    ends = ["None)"]
    if cases:
        selects = framework_of(recipe).selection_text(cases.selection) if cases.selection else None
        ends += (
            f"GoogleTest(binary={cases.program!a}, filter={selects!a}, filter_position={place}, "
            f"recognised=True, launched={argv != command.argv}, strict={strict}))"
            for place in range(1, len(argv) + 1)
            for strict in (False, True)
        )
    yield from (hashlib.sha256((start + end).encode()).hexdigest()[:12] for end in ends)
