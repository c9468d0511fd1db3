"""Makes run folders, finds the last one, and prunes old ones."""

import hashlib
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from proctor.model.errors import ProctorError
from proctor.state import journal
from proctor.support import messages

RUNS_KEPT = 20
RUN_NAME = re.compile(r"\d{8}-\d{6}-\w+")
LOG_NAME = r"\d{5,}-.*\.log"


def new_run(state_dir: Path) -> Path:
    """Makes a run folder in the state folder or, if that cannot be written, a temporary one."""
    runs = state_dir.absolute() / "runs"
    try:
        is_new = not state_dir.exists()
        runs.mkdir(parents=True, exist_ok=True)
        if is_new:
            (state_dir / ".gitignore").write_text("*\n")
        folder = runs / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        (folder / "logs").mkdir(parents=True)
    except OSError as error:
        folder = Path(tempfile.mkdtemp(prefix="proctor-run-"))
        messages.warn(
            f"cannot write to {state_dir}: {error.strerror}; this run's logs go to {folder}"
        )
    return folder


def make(folder: Path) -> None:
    try:
        (folder / "logs").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ProctorError(
            f"cannot make the run folder {folder}: {error.strerror}; choose another with -o"
        ) from None


def clear(folder: Path) -> None:
    """Removes the logs of an earlier run from a folder that is used again, and nothing else."""
    for log in (folder / "logs").iterdir():
        if re.fullmatch(LOG_NAME, log.name):
            log.unlink()


def remember(state_dir: Path, folder: Path, keys: list[str | None]) -> None:
    """Records a folder as the last run under each of the keys."""
    for pointer in (_pointer(state_dir, key) for key in keys):
        with suppress(OSError):
            pointer.parent.mkdir(parents=True, exist_ok=True)
            unfinished = pointer.with_name(f"{pointer.name}.{os.urandom(4).hex()}")
            unfinished.symlink_to(os.path.relpath(folder.resolve(), pointer.parent.resolve()))
            unfinished.replace(pointer)


def last_run(state_dir: Path, key: str | None = None) -> Path:
    """Returns the folder of the last run under a key. The key None covers every run."""
    folder = _pointer(state_dir, key).resolve()
    if not (folder / journal.FILE_NAME).is_file():
        of = "" if key is None else " of these targets"
        raise ProctorError(
            f"{state_dir} holds no run{of}; use `proctor run` first, or give its --state-dir"
        )
    return folder


def discard_if_unused(folder: Path) -> None:
    """Removes the folder of a run that was refused before it did anything."""
    with suppress(OSError):
        if journal.is_empty(folder):
            (folder / "logs").rmdir()
            (folder / journal.FILE_NAME).unlink()
            with suppress(FileNotFoundError):
                (folder / "report").rmdir()
            folder.rmdir()


def prune(state_dir: Path) -> None:
    with suppress(OSError):
        runs = [run for run in (state_dir / "runs").iterdir() if RUN_NAME.fullmatch(run.name)]
        runs.sort(key=lambda run: run.stat().st_mtime)
        unplanned = [run for run in runs if journal.is_empty(run)]
        planned = [run for run in runs if run not in unplanned]
        for run in planned[:-RUNS_KEPT] + unplanned[:-RUNS_KEPT]:
            if not journal.is_in_use(run):
                shutil.rmtree(run, ignore_errors=True)
        for pointer in (state_dir / "last-of").iterdir():
            if not pointer.exists():
                pointer.unlink()


def _pointer(state_dir: Path, key: str | None) -> Path:
    if key is None:
        return state_dir / "last"
    return state_dir / "last-of" / hashlib.sha256(os.fsencode(key)).hexdigest()[:16]
