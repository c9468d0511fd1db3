"""Taking up an interrupted run, if it is still the same run."""

import hashlib
import os
import re
from contextlib import suppress

from proctor import tools
from proctor.errors import ProctorError
from proctor.gtest.variables import child_environment
from proctor.judging.judge import Judge
from proctor.model import Recipe, Status, Test
from proctor.running.recorder import Recorder
from proctor.state.journal import Recorded

COMMANDS = ""
"""The key in a fingerprint of the digest of all commands. The other keys are paths."""
LIBRARY = re.compile(rb"=> (/.*) \(0x")
MOST_PROGRAMS_TO_INSPECT = 200


def fingerprint(tests: list[Test]) -> dict[str, str]:
    recipes = dict.fromkeys(test.recipe for test in tests)
    described = sorted(ascii((one.command, one.rules, one.gtest)) for one in recipes)
    marks = {COMMANDS: hashlib.sha256("\n".join(described).encode()).hexdigest()}
    for program in {program for recipe in recipes for program in _programs(recipe)}:
        with suppress(OSError, ValueError):
            status = os.stat(program)
            marks[program] = f"{status.st_size} {status.st_mtime_ns}"
    return marks


def check_unchanged(recorded: Recorded, tests: list[Test]) -> None:
    marks = fingerprint(tests)
    programs = (marks.keys() | recorded.fingerprint.keys()) - {COMMANDS}
    changed = [path for path in programs if marks.get(path) != recorded.fingerprint.get(path)]
    # A test may have built a program that was missing at first.
    changed = [path for path in changed if path in recorded.fingerprint]
    was_built = not programs <= recorded.fingerprint.keys()
    if {test.id for test in tests} != recorded.planned.keys():
        cause = "the selection has changed"
    elif changed := changed or _newer_libraries(tests, recorded.run.started):
        cause = f"the binary {min(changed)} has changed"
    elif marks[COMMANDS] != recorded.fingerprint.get(COMMANDS) and not was_built:
        cause = "the tests' commands or variables have changed"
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
    words = [*recipe.command.argv[:1], *([recipe.gtest.binary] if recipe.gtest else [])]
    return [os.path.join(recipe.command.cwd or "", word) for word in words]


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
