"""Reading a test_categories.yaml of GoogleTest filters, and naming the other kinds."""

import re
import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from proctor.model.errors import ProctorError
from proctor.model.test import Environment
from proctor.sources.rocm import nodes
from proctor.sources.rocm.nodes import Node
from proctor.support import messages

DEFAULT_TIMEOUT = 300
NAME = re.compile(r"[\w.-]+", re.ASCII)
PATTERN = re.compile(r"[\w.*/-]+", re.ASCII)
GPU_BLOCK = re.compile(r"exclude_gpu_(?P<architecture>.+?)(?:_(?P<system>linux|windows))?")

USE_LABELS = "CMake turns it into labels, so run the build or the payload with --tier alone"
USE_PRESET = "name it as a component's pytest_categories in a --components file"
# What each other kind of file selects, what shows that (keys, or a pattern's form), and its use.
OTHER_DIALECTS = (
    ("pytest tests", "test_paths|pytest_markers|exclude_markers|runs", None, USE_PRESET),
    ("CTest entries by regex", "(regex|label)_(in|ex)cludes", None, USE_LABELS),
    ("Catch2 tags", None, r"~?\[[^]]*\]([,~ ]*\[[^]]*\])*", USE_LABELS),
    (
        "CTest entries by name",
        "test_labels|exclude_tests|general_exclude",
        r".*[\^$|+(].*",
        USE_LABELS,
    ),
)

TOP_KEYS = ("test_categories", "execution_settings", "exclude_gpu")
CATEGORY_KEYS = (
    "test_patterns", "test_yaml", "exclude", "exclude_linux", "exclude_windows", "labels",
    "extra_args", "description", "test_files",
)  # fmt: skip
SETTINGS_KEYS = ("default_timeout", "category_timeouts", "timeout_multiplier", "environment")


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
    mistakes: list[str]


def read(path: str) -> CategoryFile:
    top = nodes.load(path)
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
        list(_misspelt_keys(top)),
    )


def _misspelt_keys(top: Node) -> Iterator[str]:
    yield from top.misspelt(TOP_KEYS, likeness=0.9)
    yield from top.at("execution_settings").misspelt(SETTINGS_KEYS)
    for category in top.at("test_categories").members().values():
        yield from category.misspelt(CATEGORY_KEYS)
    for block in top.at("exclude_gpu").members().values():
        yield from block.misspelt(("test_patterns", "labels"))


def _refuse_other_dialects(top: Node, declared: dict[str, Node]) -> None:
    keys = set(top.members()).union(*(node.members() for node in declared.values()))
    patterns = [word for node in declared.values() for word in node.at("test_patterns").words()]

    def any_is(form: str | None, words: Iterable[str]) -> bool:
        return form is not None and any(re.fullmatch(form, word) for word in words)

    for selected, own_keys, own_patterns, remedy in OTHER_DIALECTS:
        if any_is(own_keys, keys) or any_is(own_patterns, patterns):
            raise ProctorError(
                f"{top.file} selects {selected}, and --categories takes GoogleTest filters; "
                + remedy
            )


def _category(name: str, node: Node, settings: Node) -> Category:
    node._replace(value=name).matching(NAME, "_.-")
    patterns = _patterns(node.at("test_patterns"))
    if dashed := [pattern for pattern in patterns if "-" in pattern]:
        raise node.at("test_patterns").error(
            f"GoogleTest takes what follows the '-' in {dashed[0]!r} as exclusions; "
            "move those to `exclude`, or write '*' for the dash"
        )
    usual = settings.at("default_timeout").number(DEFAULT_TIMEOUT)
    timeout = settings.at("category_timeouts").at(name).number(usual)
    timeout *= settings.at("timeout_multiplier").number(1)
    data = [word for file in node.at("test_yaml").words() for word in ("--yaml", file)]
    return Category(
        name,
        patterns or ["*"] * bool(data),
        _patterns(node.at("exclude")) + _patterns(node.at("exclude_linux")),
        node.at("labels").matching(NAME, "_.-"),
        data + _arguments(node.at("extra_args")),
        int(timeout) or timeout,
    )


def _patterns(node: Node) -> list[str]:
    return node.matching(PATTERN, "_.-*/")


def _arguments(node: Node) -> list[str]:
    words = list(node.words())
    try:
        return shlex.split(words[0]) if isinstance(node.value, str) else words
    except ValueError as error:
        raise node.error(f"{str(error).lower()}; correct the quotes, or write a list") from None


def _gpu_blocks(blocks: Node) -> Iterator[GpuBlock]:
    for name, node in blocks.members().items():
        parts = GPU_BLOCK.fullmatch(name)
        if parts is None:
            messages.warn(node.say("not named exclude_gpu_ARCHITECTURE; skipping it"))
        elif parts["system"] != "windows":
            labels = node.at("labels").matching(NAME, "_.-")
            yield GpuBlock(parts["architecture"], _patterns(node.at("test_patterns")), labels)


def _variables(environment: Node) -> Iterator[tuple[str, str]]:
    for name, node in environment.members().items():
        node._replace(value=name).matching(NAME, "_.-")
        yield name, ";".join(node.words())
