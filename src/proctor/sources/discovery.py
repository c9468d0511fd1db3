"""Loads the command line's TARGETs. Each source is imported only if it is used."""

import os

from msgspec.structs import replace

from proctor.model.errors import ProctorError
from proctor.model.test import Ids
from proctor.settings.parts import Settings
from proctor.sources.defaults import BinaryTable, RocmDefaults, built_in_binaries
from proctor.sources.kinds import FoundTarget, TargetKind, default_target, recognise_all
from proctor.sources.target import Target, program_target
from proctor.support import messages

THEROCK_VARIABLES = ("TEST_COMPONENT", "THEROCK_BIN_DIR")


def is_therock_job(named: list[str]) -> bool:
    """Returns whether TheRock's variables describe the run, in place of a named TARGET."""
    return not named and any(map(os.environ.get, THEROCK_VARIABLES))


def load_targets(settings: Settings) -> list[Target]:
    defaults = RocmDefaults(settings, _binaries(settings.sources.components))
    if is_therock_job(settings.sources.targets):
        from proctor.sources.rocm import therock

        _check_flags_apply([TargetKind.CTEST], settings)
        targets = [therock.load(settings, Ids(), defaults)]
    else:
        _warn_of_idle_shard_variables(settings)
        targets = _load_named(settings, defaults)
    defaults.pin_seed(targets)
    return targets


def _binaries(components: str | None) -> BinaryTable:
    if components is None:
        return built_in_binaries()
    from proctor.sources.rocm.presets import load_presets

    return load_presets(components).binaries


def _warn_of_idle_shard_variables(settings: Settings) -> None:
    index, total = (os.environ.get(name) or "1" for name in ("SHARD_INDEX", "TOTAL_SHARDS"))
    if (index, total) != ("1", "1") and not (settings.selection.shard or settings.selection.only):
        messages.warn(
            "SHARD_INDEX and TOTAL_SHARDS count only in TheRock's jobs, which name no TARGET, so "
            f"all tests are selected; to divide them, add --shard {index}/{total}"
        )


def _load_named(settings: Settings, defaults: RocmDefaults) -> list[Target]:
    words, configs = settings.sources.targets, settings.sources.configs
    components = settings.sources.components
    named = [one for word in words for one in recognise_all(word, configs, components)]
    if settings.reporting.as_ctest:
        # To CTest an installed payload is a tree like any other, with no tiers and no preset.
        named = [replace(one, kind=TargetKind.CTEST) for one in named]
    found = list({os.path.realpath(one.path): one for one in named}.values())
    found = found or [default_target(components)]
    _check_flags_apply([one.kind for one in found], settings)
    ids = Ids()
    targets = [
        _load(one, settings, ids, suite, defaults)
        for one, suite in zip(found, _distinct_suites(found), strict=True)
    ]
    chosen = [targets[at] for at, one in enumerate(found) if _runs_by_tier(one.kind, settings)]
    if chosen:
        from proctor.sources.rocm import presets, tiers

        known = presets.load_presets(components).tiers
        word = tiers.asked_for(settings)
        tier = tiers.choose(word, settings, known, tiers.labels_of(chosen))
        tiers.pin(chosen, tier, settings)
        tiers.restrict(chosen, tier, settings)
    return targets


def _runs_by_tier(kind: TargetKind, settings: Settings) -> bool:
    asked = settings.selection.tier is not None
    if kind is TargetKind.BINARY:
        return settings.sources.categories is not None and (asked or not settings.selection.labels)
    return kind is TargetKind.PAYLOAD or (kind is TargetKind.CTEST and asked)


def _check_flags_apply(kinds: list[TargetKind], settings: Settings) -> None:
    if settings.sources.categories is not None and TargetKind.BINARY not in kinds:
        raise ProctorError(
            "--categories applies to a GoogleTest binary, and no TARGET is one; name the binary, "
            "or use --tier alone, since a CTest tree has its categories as labels"
        )
    has_tiers = settings.sources.categories or {TargetKind.CTEST, TargetKind.PAYLOAD}.intersection(
        kinds
    )
    if settings.selection.tier is not None and not has_tiers:
        raise ProctorError(
            "--tier selects by CTest label, and no TARGET has labels; for a GoogleTest binary add "
            "--categories FILE, and for a suite config use --scope or --suite-name"
        )


def _load(
    found: FoundTarget,
    settings: Settings,
    ids: Ids,
    suite: str | None,
    defaults: RocmDefaults,
) -> Target:
    if found.kind is TargetKind.CTEST:
        from proctor.sources.ctest import load as ctest

        return defaults.apply(ctest.load(found.path, settings, ids, suite=suite))
    if found.kind is TargetKind.PAYLOAD:
        from proctor.sources.rocm import projects

        return projects.load_payload(found.path, settings, ids, suite or found.name, defaults)
    if found.kind is TargetKind.CONFIG:
        from proctor.sources.suite_config import load as suite_config

        return suite_config.load(found.path, settings, ids, defaults)
    if settings.sources.categories is not None:
        from proctor.sources.rocm import categories

        return defaults.apply(categories.load(found.path, settings, ids, suite))
    return defaults.apply(program_target(found.path, settings, ids, suite=suite))


def _distinct_suites(found: list[FoundTarget]) -> list[str | None]:
    """Returns a suite name for each target that shares its name with another, and None for the
    rest.

    The name is the target's path below the folder that the namesakes share.
    """
    if len(found) == 1:
        return [None]
    namesakes: dict[str, list[FoundTarget]] = {}
    for one in found:
        namesakes.setdefault(one.name, []).append(one)
    suites: dict[FoundTarget, str] = {}
    for group in namesakes.values():
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(one.path)) for one in group])
        suites |= {one: os.path.relpath(one.path, shared) for one in group if len(group) > 1}
    return [suites.get(one) for one in found]
