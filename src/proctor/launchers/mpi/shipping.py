"""Puts the supervisor into an attempt's folder, since other hosts need not have proctor."""

import marshal
import os
import sys
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path

import proctor

SCRIPT = "supervisor.py"
MODULES = "modules"
ROOT = Path(proctor.__file__).parent
PACKAGES = ("", ".evidence", ".launchers", ".launchers.mpi", ".support")
WHOLE_FOLDERS = ("evidence", "support")
OWN_FILES = ("launchers/mpi/supervisor.py", "launchers/mpi/libraries.py")


def ship(folder: Path) -> None:
    for name, content in _files().items():
        (folder / name).write_bytes(content)


@cache
def _files() -> dict[str, bytes]:
    empty = b"", marshal.dumps(compile("", "", "exec"))
    modules = {f"proctor{name}": empty for name in PACKAGES}
    files = [f"{top}/{name}" for top in WHOLE_FOLDERS for name in os.listdir(ROOT / top)]
    for file in *OWN_FILES, *files:
        if file.endswith(".py") and not file.endswith("__init__.py"):
            name = "proctor." + file.removesuffix(".py").replace("/", ".")
            # The loader takes the bytecode from Python's cache, which saves compiling it.
            loader = SourceFileLoader(name, f"{ROOT}/{file}")
            modules[name] = loader.get_data(loader.path), marshal.dumps(loader.get_code(name))
    return {
        SCRIPT: (ROOT / "launchers/mpi/boot.py").read_bytes(),
        MODULES: marshal.dumps((sys.hexversion, modules), 2),
    }
