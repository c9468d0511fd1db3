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
SHIPPED = (
    "launchers/mpi/supervisor.py",
    "launchers/mpi/libraries.py",
    "support/lean.py",
    "support/paths.py",
    "support/processes.py",
)
"""Besides all of `evidence`."""


def ship(folder: Path) -> None:
    for name, content in _files().items():
        (folder / name).write_bytes(content)


@cache
def _files() -> dict[str, bytes]:
    empty = b"", marshal.dumps(compile("", "", "exec"))
    modules = {f"proctor{name}": empty for name in PACKAGES}
    evidence = [f"evidence/{name}" for name in os.listdir(ROOT / "evidence")]
    for file in *SHIPPED, *evidence:
        if file.endswith(".py") and not file.endswith("__init__.py"):
            name = "proctor." + file.removesuffix(".py").replace("/", ".")
            # The loader takes the bytecode from Python's cache, which saves compiling it.
            loader = SourceFileLoader(name, f"{ROOT}/{file}")
            modules[name] = loader.get_data(loader.path), marshal.dumps(loader.get_code(name))
    return {
        SCRIPT: (ROOT / "launchers/mpi/boot.py").read_bytes(),
        MODULES: marshal.dumps((sys.hexversion, modules), 2),
    }
