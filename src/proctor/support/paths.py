"""Finding a program and removing a folder, without `shutil`.

Every run does both, and `shutil` loads three compression libraries as it is imported.
"""

import os
from contextlib import suppress


def which(program: str, path: str | None = None) -> str | None:
    """Returns the executable that a name stands for on `path`, which by default is PATH."""
    if os.sep in program:
        candidates = [program]
    else:
        searched = os.environ.get("PATH", os.defpath) if path is None else path
        folders = searched.split(os.pathsep) if searched else []
        candidates = [os.path.join(folder, program) for folder in folders]
    return next(filter(_is_executable, candidates), None)


def remove_tree(folder: str | os.PathLike[str]) -> None:
    """Removes a folder with all in it that can be removed. It follows no link."""
    with suppress(OSError):
        for _, folders, files, parent in os.fwalk(folder, topdown=False):
            for name in folders + files:
                with suppress(OSError):
                    _remove(name, parent)
    with suppress(OSError):
        os.rmdir(folder)


def _is_executable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _remove(name: str, parent: int) -> None:
    try:
        os.unlink(name, dir_fd=parent)
    except IsADirectoryError:
        os.rmdir(name, dir_fd=parent)
