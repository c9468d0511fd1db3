"""What an executor is asked to run. It can be sent to another node."""

from msgspec import Struct

from proctor.model.test import Environment, Limit, Recipe, Watch


class Job(Struct, omit_defaults=True):
    number: int
    label: str
    recipe: Recipe
    limit: Limit
    """`own` is the limit in force."""
    selection: tuple[str, ...] = ()
    """Arguments that go after the command's own."""
    size: int = 1
    """How many tests it holds."""
    watch: Watch = Watch.EXIT_CODE
    limit_each_case: bool = False
    env: Environment = ()
    outlets: Environment = ()
    """Variables that hold placeholders of `support.outlets`."""
    cpus: tuple[int, ...] = ()
    keeps_children: bool = False
    """Its children live on until `release`."""
