"""Parses CMake's regex dialect into a tree, and refuses what CTest refuses."""

from __future__ import annotations

from enum import Enum

from msgspec import Struct

MAX_GROUPS = 31
QUANTIFIERS = ("*", "+", "?")


class BadPattern(ValueError):
    """CTest cannot compile the pattern. The message says why."""


class Anchor(Enum):
    START = "^"
    END = "$"


class Characters(Struct, frozen=True):
    """One character out of a set, given as inclusive ranges."""

    ranges: tuple[tuple[str, str], ...]
    negated: bool = False

    @property
    def literal(self) -> str | None:
        if self.negated or len(self.ranges) != 1:
            return None
        low, high = self.ranges[0]
        return low if low == high else None


class Repeat(Struct, frozen=True):
    item: Node
    quantifier: str


class Choice(Struct, frozen=True):
    branches: tuple[tuple[Node, ...], ...]


Node = Anchor | Characters | Repeat | Choice
ANYTHING = Characters((), negated=True)


def parse(pattern: str) -> Choice:
    parser = _Parser(pattern)
    tree = parser.choice()
    if parser.peek():
        raise BadPattern("a ')' has no '('")
    return tree


def _may_be_empty(node: Node) -> bool:
    if isinstance(node, Repeat):
        return node.quantifier != "+"
    if isinstance(node, Choice):
        return any(all(map(_may_be_empty, branch)) for branch in node.branches)
    return isinstance(node, Anchor)


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._at = 0
        self._groups = 0

    def peek(self) -> str:
        return self._pattern[self._at : self._at + 1]

    def choice(self) -> Choice:
        branches = [self._branch()]
        while self._accept("|"):
            branches.append(self._branch())
        return Choice(tuple(branches))

    def _take(self, if_missing: str = "") -> str:
        character = self.peek()
        if not character:
            raise BadPattern(if_missing)
        self._at += 1
        return character

    def _accept(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def _branch(self) -> tuple[Node, ...]:
        pieces = []
        while self.peek() not in ("", "|", ")"):
            pieces.append(self._piece())
        return tuple(pieces)

    def _piece(self) -> Node:
        atom = self._atom()
        if self.peek() not in QUANTIFIERS:
            return atom
        quantifier = self._take()
        if quantifier != "?" and _may_be_empty(atom):
            raise BadPattern(f"what '{quantifier}' repeats could be empty")
        if self.peek() in QUANTIFIERS:
            raise BadPattern(f"CMake has no '{quantifier}{self.peek()}'")
        return Repeat(atom, quantifier)

    def _atom(self) -> Node:
        character = self._take()
        if character in QUANTIFIERS:
            raise BadPattern(f"'{character}' follows nothing")
        if character in "^$":
            return Anchor(character)
        if character == ".":
            return ANYTHING
        if character == "[":
            return self._bracket()
        if character == "(":
            return self._group()
        if character == "\\":
            character = self._take("it ends in a backslash")
        return Characters(((character, character),))

    def _group(self) -> Choice:
        self._groups += 1
        if self._groups > MAX_GROUPS:
            raise BadPattern(f"it has more than {MAX_GROUPS} groups")
        inside = self.choice()
        self._take("a '(' has no ')'")
        return inside

    def _bracket(self) -> Characters:
        negated = self._accept("^")
        ranges: list[tuple[str, str]] = []
        while not (ranges and self._accept("]")):
            low = high = self._take("a '[' has no ']'")
            if low == "-" and ranges and self.peek() not in ("", "]"):
                low, high = ranges[-1][1], self._take()
                if low > high:
                    raise BadPattern(f"the range {low}-{high} runs backwards")
            ranges.append((low, high))
        return Characters(tuple(ranges), negated)
