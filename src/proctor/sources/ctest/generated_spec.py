"""CTest's rules for a resource spec that one of the tests writes."""

from collections.abc import Sequence

from proctor.model.test import Test

PROPERTY = "GENERATED_RESOURCE_SPEC_FILE"


def broken_rule(tests: Sequence[Test], other_spec: object) -> str | None:
    generators = {
        test.entry: test for test in tests if test.attachments and test.attachments.resource_spec
    }
    if not generators:
        return None
    first, *others = generators.values()
    if others:
        return f"'{first.name}' and '{others[0].name}' both have {PROPERTY}; only one test may"
    if other_spec:
        return f"'{first.name}' has {PROPERTY}, so the spec {other_spec} may not be given too"
    if len(first.links.sets_up) != 1:
        return f"'{first.name}' has {PROPERTY}, so it must have exactly one FIXTURES_SETUP"
    for test in tests:
        if test.recipe.needs.groups and first.links.sets_up[0] not in test.links.requires:
            return (
                f"'{test.name}' has RESOURCE_GROUPS, so its FIXTURES_REQUIRED must name the "
                f"fixture of '{first.name}', which has {PROPERTY}"
            )
    return None
