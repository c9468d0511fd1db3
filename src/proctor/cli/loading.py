"""The first steps of `run` and `list`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from proctor.model.errors import ProctorError
from proctor.options import Options
from proctor.planning import inherited
from proctor.sources.discovery import load_targets
from proctor.sources.target import Target
from proctor.support import messages

SELECTING_OPTIONS = (
    "include", "exclude", "labels", "exclude_labels", "gtest_filter", "test_name", "suite_name",
    "tier", "shard", "only", "last_failed", "rerun_failed", "split", "scope", "build_config",
)  # fmt: skip
SELECTING_VARIABLES = ("TEST_TYPE", "SHARD_INDEX", "GTEST_SHARD_INDEX", "GTEST_FILTER")


class RunKeys(NamedTuple):
    """What tells a run from the others in its state folder."""

    targets: str
    selection: str

    @classmethod
    def of(cls, options: Options) -> "RunKeys":
        places = [os.path.abspath(target) for target in options.targets or ["."]]
        targets = ascii((places, os.environ.get("TEST_COMPONENT")))
        flags = [getattr(options, name) for name in SELECTING_OPTIONS]
        return cls(targets, ascii((targets, flags, [*map(os.environ.get, SELECTING_VARIABLES)])))


def load(options: Options) -> list[Target]:
    if options.seed is None and (options.resume or options.last_failed or options.rerun_failed):
        options.seed = _last_seed(options)
    inherited.apply_before_loading(options)
    targets = load_targets(options)
    inherited.apply_shard(options)
    for target in targets:
        for mistake in target.mistakes:
            messages.warn(mistake)
    return targets


def earlier_run(options: Options, keys: RunKeys) -> Path:
    from proctor.state import folders

    if options.resume and options.output:
        return Path(options.output).absolute()
    if options.resume:
        with suppress(ProctorError):
            return folders.last_run(Path(options.state_dir), keys.selection)
    return folders.last_run(Path(options.state_dir), keys.targets)


def _last_seed(options: Options) -> int | None:
    """With another seed, the cases that the last run drew would not exist."""
    from proctor.state import journal

    with suppress(ProctorError, OSError, ValueError):
        pinned = journal.read(earlier_run(options, RunKeys.of(options))).run.pinned
        return int(pinned[pinned.index("--seed") + 1])
    return None
