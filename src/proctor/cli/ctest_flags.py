"""CTest's flags and variables: those that proctor has, and what to use in place of the others."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping

from proctor.settings import values

TYPE_CHECKING = False  # Importing `typing` would add a tenth to the time of --help.
if TYPE_CHECKING:
    from typing import Any

    Flags = dict[str, Any]

COMMANDS = ("run", "list", "check", "debug")
FORMATS = ("human", "json-v1", "json-v1-raw")
NO_TESTS_ACTIONS = ("error", "ignore")
TRUE = ("1", "ON", "YES", "TRUE", "Y")
FALSE = ("0", "OFF", "NO", "FALSE", "N")

DASHBOARD = "proctor has no dashboard mode; run that step with ctest, or use --junit FILE here"
REMEDIES = {
    "-F": "use --resume",
    "--debug": "use -V for the output, or --dry-run for the commands",
    "--out-of-date": "use --changed",
    "--presets-file": "use --preset in the folder of CMakePresets.json, which can include others",
    "--source-dir": "configure with cmake, and name the build folder",
    "--version -version": "use `proctor --version`",
    "-H -help -usage": "use --help",
    "-D --dashboard -M --test-model --group --track -S --script -SP --script-new-process -A "
    "--add-notes --tomorrow-tag --extra-submit --http-header --submit-index --http1.0 "
    "--collect-instrumentation": DASHBOARD,
    "--build-and-test --build-target --build-nocmake --build-run-dir --build-two-config "
    "--build-exe-dir --build-generator --build-generator-platform --build-generator-toolset "
    "--build-project --build-makeprogram --build-noclean --build-config-sample --build-options "
    "--test-command": "build with `cmake --build DIR`, and then use `proctor run DIR`",
}
LOG_SIZES = "a log keeps its first and last 4 MiB, and the reports shorten it by themselves"
IDLE = {
    "test_timeout": "as in ctest, where it is only for --build-and-test; use --timeout",
    "test_output_size_passed": LOG_SIZES,
    "test_output_size_failed": LOG_SIZES,
    "test_output_truncation": LOG_SIZES,
}


def add_preset(parser: argparse.ArgumentParser) -> None:
    _group(parser).add_argument(
        "--preset", metavar="NAME", help="a test preset of CMakePresets.json"
    )


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = _group(parser).add_argument
    add("-I", "--tests-information", metavar="START,END,STRIDE,N...",
        help="entries by their numbers; or a file with these")  # fmt: skip
    add("-U", "--union", action="store_true", help="those of -I, and also those of -R and -L")
    add("--tests-from-file", metavar="FILE", help="only the names in it, one to a line")
    add("--exclude-from-file", metavar="FILE", help="none of the names in it")


def add_running(parser: argparse.ArgumentParser) -> None:
    add = _group(parser).add_argument
    query: Flags = {"dest": "show_only", "action": "store_const"}
    add("-N", "--show-only", const="human", **query,
        help="number the tests and run none; --show-only=json-v1 for JSON")  # fmt: skip
    # As flags of their own, since an optional value would swallow a TARGET.
    for name in FORMATS:
        add(f"--show-only={name}", const=name, help=argparse.SUPPRESS, **query)
    add("--print-labels", const="labels", help="show the labels and run no test", **query)
    add("--list-presets", const="presets", help="show the test presets", **query)
    add("--list-presets=defined", const="presets=defined", help=argparse.SUPPRESS, **query)
    add("--no-tests", choices=NO_TESTS_ACTIONS, help="ignore: an empty selection exits with 0")
    add("-T", "--test-action", type=_memcheck, metavar="memcheck",
        help="run under the tree's memory checker, else valgrind")  # fmt: skip
    add("--repeat-until-fail", dest="repeat", type=_until_fail, metavar="N",
        help="--repeat until-fail:N")  # fmt: skip
    add("--schedule-random", action="store_true", help="start the entries in a random order")
    add("--schedule-random-seed", type=int, metavar="N", help="the seed of that order")
    add("--test-load", type=values.count, metavar="N",
        help="add no process while the load average is N or more")  # fmt: skip
    add("-O", "--output-log", metavar="FILE", help="a copy of the console")
    add("-VV", "--extra-verbose", dest="verbose", action="store_true", help="-V")
    add("--interactive-debug-mode", choices=("0", "1"), help="CTest's variables for it")
    # proctor does as these ask anyway.
    for flag in "--progress", "--no-label-summary", "--no-subproject-summary":
        add(flag, action="store_true", help=argparse.SUPPRESS)
    add("--no-compress-output", action="store_true", help=argparse.SUPPRESS)
    add("--max-width", type=values.count, help=argparse.SUPPRESS)
    for name in IDLE:
        add(_flag(name), help=argparse.SUPPRESS)


def respelled(words: list[str], parser: argparse.ArgumentParser) -> list[str]:
    """The words as argparse can read them. Exits at a flag of CTest's that proctor lacks."""
    kept = []
    for before, word in zip(["", *words], words, strict=False):
        if remedy := _remedy(before, word):
            flag = word.partition("=")[0] if word.startswith("-") else f"{before} {word}"
            parser.exit(2, f"proctor: error: CTest's {flag} is not supported: {remedy}\n")
        # Older versions of CTest need a word after -U, and ignore it.
        if before not in ("-U", "--union") or word.upper() not in TRUE + FALSE:
            kept.append(word)
    return kept


def expanded(flags: Flags) -> Flags:
    """With what their preset and CTest's variables add. A flag beats both."""
    from proctor.support import messages

    if "build_dir" in flags and not flags["targets"] and _is_tree(flags["build_dir"]):
        # CTest's other name for --test-dir. For a suite config it is the prebuilt tree.
        flags = dict(flags)
        flags["targets"] = [flags.pop("build_dir")]
    if "preset" in flags:
        from proctor.sources.ctest.presets import with_preset

        flags = with_preset(flags)
    for name in IDLE.keys() & flags.keys():
        messages.warn(f"{_flag(name)} has no effect: {IDLE[name]}")
    return _from_variables({**os.environ, **dict(flags.get("preset_env", ()))}, flags) | flags


def _from_variables(variables: Mapping[str, str | None], flags: Flags) -> Flags:
    layer: Flags = {}
    if (variables.get("CTEST_OUTPUT_ON_FAILURE") or "0").upper() not in FALSE:
        layer["output_on_failure"] = True
    if variables.get("PROCTOR_NO_STACKS"):
        layer["no_stacks"] = True
    if (action := variables.get("CTEST_NO_TESTS_ACTION")) and "no_tests" not in flags:
        if action not in NO_TESTS_ACTIONS:
            from proctor.model.errors import ProctorError

            raise ProctorError(f"CTEST_NO_TESTS_ACTION is {action!r}; set it to error or ignore")
        layer["no_tests"] = action
    return layer


def _group(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    title = "more of CTest's flags"
    known = (group for group in parser._action_groups if group.title == title)
    return next(known, None) or parser.add_argument_group(title)


def _remedy(before: str, word: str) -> str | None:
    if not word.startswith("-"):
        is_setting = before == "--overwrite" and "=" in word and not os.path.exists(word)
        return "use --timeout or --wrapper, or configure the tree anew" if is_setting else None
    if word.startswith("--help-"):
        return f"use `ctest {word}`"
    flag = "-D" if word.startswith("-D") else word.partition("=")[0]
    return next((remedy for flags, remedy in REMEDIES.items() if flag in flags.split()), None)


def _is_tree(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "CTestTestfile.cmake"))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _until_fail(text: str) -> tuple[str, int]:
    return "until-fail", values.positive(text)


def _memcheck(action: str) -> str:
    if action.lower() != "memcheck":
        remedy = "use --coverage-report" if action.lower() == "coverage" else DASHBOARD
        raise argparse.ArgumentTypeError(f"the only action is memcheck, not {action}: {remedy}")
    return "memcheck"
