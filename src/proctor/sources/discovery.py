"""From the command line's TARGETs to loaded targets. Each source is imported only if it is used."""

import os

from proctor.model.errors import ProctorError
from proctor.model.test import Ids
from proctor.options import Options
from proctor.sources.kinds import Found, Kind, default_target, recognise
from proctor.sources.rocm import conventions
from proctor.sources.rocm.presets import Presets, load_presets
from proctor.sources.target import Target

THEROCK_VARIABLES = ("TEST_COMPONENT", "THEROCK_BIN_DIR")


def load_targets(options: Options) -> list[Target]:
    presets = load_presets(options.components)
    if not options.targets and any(map(os.environ.get, THEROCK_VARIABLES)):
        from proctor.sources.rocm import therock

        _check_flags_apply([Kind.CTEST], options)
        targets = [therock.load(options, Ids(), presets)]
    else:
        targets = _load_named(options, presets)
    conventions.give_all_gpus(targets)
    conventions.share_one_seed(targets, options, presets)
    return targets


def _load_named(options: Options, presets: Presets) -> list[Target]:
    named = [recognise(word, options, presets) for word in options.targets]
    found = list({os.path.realpath(one.path): one for one in named}.values())
    found = found or [default_target(presets)]
    _check_flags_apply([one.kind for one in found], options)
    ids = Ids()
    targets = [
        _load(one, options, ids, presets, suite)
        for one, suite in zip(found, _distinct_suites(found), strict=True)
    ]
    chosen = [targets[at] for at, one in enumerate(found) if _runs_by_tier(one.kind, options)]
    if chosen:
        from proctor.sources.rocm import tiers

        tier = tiers.choose(options.tier, presets.tiers, tiers.labels_of(chosen))
        tiers.restrict(chosen, tier, options)
    return targets


def _runs_by_tier(kind: Kind, options: Options) -> bool:
    asked = options.tier is not None
    if kind is Kind.BINARY:
        return options.categories is not None and (asked or not options.labels)
    return kind is Kind.PAYLOAD or (kind is Kind.CTEST and asked)


def _check_flags_apply(kinds: list[Kind], options: Options) -> None:
    if options.categories is not None and Kind.BINARY not in kinds:
        raise ProctorError(
            "--categories applies to a GoogleTest binary, and no TARGET is one; name the binary, "
            "or use --tier alone, since a CTest tree has its categories as labels"
        )
    has_tiers = options.categories is not None or {Kind.CTEST, Kind.PAYLOAD}.intersection(kinds)
    if options.tier is not None and not has_tiers:
        raise ProctorError(
            "--tier selects by CTest label, and no TARGET has labels; for a GoogleTest binary add "
            "--categories FILE, and for a suite config use --scope or --suite-name"
        )


def _load(found: Found, options: Options, ids: Ids, presets: Presets, suite: str | None) -> Target:
    if found.kind is Kind.CTEST:
        from proctor.sources.ctest import load as ctest

        return ctest.load(found.path, options, ids, suite=suite)
    if found.kind is Kind.PAYLOAD:
        from proctor.sources.rocm import projects

        return projects.load_payload(found.path, options, ids, presets, suite or found.name)
    if found.kind is Kind.CONFIG:
        from proctor.sources.suite_config import load as suite_config

        return suite_config.load(found.path, options, ids)
    if options.categories is not None:
        from proctor.sources.rocm import categories

        return categories.load(found.path, options, ids, suite)
    from proctor.sources import binary

    return binary.load(found.path, options, ids, suite=suite)


def _distinct_suites(found: list[Found]) -> list[str | None]:
    """Targets that share a name are told apart by their paths below the folder that they share."""
    namesakes: dict[str, list[Found]] = {}
    for one in found if len(found) > 1 else ():
        namesakes.setdefault(one.name, []).append(one)
    suites: dict[Found, str] = {}
    for group in namesakes.values():
        shared = os.path.commonpath([os.path.dirname(os.path.abspath(one.path)) for one in group])
        suites |= {one: os.path.relpath(one.path, shared) for one in group if len(group) > 1}
    return [suites.get(one) for one in found]
