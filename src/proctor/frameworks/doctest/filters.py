"""doctest's lists of patterns, in which `*` and `?` cannot be escaped."""

import re

from proctor.frameworks.xml_events.names import folded, reported

# A `?` stands for one byte, and so is the closest that a pattern gets to a star.
_SPECIAL = str.maketrans({"\\": "\\\\", ",": "\\,", "*": "?"})


def pattern_of(name: str) -> str:
    return name.translate(_SPECIAL)


def patterns_in(value: str) -> list[str]:
    """Still escaped."""
    return re.findall(r"(?s)(?:\\.|[^,])+", value) if "," in value else [value]


def name_in(value: str) -> str | None:
    """The one name that it asks for, if it is no more than that."""
    patterns = patterns_in(value)
    if len(patterns) != 1 or "*" in value or "?" in value:
        return None
    return reported(_unescaped(patterns[0]))


def matching(pattern: str, names: list[str]) -> list[str]:
    wildcards = {ord("*"): b".*", ord("?"): b"."}
    text = folded(reported(_unescaped(pattern)))
    regex = b"".join(wildcards.get(byte) or re.escape(bytes([byte])) for byte in text)
    matches = re.compile(regex, re.DOTALL).fullmatch
    return [name for name in names if matches(folded(name))]


def also_selects(asked: str, other: str) -> bool:
    """Whether the pattern of the one name matches the other."""
    wanted, name = folded(asked), folded(other)
    if len(wanted) != len(name):
        return False
    return all(ours == theirs or ours in b"*?" for ours, theirs in zip(wanted, name, strict=True))


def _unescaped(pattern: str) -> str:
    return re.sub(r"\\([\\,])", r"\1", pattern) if "\\" in pattern else pattern
