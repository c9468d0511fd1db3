"""Reading the values of a test_categories.yaml as loosely as upstream does."""

import os
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from proctor.model.errors import ProctorError
from proctor.sources.documents import reader as documents


class Node(NamedTuple):
    """A value in the file, which knows its place for messages."""

    value: Any
    file: str
    keys: tuple[str, ...] = ()

    def error(self, problem: str) -> ProctorError:
        return ProctorError(self.say(problem))

    def say(self, problem: str) -> str:
        return f"{self.file}: {'.'.join(self.keys) or 'the top level'}: {problem}"

    def members(self) -> dict[str, "Node"]:
        if not isinstance(self.value, dict | None):
            raise self.error("expected keys with values")
        items = (self.value or {}).items()
        return {str(k): Node(value, self.file, (*self.keys, str(k))) for k, value in items}

    def at(self, key: str) -> "Node":
        return self.members().get(key) or Node(None, self.file, (*self.keys, key))

    def items(self) -> list["Node"]:
        if not isinstance(self.value, list | None):
            raise self.error("expected a list")
        numbered = enumerate(self.value or ())
        return [Node(value, self.file, (*self.keys, str(index))) for index, value in numbered]

    def misspelt(self, known: Collection[str], likeness: float = 0.7) -> Iterator[str]:
        """Other unknown keys are fine: files hold notes and anchors under names of their own."""
        from difflib import get_close_matches

        for key, node in self.members().items():
            if key not in known and (near := get_close_matches(key, known, 1, likeness)):
                yield node.say(f"this key is unknown, and has no effect; did you mean {near[0]}?")

    def words(self) -> Iterator[str]:
        if isinstance(self.value, list):
            for item in self.value:
                yield from self._replace(value=item).words()
        elif isinstance(self.value, dict):
            raise self.error("expected text or a list of texts; quote any that holds ': '")
        elif self.value is not None:
            if "\0" in str(self.value):
                raise self.error("remove the NUL character")
            yield os.fsdecode(str(self.value).encode(errors="replace"))

    def matching(self, form: re.Pattern[str], allowed: str) -> list[str]:
        words = list(self.words())
        if wrong := [word for word in words if not form.fullmatch(word)]:
            raise self.error(f"{wrong[0]!r} may hold only letters, digits and {allowed}")
        return words

    def number(self, default: float) -> float:
        if self.value is None:
            return default
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", str(self.value)):
            raise self.error(f"{self.value!r} is not a number, 0 or more")
        return float(self.value)


def load(path: str) -> Node:
    return Node(documents.load(path, keep_spelling=True), path)
