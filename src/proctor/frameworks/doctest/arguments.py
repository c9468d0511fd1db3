"""doctest's command line. Each option is one word, and words that it does not know are ignored."""

from collections.abc import Container
from typing import NamedTuple

from proctor.frameworks.base import Words

_LONG_NAMES = {
    "tc": "test-case", "tce": "test-case-exclude", "ts": "test-suite", "tse": "test-suite-exclude",
    "sf": "source-file", "sfe": "source-file-exclude", "sc": "subcase", "sce": "subcase-exclude",
    "r": "reporters", "o": "out", "f": "first", "l": "last", "aa": "abort-after", "q": "quiet",
    "cs": "case-sensitive", "nr": "no-run", "ns": "no-skip", "h": "help", "?": "help",
    "v": "version", "c": "count", "ltc": "list-test-cases", "lts": "list-test-suites",
    "lr": "list-reporters", "m": "minimal",
}  # fmt: skip
RANGE = ("first", "last")
_QUERIES = ("help", "version", "count", "list-test-cases", "list-test-suites", "list-reporters")


class Argument(NamedTuple):
    option: str
    """Its long name, or nothing if it is no option."""
    value: str | None
    word: str

    @property
    def is_on(self) -> bool:
        return self.value is None or self.value.lower() in ("1", "true", "on", "yes")

    @property
    def runs_nothing(self) -> bool:
        if self.option == "no-run":
            return self.is_on
        return self.option in _QUERIES and self.value is None

    def sets(self, options: Container[str]) -> bool:
        return bool(self.value) and self.option in options


def scan(words: Words) -> list[Argument]:
    return [_argument(word) for word in words]


def without(argv: Words, options: Container[str]) -> Words:
    return argv[0], *(one.word for one in scan(argv[1:]) if not one.sets(options))


def _argument(word: str) -> Argument:
    if not word.startswith("-"):
        return Argument("", None, word)
    name, equals, value = word.lstrip("-").removeprefix("dt-").partition("=")
    return Argument(_LONG_NAMES.get(name, name), value if equals else None, word)
