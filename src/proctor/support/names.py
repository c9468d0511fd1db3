"""Naming a few of many things in a message."""

from collections.abc import Sequence

NAMES_SHOWN = 5


def some(names: Sequence[str], count: int = 0) -> str:
    """`count` is how many there are, if `names` holds only the first."""
    shown = names[:NAMES_SHOWN]
    rest = (count or len(names)) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")
