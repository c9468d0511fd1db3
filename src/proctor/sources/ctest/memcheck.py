"""Sets up a tree's memory checker for `-T memcheck`, so that a finding shows in the exit code."""

import os
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from proctor.model.errors import ProctorError
from proctor.sources.ctest.tree_settings import setting

FINDING_CODE = 97
# Memory that is "possibly lost" or "still reachable" is what any running thread leaves.
VALGRIND_OPTIONS = (
    "-q", "--leak-check=full", "--show-leak-kinds=definite,indirect",
    "--errors-for-leak-kinds=definite,indirect", "--num-callers=50",
)  # fmt: skip
CUDA_OPTIONS = ("--tool", "memcheck", "--leak-check", "full")
SANITIZERS = {
    "AddressSanitizer": "ASAN_OPTIONS",
    "LeakSanitizer": "LSAN_OPTIONS",
    "MemorySanitizer": "MSAN_OPTIONS",
    "ThreadSanitizer": "TSAN_OPTIONS",
    "UndefinedBehaviorSanitizer": "UBSAN_OPTIONS",
}


class Tool(NamedTuple):
    """A memory checker that starts the program."""

    argv: tuple[str, ...]


class Sanitizer(NamedTuple):
    """A memory checker that is built into the programs, and takes options in a variable."""

    variable: str
    options: str


def checker_of(tree: Path) -> Tool | Sanitizer:
    """Returns a tree's memory checker: valgrind, if it names none or is no CTest tree."""
    kind = setting(tree, "MemoryCheckType")
    if suppressions := setting(tree, "MemoryCheckSuppressionFile"):
        suppressions = str(tree / suppressions)
        if not os.path.isfile(suppressions):
            raise ProctorError(f"{suppressions}, the tree's suppression file, does not exist")
    if kind in SANITIZERS:
        options = [setting(tree, "MemoryCheckSanitizerOptions"), f"exitcode={FINDING_CODE}"]
        if suppressions:
            options.append(f"suppressions='{suppressions}'")
        if kind == "UndefinedBehaviorSanitizer":
            options.append("halt_on_error=1")  # Otherwise it only prints its finding.
        return Sanitizer(SANITIZERS[kind], ":".join(filter(None, options)))
    return _tool(tree, kind, suppressions)


def _tool(tree: Path, kind: str, suppressions: str) -> Tool:
    keys = "MemoryCheckCommand", "PurifyCommand", "ValgrindCommand", "CudaSanitizerCommand"
    usual = "compute-sanitizer" if kind == "CudaSanitizer" else "valgrind"
    program = next(filter(None, (setting(tree, key) for key in keys)), usual)
    name = os.path.basename(program)
    is_cuda = kind == "CudaSanitizer" or name in ("compute-sanitizer", "cuda-memcheck")
    if not (is_cuda or kind == "Valgrind" or (not kind and "valgrind" in name)):
        raise ProctorError(
            f"the memory checker of {tree} is {kind or program}, which proctor does not know; "
            "give --wrapper with it, and with its option to exit with an error on a finding"
        )
    if (found := shutil.which(program)) is None:
        raise ProctorError(f"-T memcheck needs {program}, which is not found; install it")
    own = "CudaSanitizerCommandOptions" if is_cuda else "ValgrindCommandOptions"
    text = setting(tree, "MemoryCheckCommandOptions") or setting(tree, own)
    try:
        options = shlex.split(text) or (CUDA_OPTIONS if is_cuda else VALGRIND_OPTIONS)
    except ValueError as error:
        raise ProctorError(f"cannot read the memory checker's options, {text}: {error}") from None
    suppressing = [f"--suppressions={suppressions}"] if suppressions else []
    return Tool(
        (os.path.abspath(found), *options, *suppressing, f"--error-exitcode={FINDING_CODE}")
    )
