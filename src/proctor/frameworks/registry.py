"""The frameworks by name, and which of them a program uses."""

import mmap
import os
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module

from msgspec import Struct

from proctor.frameworks.base import Framework
from proctor.model.command import Environment
from proctor.model.recipe import Recipe
from proctor.support import elf


class Known(Struct, frozen=True):
    """Where a framework is implemented, and how its programs are recognised."""

    place: str
    """The module and name of its `Framework`, which is imported only when it is used."""
    signatures: tuple[bytes, ...] = ()
    """Any one of these in a program's file tells that it links the framework, even stripped."""
    case_signatures: tuple[bytes, ...] = ()
    """Strings that show cases. They beat `signatures`, as others use GoogleTest for its mocks."""
    inherits_filter: bool = False
    """Whether its programs take `Selection.inherited_filter` from their environment."""


FRAMEWORKS = {
    "boost": Known(
        "boost.framework:BoostTest",
        (b"no test cases matching filter or all", b"_ZN5boost9unit_test"),
    ),
    "catch2": Known(
        "catch2.version3:Version3", (b" is a Catch2 v", b"_ZN5Catch7AutoRegC1ENS_6Detail")
    ),
    "catch2-v2": Known(
        "catch2.version2:Version2",
        (b"Verbosity level not supported by this reporter", b"_ZN5Catch7AutoRegC1EPNS_"),
    ),
    "doctest": Known(
        "doctest.framework:Doctest", (b'doctest version is "', b"_ZN7doctest6detail7regTest")
    ),
    "gtest": Known(
        "gtest.framework:GoogleTest",
        (b"GTEST_SHARD_STATUS_FILE", b"_ZN7testing8internal", b"libgtest"),
        (b"N7testing8internal15TestFactoryImpl", b"N7testing8internal24ParameterizedTestFactory"),
        inherits_filter=True,
    ),
    "pytest": Known("pytest.framework:Pytest"),
    "junit": Known("junit:JUnitWriter"),
}
DEFAULT = "gtest"
"""What a script runs when its source says only that it runs cases."""


@cache
def framework(name: str) -> Framework:
    module, _, attribute = FRAMEWORKS[name].place.partition(":")
    found: Framework = getattr(import_module(f"proctor.frameworks.{module}"), attribute)()
    return found


def framework_of(recipe: Recipe) -> Framework:
    assert recipe.cases
    return framework(recipe.cases.framework)


def filter_matcher(text: str) -> Callable[[str], bool]:
    """Returns a test of case names for the user's filter, which has GoogleTest's syntax."""
    from proctor.frameworks.gtest.filters import matcher

    return matcher(text)


def shard_variables(index: int, count: int) -> Environment:
    """Returns the variables that make the programs of a driver run one shard, counted from 1."""
    return ("GTEST_SHARD_INDEX", str(index - 1)), ("GTEST_TOTAL_SHARDS", str(count))


def recognise(path: str) -> str | None:
    """Returns the program's framework, by reading its file: starting an unknown one is not safe."""
    try:
        status = os.stat(path)
        return _recognise(path, status.st_size, status.st_mtime_ns)
    except (OSError, ValueError):
        return None


@lru_cache(maxsize=4096)
def _recognise(path: str, _size: int, _modified: int) -> str | None:
    if not elf.is_elf(path):
        return None
    with elf.mapped(path) as image:
        return _recognise_image(image)


def _recognise_image(image: mmap.mmap) -> str | None:
    parts = elf.string_ranges(image)

    def holds(signatures: tuple[bytes, ...]) -> bool:
        return any(image.find(text, start, end) >= 0 for start, end in parts for text in signatures)

    by_cases = (name for name, known in FRAMEWORKS.items() if holds(known.case_signatures))
    by_linking = (name for name, known in FRAMEWORKS.items() if holds(known.signatures))
    return next(by_cases, None) or next(by_linking, None)
