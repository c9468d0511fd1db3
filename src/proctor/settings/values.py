"""Parsers for the values of flags and variables."""

import argparse
import time

REPEAT_MODES = ("until-pass", "until-fail", "after-timeout")
MAX_COUNT = 1_000_000


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit()) or int(text) > MAX_COUNT:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {MAX_COUNT}")
    return int(text)


def positive(text: str) -> int:
    if count(text) == 0:
        raise argparse.ArgumentTypeError("the number must be 1 or more")
    return int(text)


def gpu_count(text: str) -> int | str:
    return text if text == "all" else positive(text)


def seconds(text: str) -> float:
    value = float(text)
    if not 0 <= value < float("inf"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, 0 or more")
    return value


def time_of_day(text: str) -> float:
    """Its next occurrence, in seconds since the epoch. It is local unless it names a zone."""
    from contextlib import suppress
    from datetime import datetime, timedelta

    zoned = text.strip().replace("UTC", "Z").replace("GMT", "Z")
    for form in (clock + zone for clock in ("%H:%M:%S", "%H:%M") for zone in ("", " %z", "%z")):
        with suppress(ValueError):
            given = datetime.strptime(zoned, form)
            today = datetime.combine(datetime.now(given.tzinfo), given.timetz())
            return (today + timedelta(days=today.timestamp() < time.time())).timestamp()
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a time of day, such as 23:30, 23:30:00 or '23:30:00 -0500'"
    )


def pattern(text: str) -> str:
    from proctor.support.patterns.dialect import fault_of

    if fault := fault_of(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression of CTest's: {fault}")
    return text


def shard(text: str) -> tuple[int, int]:
    index, _, total = text.partition("/")
    if not (index.isdigit() and total.isdigit() and 1 <= count(index) <= count(total)):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 2/6")
    return int(index), int(total)


def repeat(text: str) -> tuple[str, int]:
    mode, _, times = text.partition(":")
    if mode not in REPEAT_MODES or not times:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not MODE:N, where MODE is one of {', '.join(REPEAT_MODES)}"
        )
    return mode, positive(times)


class Unsupported(argparse.Action):
    """A flag of RCCL's runner that proctor leaves out."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        parser.exit(
            2,
            f"proctor: error: {self.option_strings[0]} is not supported; leave it out "
            "(--json, --junit and the run folder hold the results and logs)\n",
        )
