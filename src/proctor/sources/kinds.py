"""Tells what a TARGET is, by looking at it and never by starting it."""

import os
import re
from enum import Enum
from pathlib import Path

from msgspec import Struct

from proctor.frameworks import registry
from proctor.model.errors import ProctorError
from proctor.support import elf, messages
from proctor.support.names import some

CTEST_FILE = "CTestTestfile.cmake"
CONFIG_SUFFIXES = (".json", ".yaml", ".yml")
WHAT_A_TARGET_IS = (
    f"name a test program or a folder of them, a folder with {CTEST_FILE}, an install prefix or "
    "a suite config"
)


class TargetKind(Enum):
    BINARY = "test program"
    CTEST = "CTest tree"
    PAYLOAD = "installed payload"
    CONFIG = "suite config"


class FoundTarget(Struct, frozen=True):
    kind: TargetKind
    path: Path

    @property
    def name(self) -> str:
        """Returns the name of the target's suite, for when no other target has the same."""
        if self.kind is TargetKind.CTEST:
            from proctor.sources.ctest.tree_settings import project_name

            return project_name(Path(os.path.abspath(self.path))) or "ctest"
        return self.path.parent.name if self.kind is TargetKind.PAYLOAD else self.path.name


def default_target(components: str | None) -> FoundTarget:
    for folder in (Path(), Path("build")):
        if _has_tests(folder) or _payloads(folder):
            return _folder(folder, components)
    raise ProctorError(
        f"no TARGET was given, and neither {os.getcwd()} nor build/ in it holds {CTEST_FILE}; "
        f"{WHAT_A_TARGET_IS}"
    )


def recognise_all(word: str, configs: list[str], components: str | None) -> list[FoundTarget]:
    """Returns the targets that a word names. A plain folder stands for its test programs."""
    folder = Path(word)
    if word and folder.is_dir() and not (_has_tests(folder) or _payloads(folder)):
        executables = [path for path in sorted(folder.iterdir()) if _is_executable(path)]
        if programs := [path for path in executables if registry.recognise(str(path))]:
            if others := [path.name for path in executables if path not in programs]:
                messages.warn(
                    f"{folder} also holds executables of no known test framework, which do not "
                    f"run: {some(others)}"
                )
            return [FoundTarget(TargetKind.BINARY, path) for path in programs]
    return [recognise(word, configs, components)]


def _is_executable(path: Path) -> bool:
    """Returns whether a file is a program.

    A compiled one counts even if an archive has dropped its permission, lest it be left out
    unnoticed.
    """
    if not path.is_file() or re.search(r"\.(so(\.[\d.]+)?|debug)$", path.name):
        return False
    if not os.access(path, os.R_OK):
        return os.access(path, os.X_OK)
    return elf.is_loadable(path) or (elf.is_script(path) and os.access(path, os.X_OK))


def recognise(word: str, configs: list[str], components: str | None) -> FoundTarget:
    """Returns what kind of target a word of the command line names."""
    path = Path(word)
    if not word or not path.exists():
        hint = _install_hint(Path(os.path.abspath(path)), components)
        raise ProctorError(f"the TARGET '{word}' does not exist; {hint or WHAT_A_TARGET_IS}")
    if path.is_dir():
        return _folder(path, components)
    if path.name == CTEST_FILE:
        return _folder(path.parent, components)
    if registry.recognise(word):
        return FoundTarget(TargetKind.BINARY, path)
    if path.name == "test_categories.yaml":
        raise ProctorError(f"{word} holds no tests; run: proctor run BINARY --categories {word}")
    if path.suffix.lower() in CONFIG_SUFFIXES or word in configs:
        return FoundTarget(TargetKind.CONFIG, path)
    if path.is_file() and not os.access(path, os.R_OK):
        raise ProctorError(f"cannot read {word} to tell what it is; run: chmod +r {word}")
    if path.is_file() and os.access(path, os.X_OK):
        raise ProctorError(
            f"{word} is no GoogleTest, Catch2, doctest or Boost.Test program; "
            "name the program that it "
            "starts, or make it an entry of a CTest tree or a suite config"
        )
    raise ProctorError(f"{word} is not a TARGET; {WHAT_A_TARGET_IS} (.json, .yaml or -c FILE)")


def _folder(folder: Path, components: str | None) -> FoundTarget:
    real = folder.resolve()
    if _has_tests(folder):
        return (
            FoundTarget(TargetKind.PAYLOAD, real)
            if _is_payload_place(real)
            else FoundTarget(TargetKind.CTEST, folder)
        )
    payloads = _payloads(real)
    if len(payloads) == 1:
        inside = payloads[0].resolve()
        return FoundTarget(TargetKind.PAYLOAD, inside if _is_payload_place(inside) else payloads[0])
    if payloads:
        commands = "".join(f"\n  {payload}" for payload in payloads)
        raise ProctorError(f"{folder} holds {len(payloads)} payloads; name one of them:{commands}")
    places = [real, *(project / "tests" for project in sorted(real.glob("share/*")))]
    hints = [_install_hint(place, components, known_only=place != real) for place in places]
    if _has_tests(folder / "build"):
        hints.append(f"did you mean {folder / 'build'}?")
    if (folder / "CMakeLists.txt").exists() or (folder / "CMakeCache.txt").exists():
        hints.append("name the build folder of a project that calls enable_testing()")
    remedy = next(filter(None, hints), WHAT_A_TARGET_IS)
    raise ProctorError(f"{folder} holds no {CTEST_FILE} and no share/PROJECT/tests; {remedy}")


def _has_tests(folder: Path) -> bool:
    return (folder / CTEST_FILE).is_file()


def _payloads(prefix: Path) -> list[Path]:
    return sorted(file.parent for file in prefix.glob(f"share/*/tests/{CTEST_FILE}"))


def _is_payload_place(folder: Path) -> bool:
    return folder.name == "tests" and folder.parent.parent.name == "share"


def _install_hint(folder: Path, components: str | None, *, known_only: bool = False) -> str | None:
    name = folder.parent.name
    if not _is_payload_place(folder):
        return None
    from proctor.sources.rocm.presets import load_presets

    presets = load_presets(components)
    if known_only and name not in presets.payloads:
        return None
    return f"install {name} with its tests{presets.payload(name).install_hint}"
