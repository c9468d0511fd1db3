"""The first steps of `run`, `list` and `debug`: loading the targets, and finding an earlier run."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from msgspec import Struct

from proctor.model.errors import ProctorError
from proctor.settings.parts import Settings, changed
from proctor.sources.discovery import load_targets
from proctor.sources.target import Target
from proctor.support import messages
from proctor.support.escaping import inert

SELECTING_VARIABLES = ("TEST_TYPE", "SHARD_INDEX", "GTEST_SHARD_INDEX", "GTEST_FILTER")


class RunKeys(Struct, frozen=True):
    """The keys under which a state folder remembers the last run of a command."""

    targets: str
    selection: str

    @classmethod
    def of(cls, settings: Settings) -> "RunKeys":
        sources = settings.sources
        places = [os.path.abspath(target) for target in sources.targets or ["."]]
        targets = ascii((places, os.environ.get("TEST_COMPONENT")))
        flags = changed(settings.selection), settings.building.scope, sources.build_config
        return cls(targets, ascii((targets, flags, [*map(os.environ.get, SELECTING_VARIABLES)])))


def load(settings: Settings, notices_to: TextIO) -> list[Target]:
    """Loads the targets, warns of their mistakes, and raises the error of one that cannot run."""
    if settings.selection.changed and settings.selection.shard:
        raise ProctorError(
            "--changed rests on one machine's history, so shards would not agree on their tests; "
            "leave out --changed or the shard"
        )
    if settings.origin.found_file and not settings.reporting.quiet:
        messages.write(notices_to, _header(settings) + "\n")
    targets = load_targets(settings)
    if settings.execution.schedule_random:
        from proctor.planning.shuffling import shuffle

        shuffle(targets, settings.execution.schedule_random_seed)
    for target in targets:
        if target.refusal:
            raise target.refusal
        for mistake in target.mistakes:
            messages.warn(mistake)
        if not settings.reporting.quiet:
            for notice in target.notices:
                messages.write(notices_to, inert(notice) + "\n")
    return targets


def earlier_run(settings: Settings) -> Path:
    """Returns the folder of the run that `--resume` or `--last-failed` takes up."""
    from proctor.state import folders

    keys, reporting = RunKeys.of(settings), settings.reporting
    if settings.execution.resume and reporting.output:
        return Path(reporting.output).absolute()
    if settings.execution.resume:
        with suppress(ProctorError):
            return folders.last_run(Path(reporting.state_dir), keys.selection)
    return folders.last_run(Path(reporting.state_dir), keys.targets)


def _header(settings: Settings) -> str:
    origin = settings.origin
    facts = [f"Settings: {origin.found_file}"]
    if origin.profile:
        facts.append(f"profile {origin.profile}")
    if origin.architectures is not None:
        facts.append(f"arch {' '.join(origin.architectures) or 'unknown (give --arch)'}")
    return ", ".join(facts)


def last_seed(settings: Settings) -> int | None:
    """Returns the seed that the earlier run chose for itself, if it chose one."""
    from proctor.state import journal

    with suppress(ProctorError, OSError, ValueError):
        pinned = journal.read(earlier_run(settings)).run.pinned
        return int(pinned[pinned.index("--seed") + 1])
    return None
