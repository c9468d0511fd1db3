"""What its overrides make of a test."""

from functools import cache
from typing import Any

from msgspec import json
from msgspec.structs import replace

from proctor.model.policy import Expect, Policy
from proctor.model.recipe import ALL_GPUS, Recipe, Watch
from proctor.model.test import AnyRunnable, Entry, Obstacle, Role, Status
from proctor.planning.matching import Applied, Matcher
from proctor.settings.overrides import Effects, Override, each
from proctor.time_limits import precedence

FLAKY_ATTEMPTS = 5


def stands_as_one(entry: Entry, applied: Applied, matcher: Matcher) -> bool:
    """Returns whether the entry is skipped or expected to fail, with none of its cases excepted."""
    deciding = [one for one in applied if one.written.skip or one.written.expect]
    changes = combined(applied)
    if not (changes.skip or changes.expect == "fail"):
        return False
    if entry.is_bare_program:
        return bool(changes.skip) and entry.name in matcher.names[deciding[-1]].wanted
    return not matcher.may_be_undone(deciding[-1], entry, is_skip=bool(changes.skip))


def stated(override: Override) -> dict[str, Any]:
    values = {key: getattr(override.written, key) for key in Effects.__struct_fields__}
    return {key: value for key, value in values.items() if value is not None}


def describe(override: Override) -> str:
    keys = (f"{key} = {json.encode(value).decode()}" for key, value in stated(override).items())
    return f"# {override.place}: {', '.join(keys)}"


@cache
def combined(applied: Applied) -> Effects:
    """Returns the effects of these overrides. A later one wins, by key and by variable."""
    given: dict[str, Any] = {}
    for keys in map(stated, applied):
        if not (keys.get("skip") or keys.get("expect", "pass") != "pass"):
            keys.pop("reason", None)
        if "expect" in keys:
            given.pop("skip", None)
        given |= keys | {"env": given.get("env", {}) | keys.get("env", {})}
    return Effects(**given)


def before_splitting(entry: Entry, matcher: Matcher) -> Entry:
    """Returns the entry with the overrides that its listing needs, or that keep it whole.

    An override that gives the entry a verdict keeps it whole, as that is no verdict on each case.
    """
    if not (applied := matcher.of_every_case(entry)):
        return entry
    changes = combined(applied)
    if changes.driver is not None and entry.recipe.is_opaque and not entry.is_preflight:
        entry = replace(entry, role=Role.DRIVER if changes.driver else Role.TEST)
    if changes.verdict == "exit-code" or stands_as_one(entry, applied, matcher):
        role = Role.TEST if entry.is_bare_program else entry.role
        return overridden(replace(entry, role=role), applied)
    policy = replace(
        entry.policy, **_given(allow_empty=changes.allow_empty, may_split=changes.split)
    )
    return replace(entry, recipe=_with_variables(entry.recipe, changes), policy=policy)


def overridden(test: AnyRunnable, applied: Applied) -> AnyRunnable:
    """Returns the test or entry with these overrides. Applying them twice changes nothing."""
    changes = combined(applied)
    skipped = Obstacle(Status.SKIPPED, changes.reason or "") if changes.skip else None
    recipe, policy = _recipe(test.recipe, applied), _policy(test.policy, applied)
    return replace(test, recipe=recipe, policy=policy, obstacle=skipped or test.obstacle)


@cache
def _recipe(recipe: Recipe, applied: Applied) -> Recipe:
    changes, needs, rules = combined(applied), recipe.needs, recipe.rules
    gpus = ALL_GPUS if changes.gpus == "all" else changes.gpus
    locks = tuple(dict.fromkeys(needs.locks + each(changes.lock)))
    patterns = tuple(dict.fromkeys(rules.fail_patterns + each(changes.fail_regex)))
    if gpus is not None:
        needs = replace(needs, gpus=gpus, accepts_fewer_gpus=False)
    recipe = replace(
        _with_variables(recipe, changes),
        needs=replace(needs, locks=locks, **_given(serial=changes.serial)),
        rules=replace(rules, fail_patterns=patterns),
    )
    if changes.timeout is not None:
        limit = precedence.overridden(recipe.limit, float(changes.timeout))
        recipe = replace(recipe, limit=limit)
    if changes.verdict == "exit-code" and recipe.cases:
        recipe = replace(recipe, cases=replace(recipe.cases, watch=Watch.EXIT_CODE))
    return recipe


@cache
def _policy(policy: Policy, applied: Applied) -> Policy:
    changes = combined(applied)
    if changes.expect:
        policy = replace(policy, expect=Expect(changes.expect), reason=changes.reason or "")
    retries = changes.retries
    if retries is None and changes.expect == "flaky":
        retries = max(policy.retries, FLAKY_ATTEMPTS - 1)
    if retries is not None:
        policy = replace(policy, retries=retries, only_after_timeout=False)
    switches = _given(
        isolate=changes.isolate, may_start_early=changes.warm, allow_empty=changes.allow_empty
    )
    return replace(policy, **switches)


def _with_variables(recipe: Recipe, changes: Effects) -> Recipe:
    if not changes.env:
        return recipe
    kept = [pair for pair in recipe.command.env if pair[0] not in changes.env]
    env = (*kept, *((name, str(value)) for name, value in changes.env.items()))
    return replace(recipe, command=replace(recipe.command, env=env))


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
