"""The puppets of Catch2, doctest and Boost.Test, in Debian's versions and conda-forge's newest."""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pytest

from harness import CACHE, compile_program


class Build(NamedTuple):
    framework: str
    """Its key in the registry."""
    environment: str | None = None

    @property
    def is_doctest(self):
        return self.framework == "doctest"

    @property
    def can_skip(self):
        """A running case can."""
        return self.framework == "catch2"

    @property
    def prefix(self):
        """scripts/test makes the environments with micromamba, which only CI is sure to have."""
        prefix = CACHE / self.environment if self.environment else Path("/usr")
        if not prefix.exists() and not os.environ.get("CI"):
            pytest.skip(f"install micromamba and run scripts/test to get {self.environment}")
        return prefix

    @property
    def library_path(self):
        return f"-L{self.prefix}/lib", f"-Wl,-rpath,{self.prefix}/lib"

    def program(self):
        flags = ["-std=c++17"]
        if self.environment:
            flags.append(f"-I{self.prefix}/include")
        if self.framework == "boost":
            libraries = (*self.library_path, "-lboost_unit_test_framework")
            return compile_program("boost_puppet.cpp", *flags, libraries=libraries)
        if self.is_doctest:
            return compile_program("doctest_puppet.cpp", *flags, libraries=())
        if self.framework == "catch2-v2":
            return compile_program("catch2_puppet.cpp", *flags, "-DVERSION=2", libraries=())
        libraries = (*self.library_path, "-lCatch2")
        return compile_program("catch2_puppet.cpp", *flags, "-DVERSION=3", libraries=libraries)

    def selecting(self, spec):
        return f"--test-case={spec}" if self.is_doctest else spec

    def tag(self, meaning):
        catch2, doctest = {
            "hidden": ("[.]", "skip"),
            "may fail": ("[!mayfail]", "may_fail"),
            "should fail": ("[!shouldfail]", "should_fail"),
        }[meaning]
        return f"tags={doctest if self.is_doctest else catch2}"


BUILDS = {
    "catch2-debian": Build("catch2-v2"),
    "catch2-newest": Build("catch2", "catch2-newest"),
    "doctest-debian": Build("doctest"),
    "doctest-newest": Build("doctest", "doctest-newest"),
}
if not Path("/usr/include/catch2/catch.hpp").exists():
    # Debian 13 has version 3, so conda-forge supplies what Debian 12 has.
    BUILDS["catch2-debian"] = Build("catch2-v2", "catch2-oldest")
    BUILDS["catch2-debian-13"] = Build("catch2")

BOOST_BUILDS = {"boost-debian": Build("boost"), "boost-newest": Build("boost", "boost-newest")}
"""Its names are paths, and it has features of its own, so it has tests of its own."""

ODD_NAMES = [
    "a,b", "a", "b", "f[x]", "[tag]", "[", "a*", "*a", "*", "a*b", "ab", "why?", "whyy", 'say "so"',
    '"quoted"', "back\\slash", "\\", "end\\", "\\,", "#1", "~a", "-a", "--help", "exclude:a",
    ", ~x", " padded ", "naïve ✓", "NAÏVE ✓", "Case", "case", "a<b>&amp;]]>", "tab\there", "bell\a",
    "\\x07", "byte\udcff", "form\ffeed", "x name=", "[@alias]", "k=v:w",
]  # fmt: skip


def place(name):
    """A name as a script spells it."""
    return quote(name, safe="", errors="surrogateescape")


def only(*names):
    return pytest.mark.parametrize("build", names, indirect=True)


# What the engine does with a trace is the same for all, so slow tests take one of each reader.
each_reader = only("catch2-debian", "catch2-newest", "doctest-newest")
each_sharing = pytest.mark.parametrize("sharing", [(), ("--batch",)], ids=["alone", "batch"])
