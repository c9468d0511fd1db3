"""What is declared of each test: how it is run and judged, and the `inputs` of its overrides."""

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from proctor.builds.definitions import definition
from proctor.builds.files import digest_of_value
from proctor.builds.record import Build
from proctor.changes.last_runs import UsedFile
from proctor.model.policy import Sharing
from proctor.model.recipe import Recipe
from proctor.model.test import Test
from proctor.observing.states import Aspect, States
from proctor.planning.declared_inputs import matches
from proctor.planning.matching import Applied
from proctor.planning.overriding import stated
from proctor.settings.overrides import Override, each


class Declarations:
    def __init__(self, tests: list[Test], applied: Mapping[str, Applied], states: States) -> None:
        """`applied` has the overrides of each test, by its id."""
        self._applied = applied
        self._states = states
        self._matches = cache(matches)
        self._names = cache(self._digest_of_names)
        self._files = cache(self._read_files)
        self._text = cache(_text_of)
        self._of_all_cases = cache(digest_of_value)
        self._caller = os.getcwd()
        companies: dict[str, list[str]] = defaultdict(list)
        for test in tests:
            if shares_as_declared(test):
                companies[test.entry].append(test.id)
        self._companies = {entry: digest_of_value(ids) for entry, ids in companies.items()}

    def definition(self, test: Test) -> str:
        """Returns a digest of all that is declared of a test, apart from the contents of files."""
        policy, override = test.policy, self._with_inputs(test)
        return self._of_all_cases(
            (
                definition(test.recipe),
                test.recipe.command.cwd or self._caller,
                None if test.is_split else test.case,
                (test.obstacle, test.links, test.attachments),
                (policy.passes_wanted, policy.expect, policy.allow_empty),
                # A case may pass alone, and fail after those that are declared to run before it.
                self._companies[test.entry] if shares_as_declared(test) else None,
                self._text(self._applied.get(test.id, ())),
                override and self._names(override),
            )
        )

    def idle_glob(self, test: Test) -> str | None:
        """Returns a glob of the test's `inputs` that matches no file."""
        if override := self._with_inputs(test):
            for glob in each(override.written.inputs):
                if not self._matches(override, glob):
                    return glob
        return None

    def files(self, test: Test) -> tuple[UsedFile, ...] | None:
        """Returns the test's `inputs` as they were when first asked for, or None if it has none."""
        override = self._with_inputs(test)
        return self._files(override, test.recipe) if override else None

    def _with_inputs(self, test: Test) -> Override | None:
        for override in reversed(self._applied.get(test.id, ())):
            if override.written.inputs is not None:
                return override
        return None

    def _paths(self, override: Override) -> list[str]:
        globs = each(override.written.inputs)
        return [path for glob in globs for path in self._matches(override, glob)]

    def _digest_of_names(self, override: Override) -> str:
        return digest_of_value(self._paths(override))

    def _read_files(self, override: Override, recipe: Recipe) -> tuple[UsedFile, ...]:
        """Returns the matched files, the command's programs, and the libraries of both."""
        build = Build([recipe])
        build.programs.update(dict.fromkeys(self._paths(override), recipe.command))
        paths = (os.path.join(self._caller, one) for one in build.libraries.union(build.programs))
        return tuple(
            UsedFile(path, Aspect.CONTENTS, self._states.now(path, Aspect.CONTENTS))
            for path in sorted(map(os.fsencode, paths))
        )


def _text_of(overrides: Applied) -> str:
    return ascii([stated(one) | {"reason": None} for one in overrides])


def shares_as_declared(test: Test) -> bool:
    return test.is_split and test.sharing is Sharing.AS_DECLARED
