"""A case is known by its name in the report, which spells control and invalid bytes as `\\xNN`."""

import re

_UNPRINTABLE = "[\x00-\x08\x0e-\x1f\x7f\udc80-\udcff]"
_SPELLED_OUT = r"\\x(0[1-8EF]|1[0-9A-F]|7F|[89A-F][0-9A-F])"


def reported(name: str) -> str:
    """The report's spelling of a name from a command line."""
    if name.isprintable():
        return name
    return re.sub(_UNPRINTABLE, lambda found: f"\\x{ord(found[0]) & 0xFF:02X}", name)


def spellings(name: str) -> tuple[str, ...]:
    """What the program may call the case: the report does not escape a real backslash."""
    if "\\x" not in name:
        return (name,)
    raw = re.sub(_SPELLED_OUT, _byte, name)
    return (name,) if raw == name else (name, raw)


def encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def folded(name: str) -> bytes:
    """Equal for names that differ only in the case of ASCII letters."""
    return name.encode(errors="surrogateescape").lower()


def _byte(found: re.Match[str]) -> str:
    return bytes.fromhex(found[1]).decode(errors="surrogateescape")
