"""ROCm's defaults for the tests of every target: their GPUs, one seed, and driver scripts."""

import os
from collections.abc import Sequence
from functools import cache, partial
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from proctor.model.command import Command, Dialect
from proctor.model.recipe import ALL_GPUS, Recipe, is_gpu_type
from proctor.model.test import Entry, Obstacle, Role, Status
from proctor.settings.parts import Settings
from proctor.sources.target import Target
from proctor.support import globs, messages

PRESETS_FILE = os.path.join(os.path.dirname(__file__), "rocm", "presets.json")
MULTI_GPU_LABEL = "multigpu_"
GPU_LABEL = "ex_gpu_"
SEED_OF_SHARDS = 1
FILTER = "GTEST_FILTER"
EXCLUDED = Obstacle(Status.SKIPPED, "all its cases are excluded on this GPU")

GpuCount = Annotated[int, Meta(ge=0, le=1000)] | Literal["all"]
BinaryTable = dict[str, dict[str, Any]]
"""The keys of a `BinaryPreset`, by a program's file name or a glob."""
_matcher = cache(globs.any_of)


class BinaryPreset(Struct, forbid_unknown_fields=True):
    """What is known of a test program by its file name."""

    seed_flag: str | None = None
    token_marker: Annotated[str, Meta(min_length=1)] | None = None
    gpus: GpuCount | None = None
    driver: bool = False
    """Whether it is a script that starts GoogleTest binaries, and passes its variables on."""


class _BuiltIn(Struct):
    binaries: BinaryTable


class _Adjusted(Struct, frozen=True):
    recipe: Recipe
    seeded_program: str | None
    is_driver: bool


def built_in_binaries() -> BinaryTable:
    """Returns the one table of presets.json that every run needs."""
    with open(PRESETS_FILE, "rb") as file:
        return msgspec.json.decode(file.read(), type=_BuiltIn).binaries


def binary_preset(binaries: BinaryTable, name: str) -> BinaryPreset:
    """Returns the preset of a program. Keys under its exact name beat those under a glob."""
    record: dict[str, Any] = {}
    for glob, changes in binaries.items():
        if "*" in glob and _matcher(glob)(name):
            record |= changes
    return msgspec.convert(record | binaries.get(name, {}), BinaryPreset)


class RocmDefaults:
    """Applies the defaults to tests, and remembers which of them got the run's seed."""

    def __init__(self, settings: Settings, binaries: BinaryTable) -> None:
        self._settings = settings
        self._binaries = binaries
        self._binary = cache(partial(binary_preset, binaries))
        self._seed = str(_seed(settings))
        self._seeded: dict[str, str] = {}
        """The program of each test that got the seed, by the test's id."""
        self._recipe = cache(self._adjusted_recipe)

    def apply(self, target: Target) -> Target:
        target.entries = list(map(self.adjust, target.entries))
        return target

    def adjust(self, test: Entry, gpus: GpuCount | None = None) -> Entry:
        """Returns a test with the defaults applied.

        `gpus` is the number that it declares in some other way than RESOURCE_GROUPS.
        """
        labels = test.labels
        if labels and gpus is None and any(one.startswith(MULTI_GPU_LABEL) for one in labels):
            gpus = "all"
        adjusted = self._recipe(test.recipe, gpus)
        recipe = adjusted.recipe
        if adjusted.seeded_program:
            self._seeded[test.id] = adjusted.seeded_program
        if adjusted.is_driver and test.role is Role.TEST:
            test = replace(test, role=Role.DRIVER)
        if labels and any(one.startswith(GPU_LABEL) for one in labels) and excludes_all(recipe):
            test = replace(test, obstacle=EXCLUDED)
        return test if recipe is test.recipe else replace(test, recipe=recipe)

    def pin_seed(self, targets: list[Target]) -> None:
        """Records the seed in each target that uses it, or warns that `--seed` has no effect."""
        if self._seeded:
            for target in targets:
                if names := {self._seeded[t.id] for t in target.entries if t.id in self._seeded}:
                    target.pins["--seed"] = self._seed
                    said = f"{', '.join(sorted(names))}: every process gets --seed {self._seed}"
                    target.notices.append(said)
        elif self._settings.sources.seed is not None:
            known = [name for name in self._binaries if self._binary(name).seed_flag]
            messages.warn(
                f"--seed has no effect: no test runs {' or '.join(known)} without a seed of its "
                "own; give another binary a seed_flag in a --components file"
            )

    def _adjusted_recipe(self, recipe: Recipe, gpus: GpuCount | None) -> _Adjusted:
        """Returns a recipe with its GPUs, its seed and the inherited filter."""
        command, needs = recipe.command, recipe.needs
        name = os.path.basename(recipe.program or "".join(command.argv[:1]))
        preset = self._binary(name)
        resources, mpi = self._settings.resources, command.mpi
        # A suite config, which writes its own launcher, has counted the GPUs on each node.
        ranks = mpi.ranks if mpi and mpi.dialect is Dialect.AS_WRITTEN else 1
        is_open = not any(is_gpu_type(one.type) for group in needs.groups for one in group)
        if gpus is None and is_open:
            gpus = resources.gpus_per_test or preset.gpus
        if _hides_gpus(command):
            gpus = 0
        if gpus is not None:
            needs = replace(needs, gpus=ALL_GPUS if gpus == "all" else gpus)
        elif is_open and ranks > 1 and (resources.gpus or resources.slurm):
            needs = replace(needs, gpus=ranks, accepts_fewer_gpus=True)
        # Without one seed, each process of a binary that draws its cases knows other cases.
        given = [*command.argv, *self._settings.sources.arguments]
        seed_flag = None if has_flag(given, preset.seed_flag or "") else preset.seed_flag
        if seed_flag:
            command = replace(command, argv=(*command.argv, seed_flag, self._seed))
        # We cannot apply the filter to a script's cases, so it inherits that, as under CTest.
        if recipe.is_opaque and (inherited := os.environ.get(FILTER)):
            command = replace(command, env=((FILTER, inherited), *command.env))
        if command is not recipe.command or needs is not recipe.needs:
            recipe = replace(recipe, command=command, needs=needs)
        is_driver = recipe.is_opaque and self._is_driver(recipe)
        return _Adjusted(recipe, name if seed_flag else None, is_driver)

    def _is_driver(self, recipe: Recipe) -> bool:
        """Returns whether the command runs a driver script, maybe behind an interpreter."""
        words = [word for word in recipe.command.argv[:4] if not word.startswith("-")][:2]
        return any(self._binary(os.path.basename(word)).driver for word in words)


def _hides_gpus(command: Command) -> bool:
    """Returns whether a test's variables hide all GPUs. Giving it one would undo that."""
    env = command.env
    if command.launchers:
        from proctor.launchers.variables import seen_by_program

        env = seen_by_program(command)
    hidden = {name for name, value in dict(env).items() if value in ("", "-1")}
    if hidden.isdisjoint(("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")):
        return "CUDA_VISIBLE_DEVICES" in hidden
    from proctor.support.gpu_drivers import nvidia_cards

    return "CUDA_VISIBLE_DEVICES" in hidden or not nvidia_cards()


def excludes_all(recipe: Recipe) -> bool:
    """Returns whether a recipe's GoogleTest filter excludes every case."""
    if not (recipe.cases and recipe.cases.framework == "gtest" and recipe.cases.selection):
        return False
    exclusions = recipe.cases.selection[0].partition("=")[2].partition("-")[2].split(":")
    return any(one == "*.*" or set(one) == {"*"} for one in exclusions)


def has_flag(argv: Sequence[str], flag: str) -> bool:
    return any(word.partition("=")[0] == flag for word in argv)


def _seed(settings: Settings) -> int:
    if settings.sources.seed is not None:
        return settings.sources.seed
    if settings.selection.shard is not None:
        return SEED_OF_SHARDS
    return int.from_bytes(os.urandom(4), "big") >> 1
