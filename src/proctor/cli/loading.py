"""The first steps of `run` and `list`."""

import os
from contextlib import suppress
from pathlib import Path

from proctor import messages
from proctor.errors import ProctorError
from proctor.options import Options
from proctor.planning import inherited
from proctor.sources.discovery import load_targets
from proctor.sources.target import Target


def load(options: Options) -> list[Target]:
    inherited.apply_before_loading(options)
    if options.seed is None and (options.resume or options.last_failed or options.rerun_failed):
        options.seed = _last_seed(options)
    targets = load_targets(options)
    inherited.apply_shard(options)
    for target in targets:
        for mistake in target.mistakes:
            messages.warn(mistake)
    return targets


def command_key(options: Options) -> str:
    """Tells the runs of these targets from others in the state folder."""
    places = [os.path.abspath(target) for target in options.targets or ["."]]
    return "\0".join([*places, os.environ.get("TEST_COMPONENT", "")])


def earlier_run(options: Options) -> Path:
    from proctor.state import folders

    if options.resume and options.output:
        return Path(options.output).absolute()
    return folders.last_run(Path(options.state_dir), command_key(options))


def _last_seed(options: Options) -> int | None:
    """With another seed, the cases that the last run drew would not exist."""
    from proctor.state import journal

    with suppress(ProctorError, OSError, ValueError):
        pinned = journal.read(earlier_run(options)).run.pinned
        return int(pinned[pinned.index("--seed") + 1])
    return None
