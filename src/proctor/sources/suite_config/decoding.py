"""Turns a document into records, naming the key's path and a near match for each mistake.

msgspec's own conversion stops at an unknown key, and leaves a mapping's keys out of its paths.
"""

import json
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, TypeVar, cast

from msgspec import inspect

from proctor.model.errors import ProctorError
from proctor.sources.documents.reader import Plain
from proctor.sources.suite_config.expansion import Expander, Malformed

T = TypeVar("T")

COMMENT = "_comment"
EXTENSION = "x-"
"""Keys of a record that start so are free, say to hold YAML anchors."""

KINDS: dict[type[inspect.Type], tuple[str, tuple[type, ...]]] = {
    inspect.StrType: ("text", (str, Plain)),
    inspect.BoolType: ("true or false", (bool,)),
    inspect.IntType: ("a whole number", (int,)),
    inspect.FloatType: ("a number", (int, float)),
    inspect.ListType: ("a list", (list,)),
    inspect.DictType: ("an object", (dict,)),
    inspect.StructType: ("an object", (dict,)),
}


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    by_lower_case = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower()[:200], by_lower_case, n=1)
    return f'; did you mean "{by_lower_case[matches[0]]}"?' if matches else ""


class Decoder:
    def __init__(self, file: str) -> None:
        self.file = file
        self.mistakes: list[str] = []

    def decode(self, data: object, record: type[T]) -> T:
        return cast(T, self._value(data, inspect.type_info(record), ""))

    def _error(self, path: str, cause: str) -> ProctorError:
        return ProctorError(f"{self.file}: {path or 'the top level'}: {cause}")

    def _value(self, value: Any, expected: inspect.Type, path: str) -> object:
        choices = _choices(expected)
        if isinstance(value, Plain) and not any(_fits(value, kind) for kind, _ in choices):
            value = value.meaning
        if isinstance(value, float) and not any(_fits(value, kind) for kind, _ in choices):
            value = int(value) if value.is_integer() else value
        for kind, extra in choices:
            if _fits(value, kind):
                return self._checked(value, kind, extra, path)
        raise self._error(path, _mismatch(value, [kind for kind, _ in choices]))

    def _checked(self, value: Any, kind: inspect.Type, extra: dict[str, Any], path: str) -> object:
        if getattr(kind, "min_length", None) and not value:
            raise self._error(path, "must not be empty")
        if isinstance(kind, inspect.StructType):
            return self._record(value, kind, path)
        if isinstance(kind, inspect.DictType):
            return {
                self._value(key, kind.key_type, _below(path, key)): self._value(
                    item, kind.value_type, _below(path, key)
                )
                for key, item in value.items()
                if not str(key).startswith(COMMENT)
            }
        if isinstance(kind, inspect.ListType):
            return [self._value(v, kind.item_type, f"{path}[{n}]") for n, v in enumerate(value)]
        if isinstance(kind, inspect.StrType):
            return self._text(str(value), kind, extra, path)
        if isinstance(kind, inspect.IntType | inspect.FloatType):
            self._check_range(value, kind.ge, kind.le, path)
        return value

    def _check_range(self, value: float, low: float | None, high: float | None, path: str) -> None:
        if low is not None and high is not None and not low <= value <= high:
            raise self._error(path, f"must be from {low:,.0f} to {high:,.0f}, not {_shown(value)}")

    def _text(self, text: str, kind: inspect.StrType, extra: dict[str, Any], path: str) -> str:
        if re.search("[\0\ud800-\udfff]", text):
            raise self._error(path, "holds a NUL or half of a surrogate pair; remove it")
        if kind.pattern and not re.search(kind.pattern, text):
            raise self._error(path, f"{_shown(text)} cannot be the name of a variable")
        if extra.get("words"):
            try:
                Expander({}, str).words(text)
            except Malformed as error:
                raise self._error(path, str(error)) from None
        return text

    def _record(self, members: dict[Any, Any], kind: inspect.StructType, path: str) -> object:
        fields = {field.encode_name: field for field in kind.fields}
        unknown = [str(key) for key in members if key not in fields]
        for key, field in fields.items():
            if field.required and members.get(key) is None:
                near = get_close_matches(key, unknown, n=1)
                hint = f'; is "{near[0]}" meant to be it?' if near else ""
                raise self._error(path, f'the key "{key}" is missing{hint}')
        for key in unknown:
            if not key.startswith((COMMENT, EXTENSION)):
                self.mistakes.append(
                    f"{self.file}: {_below(path, key)}: unknown key, ignored{suggest(key, fields)}"
                )
        values = {
            fields[key].name: self._value(value, fields[key].type, _below(path, key))
            for key, value in members.items()
            if key in fields and value is not None
        }
        return kind.cls(**values)


def _choices(expected: inspect.Type) -> list[tuple[inspect.Type, dict[str, Any]]]:
    if isinstance(expected, inspect.UnionType):
        return [choice for member in expected.types for choice in _choices(member)]
    if isinstance(expected, inspect.Metadata):
        return [(kind, expected.extra or {}) for kind, _ in _choices(expected.type)]
    return [] if isinstance(expected, inspect.NoneType) else [(expected, {})]


def _fits(value: object, kind: inspect.Type) -> bool:
    if isinstance(kind, inspect.LiteralType):
        return value in kind.values
    return type(value) in KINDS[type(kind)][1]


def _mismatch(value: object, kinds: list[inspect.Type]) -> str:
    words = [str(v) for kind in kinds if isinstance(kind, inspect.LiteralType) for v in kind.values]
    wanted = [KINDS[type(kind)][0] for kind in kinds if type(kind) in KINDS]
    wanted += [f'"{word}"' for word in words]
    if "a number" in wanted and "a whole number" in wanted:
        wanted.remove("a whole number")
    hint = '; for an empty value, write ""' if value is None and "text" in wanted else ""
    if isinstance(value, str):
        needs_no_quotes = re.fullmatch(r"[\d.]+|true|false", value)
        hint = "; remove the quotes" if needs_no_quotes else suggest(value, words)
    return f"expected {' or '.join(wanted)}, not {_shown(value)}{hint}"


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return json.dumps(value, default=str, ensure_ascii=False)[:80]


def _below(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)
