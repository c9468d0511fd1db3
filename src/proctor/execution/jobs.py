"""What an executor is asked to run. It can be sent to another node."""

from msgspec import Struct
from msgspec.structs import replace

from proctor.model.command import Environment
from proctor.model.recipe import Recipe, Watch
from proctor.time_limits.deadlines import Deadlines


class Job(Struct, omit_defaults=True):
    number: int
    label: str
    recipe: Recipe
    argv: tuple[str, ...]
    """The program and arguments of the recipe, with those that select its cases."""
    deadlines: Deadlines
    size: int = 1
    """How many tests it holds."""
    watch: Watch = Watch.EXIT_CODE
    env: Environment = ()
    scratch_variables: Environment = ()
    """Variables that hold placeholders of `evidence.placeholders`."""
    cpus: tuple[int, ...] = ()
    is_observed: bool = False
    """The files that it uses are noted, for `--changed`."""
    may_share_gpu: bool = False
    is_held: bool = False
    """It waits before its first case until `admit`, and its time counts from then."""
    cases: tuple[str, ...] = ()
    """The names of its cases, unless it is a whole entry."""

    def on_devices(self, variables: Environment) -> "Job":
        """Returns the job with the variables that choose its GPUs. They beat any launcher's."""
        recipe = self.recipe
        if variables and recipe.command.launchers:
            from proctor.launchers.variables import with_variables_enforced

            recipe = replace(recipe, command=with_variables_enforced(recipe.command, variables))
        return replace(self, recipe=recipe, env=self.env + variables)
