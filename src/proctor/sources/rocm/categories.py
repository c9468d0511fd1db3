"""A GoogleTest binary with a test_categories.yaml: one entry for each category, without CMake."""

from pathlib import Path

from msgspec.structs import replace

from proctor.frameworks.gtest import arguments
from proctor.model.test import NO_EXTRAS, Command, Environment, Ids, Limit, Recipe, Test
from proctor.options import Options
from proctor.sources import binary
from proctor.sources.rocm import category_file, tiers
from proctor.sources.rocm.category_file import Category, GpuBlock
from proctor.sources.target import Target


def load(path: Path, options: Options, ids: Ids, suite: str | None) -> Target:
    assert options.categories is not None
    file = category_file.read(options.categories)
    target = binary.load(path, options, ids, suite=suite)
    [bare] = target.tests
    blocks = _blocks_for_this_gpu(file.gpu_blocks)
    target.tests = [
        _entry(bare, ids.make(bare.suite, category.name), category, blocks, file.env)
        for category in file.categories
    ]
    return target


def _blocks_for_this_gpu(blocks: list[GpuBlock]) -> list[GpuBlock]:
    labels = {label for block in blocks for label in block.labels}
    fitting = [name for name in tiers.architectures(labels) if tiers.GPU_LABEL + name in labels]
    return [block for block in blocks if fitting and _covers(block.architecture, fitting[0])]


def _covers(family: str, architecture: str) -> bool:
    stem, wildcard, _ = family.partition("X")
    return architecture.startswith(stem) if wildcard else architecture == family


def _entry(
    bare: Test, entry: str, category: Category, blocks: list[GpuBlock], env: Environment
) -> Test:
    for_gpu = (block.exclusions for block in blocks if category.name in block.labels)
    exclusions = ":".join(dict.fromkeys(category.exclusions + [p for ps in for_gpu for p in ps]))
    selects = ":".join(category.patterns) + (f"-{exclusions}" if exclusions else "")
    argv = (*bare.recipe.command.argv, arguments.FILTER_FLAG + selects, *category.arguments)
    command, gtest, _ = arguments.describe(Command(argv, env=env), strict=True)
    name = f"{bare.suite}_{category.name}_suite"
    test = replace(bare, id=entry, entry=entry, name=name, labels=tuple(category.labels))
    # A case that is repeated is compared with its own earlier run, so the process stays whole.
    if gtest is None or arguments.setting(command, "repeat") not in (None, "1"):
        whole = Recipe(command, limit=Limit(own=category.timeout), gtest=gtest)
        return replace(test, recipe=whole, extras=NO_EXTRAS)
    limit = Limit(includes_startup=False, budget=category.timeout)
    return replace(test, recipe=Recipe(command, limit=limit, gtest=replace(gtest, strict=False)))
