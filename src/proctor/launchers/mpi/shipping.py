"""Puts the supervisor into an attempt's folder, since other hosts need not have proctor."""

import marshal
import zipfile
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from io import BytesIO
from pathlib import Path

import proctor

SCRIPT = "supervisor.py"
MODULES = "modules.zip"
ROOT = Path(proctor.__file__).parent
PACKAGES = ("", "launchers/", "launchers/mpi/", "support/")
SHIPPED = (
    "evidence/*.py",
    "launchers/mpi/supervisor.py",
    "launchers/mpi/libraries.py",
    "support/processes.py",
)
UNCHECKED_BYTECODE = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
"""The start of a .pyc file that is not compared with its source."""


def ship(folder: Path) -> None:
    (folder / SCRIPT).write_bytes((ROOT / "launchers/mpi/boot.py").read_bytes())
    (folder / MODULES).write_bytes(_archive())


@cache
def _archive() -> bytes:
    """Returns the modules as a zip file. Another version of Python ignores their bytecode."""
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for package in PACKAGES:
            archive.writestr(f"proctor/{package}__init__.py", b"")
        for file in (file for pattern in SHIPPED for file in ROOT.glob(pattern)):
            name = str(file.relative_to(ROOT.parent))
            # The loader takes the bytecode from Python's cache, which saves compiling it.
            code = SourceFileLoader(name, str(file)).get_code(name)
            archive.writestr(name, file.read_bytes())
            archive.writestr(f"{name}c", UNCHECKED_BYTECODE + marshal.dumps(code))
    return packed.getvalue()
