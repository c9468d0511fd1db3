"""Reading a test_categories.yaml of GoogleTest filters, and naming the other dialects."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from proctor.model.errors import ProctorError
from proctor.model.test import Environment
from proctor.sources.documents import reader as documents
from proctor.support import messages

DEFAULT_TIMEOUT = 300
NAME = re.compile(r"[\w.-]+", re.ASCII)
PATTERN = re.compile(r"[\w.*/-]+", re.ASCII)
GPU_BLOCK = re.compile(r"exclude_gpu_(?P<architecture>.+?)(?:_(?P<system>linux|windows))?")

USE_LABELS = "CMake turns it into labels, so run the build or the payload with --tier alone"
# Each dialect, what shows it (its own keys, or the form of a pattern), and what to do with it.
OTHER_DIALECTS = (
    ("D (pytest)", "test_paths|pytest_markers|exclude_markers", None, "run it with pytest"),
    ("C (rocprofiler-systems)", "(regex|label)_(in|ex)cludes", None, USE_LABELS),
    ("Catch2", None, r"~?\[[^]]*\]([,~ ]*\[[^]]*\])*", USE_LABELS),
    ("B (CTest names)", "test_labels|exclude_tests|general_exclude", r".*[\^$|+(].*", USE_LABELS),
)


class Category(NamedTuple):
    name: str
    patterns: list[str]
    exclusions: list[str]
    labels: list[str]
    arguments: list[str]
    timeout: float


class GpuBlock(NamedTuple):
    architecture: str
    exclusions: list[str]
    labels: list[str]


class CategoryFile(NamedTuple):
    categories: list[Category]
    gpu_blocks: list[GpuBlock]
    env: Environment


class _Node(NamedTuple):
    """A value in the file, which knows its place for messages."""

    value: Any
    file: str
    keys: tuple[str, ...] = ()

    def error(self, problem: str) -> ProctorError:
        return ProctorError(f"{self.file}: {'.'.join(self.keys) or 'the top level'}: {problem}")

    def members(self) -> dict[str, "_Node"]:
        if not isinstance(self.value, dict | None):
            raise self.error("expected keys with values")
        items = (self.value or {}).items()
        return {str(k): _Node(value, self.file, (*self.keys, str(k))) for k, value in items}

    def at(self, key: str) -> "_Node":
        return self.members().get(key) or _Node(None, self.file, (*self.keys, key))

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

    def patterns(self) -> list[str]:
        return self.matching(PATTERN, "_.-*/")

    def number(self, default: float) -> float:
        if self.value is None:
            return default
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", str(self.value)):
            raise self.error(f"{self.value!r} is not a number, 0 or more")
        return float(self.value)


def read(path: str) -> CategoryFile:
    top = _Node(documents.load(path, keep_spelling=True), path)
    declared = top.at("test_categories").members()
    if not declared:
        raise top.error("no test_categories are here; give a project's test_categories.yaml")
    _refuse_other_dialects(top, declared)
    settings = top.at("execution_settings")
    categories = [_category(name, node, settings) for name, node in declared.items()]
    for category in categories:
        if not category.patterns:
            messages.warn(f"{path}: the category {category.name} has no test_patterns; skipping it")
    return CategoryFile(
        [category for category in categories if category.patterns],
        list(_gpu_blocks(top.at("exclude_gpu"))),
        tuple(_variables(settings.at("environment"))),
    )


def _refuse_other_dialects(top: _Node, declared: dict[str, _Node]) -> None:
    keys = set(top.members()).union(*(node.members() for node in declared.values()))
    patterns = [word for node in declared.values() for word in node.at("test_patterns").words()]

    def any_is(form: str | None, words: Iterable[str]) -> bool:
        return form is not None and any(re.fullmatch(form, word) for word in words)

    for dialect, own_keys, own_patterns, remedy in OTHER_DIALECTS:
        if any_is(own_keys, keys) or any_is(own_patterns, patterns):
            raise ProctorError(
                f"{top.file} is in dialect {dialect}, and --categories takes dialect A "
                f"(GoogleTest filters); {remedy}"
            )


def _category(name: str, node: _Node, settings: _Node) -> Category:
    node._replace(value=name).matching(NAME, "_.-")
    patterns = node.at("test_patterns").patterns()
    if dashed := [pattern for pattern in patterns if "-" in pattern]:
        raise node.at("test_patterns").error(
            f"GoogleTest takes what follows the '-' in {dashed[0]!r} as exclusions; "
            "move those to `exclude`, or write '*' for the dash"
        )
    usual = settings.at("default_timeout").number(DEFAULT_TIMEOUT)
    timeout = settings.at("category_timeouts").at(name).number(usual)
    timeout *= settings.at("timeout_multiplier").number(1)
    return Category(
        name,
        patterns,
        node.at("exclude").patterns() + node.at("exclude_linux").patterns(),
        node.at("labels").matching(NAME, "_.-"),
        _arguments(node.at("extra_args")),
        int(timeout) or timeout,
    )


def _arguments(node: _Node) -> list[str]:
    words = list(node.words())
    try:
        return shlex.split(words[0]) if isinstance(node.value, str) else words
    except ValueError as error:
        raise node.error(f"{str(error).lower()}; correct the quotes, or write a list") from None


def _gpu_blocks(blocks: _Node) -> Iterator[GpuBlock]:
    for name, node in blocks.members().items():
        parts = GPU_BLOCK.fullmatch(name)
        if parts is None:
            messages.warn(str(node.error("not named exclude_gpu_ARCHITECTURE; skipping it")))
        elif parts["system"] != "windows":
            labels = node.at("labels").matching(NAME, "_.-")
            yield GpuBlock(parts["architecture"], node.at("test_patterns").patterns(), labels)


def _variables(environment: _Node) -> Iterator[tuple[str, str]]:
    for name, node in environment.members().items():
        node._replace(value=name).matching(NAME, "_.-")
        yield name, ";".join(node.words())
