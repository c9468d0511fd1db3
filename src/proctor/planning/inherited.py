"""GoogleTest's variables and flags that proctor applies once, in place of every child."""

import os
from argparse import ArgumentTypeError

from proctor.frameworks.gtest.arguments import FILTER_FLAG, OPAQUE_FLAGS, is_on
from proctor.model.errors import ProctorError
from proctor.options import Options
from proctor.settings import values
from proctor.support import messages

PASSED_ON = ("ALSO_RUN_DISABLED_TESTS", "SHUFFLE", "RANDOM_SEED")
OUTPUT_FLAG = "--gtest_output="


def apply_before_loading(options: Options) -> None:
    """A flag beats a variable."""
    passed_on = [
        f"--gtest_{name.lower()}={value}"
        for name in PASSED_ON
        if (value := os.environ.get(f"GTEST_{name}"))
    ]
    output = os.environ.get("GTEST_OUTPUT")
    for word in options.gtest_args:
        if word.startswith(FILTER_FLAG):
            options.gtest_filter = word.removeprefix(FILTER_FLAG)
        elif word.startswith(OUTPUT_FLAG):
            output = word.removeprefix(OUTPUT_FLAG)
        elif word.startswith((*OPAQUE_FLAGS, "--gtest_stream_result_to")):
            raise ProctorError(f"{word} cannot go to a binary that proctor runs; leave it out")
        else:
            passed_on.append(word)
    options.gtest_args = passed_on
    if options.gtest_filter is None and not options.only:
        options.inherited_filter = os.environ.get("GTEST_FILTER") or None
    if os.environ.get("GTEST_FLAGFILE"):
        messages.warn("GTEST_FLAGFILE is ignored; put its flags after --")
    if options.command == "run":
        _apply_to_run(options, output)


def apply_shard(options: Options) -> None:
    """Call after loading, since a target may bring a shard of its own."""
    total, index = os.environ.get("GTEST_TOTAL_SHARDS"), os.environ.get("GTEST_SHARD_INDEX")
    if options.shard or options.only or not (total or index):
        return
    try:
        options.shard = values.shard(f"{values.count(index or '') + 1}/{total}")
    except ArgumentTypeError:
        raise ProctorError(
            f"GTEST_SHARD_INDEX={index or ''} and GTEST_TOTAL_SHARDS={total or ''} name no shard; "
            "set both, with the index from 0, or unset both"
        ) from None
    if status_file := os.environ.get("GTEST_SHARD_STATUS_FILE"):
        open(status_file, "w").close()


def _apply_to_run(options: Options, output: str | None) -> None:
    options.fail_fast |= is_on(os.environ.get("GTEST_FAIL_FAST") or None)
    times = os.environ.get("GTEST_REPEAT")
    if times and options.repeat is None:
        try:
            options.repeat = "until-fail", values.positive(times)
        except ArgumentTypeError:
            raise ProctorError(f"GTEST_REPEAT={times} is not a number from 1; correct it") from None
    kind, _, path = (output or "").partition(":")
    if kind == "xml" and options.junit is None:
        options.junit = path + "proctor.xml" if path.endswith("/") else path or "test_detail.xml"
    elif output and kind != "xml":
        messages.warn(f"GoogleTest's report {output} is not written; use --json or --junit")
