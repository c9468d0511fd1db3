"""Taking up an interrupted run, if it is still the same run."""

import hashlib
import os
import re
from contextlib import suppress

from proctor.frameworks.gtest.variables import child_environment
from proctor.judging.judge import Judge
from proctor.model.errors import ProctorError
from proctor.model.test import Recipe, Status, Test
from proctor.planning.order import entries_of
from proctor.running.recorder import Recorder
from proctor.state.journal import Recorded
from proctor.support import tools

COMMAND_OF = "command of "
SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".pl", ".cmake")
LIBRARY = re.compile(rb"=> (/.*) \(0x")
MOST_PROGRAMS_TO_INSPECT = 200


def fingerprint(tests: list[Test]) -> dict[str, str]:
    """Keyed by path, and by `COMMAND_OF` and the id of an entry."""
    digests: dict[Recipe, str] = {}
    marks = {}
    for entry, test in entries_of(tests).items():
        recipe = test.recipe
        if recipe not in digests:
            described = ascii((recipe.command, recipe.rules, recipe.gtest)).encode()
            digests[recipe] = hashlib.sha256(described).hexdigest()[:12]
        # A command that an earlier test has yet to build is bound to change.
        if not test.extras.unresolved:
            marks[COMMAND_OF + entry] = digests[recipe]
    for program in {program for recipe in digests for program in _programs(recipe)}:
        status = os.stat(program)
        marks[program] = f"{status.st_size} {status.st_mtime_ns}"
    return marks


def check_unchanged(recorded: Recorded, tests: list[Test]) -> None:
    marks = fingerprint(tests)
    changed = [key for key, mark in recorded.fingerprint.items() if marks.get(key) != mark]
    programs = [key for key in changed if not key.startswith(COMMAND_OF)]
    if {test.id for test in tests} != recorded.planned.keys():
        cause = "the selection has changed"
    elif programs := programs or _newer_libraries(tests, recorded.run.started):
        cause = f"the binary {min(programs)} has changed"
    elif changed:
        cause = f"the command or variables of {changed[0].removeprefix(COMMAND_OF)} have changed"
    else:
        return
    raise ProctorError(f"cannot resume {recorded.run.folder}: {cause}; run it without --resume")


def take_up(past: Recorded, tests: list[Test], recorder: Recorder, judge: Judge) -> list[Test]:
    """Restores the final verdicts and the open failures. Returns the tests that are left to run."""
    judged = (result for result in past.results.values() if result.status is not Status.NOT_RUN)
    recorder.resume_from([result for result in judged if not result.provisional], past.processes)
    for test_id, setback in past.setbacks.items():
        if test_id not in recorder.results and test_id in recorder.tests:
            recorder.add(judge.recall(recorder.tests[test_id], setback).results, [])
    for test_id in past.doubts.keys() - recorder.results.keys() - past.setbacks.keys():
        judge.recall_doubt(past.doubts[test_id])
    unfinished = [test for test in tests if test.id not in recorder.results]
    done = len(tests) - len(unfinished)
    recorder.console.note(f"Resuming {past.run.folder}: {done:,} of its tests have their verdicts")
    return _with_their_fixtures(unfinished, tests)


def _with_their_fixtures(unfinished: list[Test], tests: list[Test]) -> list[Test]:
    """What a set-up started has not survived, so it runs again, and so does its clean-up."""
    wanted = {test.id for test in unfinished}
    providers = [t for t in tests if t.links.sets_up or t.links.cleans_up or t.extras.preflight]
    fixtures = {name for test in unfinished for name in test.links.requires}
    while unfinished and (
        more := [
            test
            for test in providers
            if test.id not in wanted
            and (test.extras.preflight or fixtures & {*test.links.sets_up, *test.links.cleans_up})
        ]
    ):
        wanted.update(test.id for test in more)
        fixtures.update(name for test in more for name in test.links.requires)
    return [test for test in tests if test.id in wanted]


def _programs(recipe: Recipe) -> list[str]:
    """Also those behind a launcher or an interpreter. Other arguments may be the test's output."""
    paths = (os.path.join(recipe.command.cwd or "", word) for word in recipe.command.argv)
    files = filter(os.path.isfile, paths)
    return [path for path in files if path.endswith(SCRIPT_SUFFIXES) or os.access(path, os.X_OK)]


def _newer_libraries(tests: list[Test], since: float) -> list[str]:
    """Asked only when resuming, so that other runs pay nothing for it."""
    recipes = dict.fromkeys(test.recipe for test in tests)
    programs = {program: recipe for recipe in recipes for program in _programs(recipe)}
    libraries: set[bytes] = set()
    for program, recipe in list(programs.items())[:MOST_PROGRAMS_TO_INSPECT]:
        env = child_environment((*recipe.command.env, ("LD_PRELOAD", None)))
        with suppress(ProctorError):
            libraries.update(
                LIBRARY.findall(tools.run(["ldd", program], env=env, timeout=30).stdout)
            )
    return [os.fsdecode(path) for path in libraries if os.stat(path).st_mtime > since]
