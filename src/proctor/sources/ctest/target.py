"""The steps around the tests of a CTest tree."""

import time
from collections.abc import Sequence, Set
from pathlib import Path

from proctor.model.errors import ProctorError
from proctor.model.evidence import FailedStep
from proctor.model.test import AnyRunnable, Entry, Ids
from proctor.sources.ctest.commands import LateCommands
from proctor.sources.ctest.custom import CTestCustom
from proctor.sources.ctest.listing import Lister
from proctor.sources.target import Target

SPEC_PROPERTY = "GENERATED_RESOURCE_SPEC_FILE"


class CTestTarget(Target):
    spec_file: Path | None = None

    def __init__(
        self,
        tree: Path,
        tests: list[Entry],
        suite: str,
        custom: CTestCustom,
        lister: Lister,
        late: LateCommands,
    ) -> None:
        super().__init__(str(tree), tests)
        self.suite, self.custom, self.lister, self.late = suite, custom, lister, late

    def prepare(self, selected: list[Entry], folder: Path) -> list[Entry]:
        if rule := _generated_spec_mistake(selected, self.spec_file):
            raise ProctorError(f"{self.location}: {rule}")
        self.custom.run_pre_test()
        self._save_log(folder)
        self._read_resources()
        return selected

    def preview(self, selected: list[Entry]) -> list[Entry]:
        self._read_resources()
        return selected

    def audit(self) -> None:
        try:
            self._read_resources()
        except ProctorError as error:
            self.mistakes.append(str(error))
        if rule := _generated_spec_mistake(self.entries, self.spec_file):
            self.mistakes.append(rule)

    def document(self, version: str, entries: Set[str]) -> str:
        """Returns what `ctest --show-only=VERSION` prints for these entries."""
        import json

        document = self.lister.document(version)
        ids, selected = Ids(), {entry.removeprefix(f"{self.suite}::") for entry in entries}
        document["tests"] = [one for one in document["tests"] if ids.make(one["name"]) in selected]
        return json.dumps(document, indent=2) + "\n"

    def resolve(self, entry: AnyRunnable) -> AnyRunnable:
        return self.late.resolve(entry)

    def known_durations(self) -> dict[str, float]:
        from proctor.sources.ctest.costs import read_costs

        costs = read_costs(self.location)
        return {entry.id: costs[entry.name] for entry in self.entries if entry.name in costs}

    def tear_down(self, folder: Path) -> list[FailedStep]:
        start = time.monotonic()
        failure = self.custom.run_post_test()
        log = self._save_log(folder)
        if failure is None:
            return []
        name = f"CTEST_CUSTOM_POST_{self.custom.step}"
        message = f"the post-test command {failure}"
        return [FailedStep(self.suite, name, message, time.monotonic() - start, log)]

    def _read_resources(self) -> None:
        # A pre-test command that has not run may be what writes the spec.
        if self.spec_file and not self.custom.pre_test:
            from proctor.sources.ctest.resource_spec import read_spec

            self.resources = read_spec(self.spec_file)

    def _save_log(self, folder: Path) -> str | None:
        output, self.custom.output = self.custom.output, b""
        if not output:
            return None
        log = Path("logs", "custom-commands.log")
        (folder / log.parent).mkdir(parents=True, exist_ok=True)
        with open(folder / log, "ab") as file:
            file.write(output)
        return str(log)


def _generated_spec_mistake(tests: Sequence[Entry], other_spec: object) -> str | None:
    """Returns which of CTest's rules for a spec that a test writes is broken, if any."""
    generators = {
        test.id: test for test in tests if test.attachments and test.attachments.resource_spec
    }
    if not generators:
        return None
    first, *others = generators.values()
    if others:
        return f"'{first.name}' and '{others[0].name}' both have {SPEC_PROPERTY}; only one test may"
    if other_spec:
        return f"'{first.name}' has {SPEC_PROPERTY}, so the spec {other_spec} may not be given too"
    if len(first.links.sets_up) != 1:
        return f"'{first.name}' has {SPEC_PROPERTY}, so it must have exactly one FIXTURES_SETUP"
    for test in tests:
        if test.recipe.needs.groups and first.links.sets_up[0] not in test.links.requires:
            return (
                f"'{test.name}' has RESOURCE_GROUPS, so its FIXTURES_REQUIRED must name the "
                f"fixture of '{first.name}', which has {SPEC_PROPERTY}"
            )
    return None
