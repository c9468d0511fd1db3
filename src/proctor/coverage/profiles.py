"""The raw profiles of a run: where they go, and where the last run's are."""

import glob
import hashlib
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from proctor.model.errors import ProctorError
from proctor.support import messages
from proctor.support.names import some_lines

RAW = "logs/rawfiles"
LIVE_COUNTS = ".gcda"
KEPT_COUNTS = ".counts"
"""The suffix of GCC's counts after the run, so that the user's own gcovr or lcov misses them."""
SUFFIXES = (".profraw", LIVE_COUNTS, KEPT_COUNTS)
NAMED_LOSSES = 10


def clear(folder: Path) -> None:
    if (folder / RAW).exists():
        shutil.rmtree(folder / RAW)


def rename_counts(folder: Path, old: str, new: str) -> None:
    for file in list((folder / RAW).rglob(f"*{old}")):
        file.replace(file.with_suffix(new))


def bookmark(state_dir: str, locations: Sequence[str]) -> Path:
    """Returns the path of the link to these targets' last run with coverage."""
    key = hashlib.sha256(os.fsencode("\0".join(sorted(locations)))).hexdigest()[:16]
    return Path(state_dir, "coverage", key)


def remember(link: Path, folder: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    fresh = link.with_suffix(f".{os.getpid()}")
    fresh.symlink_to(folder)
    fresh.replace(link)


def last_run(folder: Path, link: Path, workspaces: Iterable[str]) -> Path:
    if _has_profiles(folder):
        return folder
    earlier = [link.resolve(), *(Path(path) for each in workspaces for path in glob.glob(each))]
    if profiled := [run for run in earlier if _has_profiles(run)]:
        return max(profiled, key=lambda run: (run / RAW).stat().st_mtime_ns)
    raise ProctorError(
        f"--skip-tests found no profiles of an earlier run, in {folder / RAW} or elsewhere. "
        "Run the tests with --coverage-report first, or name that run's folder with -o."
    )


def warn_of_lost(lost: Sequence[Path], total: int, state: str) -> None:
    if lost:
        names = "".join(f"\n  {line}" for line in some_lines(list(map(str, lost)), NAMED_LOSSES))
        messages.warn(
            f"{len(lost)} of {total} profiles are {state}; what they ran is missing from the "
            f"coverage:{names}"
        )


def _has_profiles(folder: Path) -> bool:
    return any(path.suffix in SUFFIXES for path in (folder / RAW).rglob("*"))
