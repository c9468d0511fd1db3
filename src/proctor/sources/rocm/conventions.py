"""What holds for every kind of target: multi-GPU labels, and one seed for binaries that sample."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from proctor.model.test import ALL_GPUS, Recipe, Test
from proctor.settings.parts import Settings
from proctor.sources.rocm.presets import Presets
from proctor.sources.target import Target
from proctor.support import messages

MULTI_GPU_LABEL = "multigpu_"
SEED_OF_SHARDS = 1


def give_all_gpus(targets: list[Target]) -> None:
    for target in targets:
        for position, test in enumerate(target.tests):
            if test.labels and any(label.startswith(MULTI_GPU_LABEL) for label in test.labels):
                recipe = replace(test.recipe, needs=replace(test.recipe.needs, gpus=ALL_GPUS))
                target.tests[position] = replace(test, recipe=recipe)


def share_one_seed(targets: list[Target], settings: Settings, presets: Presets) -> None:
    """Without it, each process of a binary that draws its cases at random knows other cases."""
    flags = {name: flag for name in presets.binaries if (flag := presets.binary(name).seed_flag)}
    seed = str(_seed(settings))
    for target in targets:
        names = set()
        for position, test in enumerate(target.tests):
            name = _program(test.recipe)
            flag = flags.get(name)
            if flag and not has_flag(
                [*test.recipe.command.argv, *settings.sources.arguments], flag
            ):
                target.tests[position] = _with_arguments(test, flag, seed)
                names.add(name)
        if names:
            target.pins["--seed"] = seed
            target.notices.append(f"{', '.join(sorted(names))}: every process gets --seed {seed}")
    if settings.sources.seed is not None and not any("--seed" in target.pins for target in targets):
        messages.warn(
            f"--seed has no effect: no test runs {' or '.join(flags)} without a seed of its own; "
            "give another binary a seed_flag in a --components file"
        )


def has_flag(argv: Sequence[str], flag: str) -> bool:
    return any(word.partition("=")[0] == flag for word in argv)


def _seed(settings: Settings) -> int:
    if settings.sources.seed is not None:
        return settings.sources.seed
    if settings.selection.shard is not None:
        return SEED_OF_SHARDS
    return int.from_bytes(os.urandom(4), "big") >> 1


def _program(recipe: Recipe) -> str:
    path = recipe.program or "".join(recipe.command.argv[:1])
    return path.rpartition("/")[2]


def _with_arguments(test: Test, *arguments: str) -> Test:
    command = replace(test.recipe.command, argv=(*test.recipe.command.argv, *arguments))
    return replace(test, recipe=replace(test.recipe, command=command))
