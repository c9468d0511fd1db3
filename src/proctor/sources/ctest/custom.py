"""CTestCustom.cmake: commands before and after the tests, ignored tests and variables."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from proctor import tools
from proctor.errors import ProctorError
from proctor.model import Environment
from proctor.sources.ctest.environment import applied, difference
from proctor.sources.ctest.scripts import run_ctest, scratch_script

SEPARATOR = "\x1e"


class Custom(Struct, frozen=True):
    pre_test: tuple[str, ...] = ()
    post_test: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    env: Environment = ()


def read_custom(tree: Path, env: Environment) -> Custom:
    if (tree / "CTestCustom.cmake").exists():
        files = [tree / "CTestCustom.cmake"]
    elif (tree / "CTestCustom.ctest").exists():
        files = sorted(tree.rglob("CTestCustom.ctest"))
    else:
        return Custom()
    variables = {"files": ";".join(str(file).replace(";", "\\;") for file in files)}
    with scratch_script("read.cmake", ["custom.cmake"], variables) as script:
        finished = run_ctest(["-S", str(script)], tree, env)
        if finished.code:
            said = tools.excerpt(finished.stdout + finished.stderr).rstrip()
            raise ProctorError(f"ctest cannot read {files[0]}:\n{said}")
        written = {file.name: file.read_bytes() for file in script.parent.iterdir()}
    pre_test, post_test, ignored = (
        tuple(filter(None, os.fsdecode(written[name]).split(SEPARATOR)))
        for name in ("PRE_TEST", "POST_TEST", "TESTS_IGNORE")
    )
    changes = difference(written["initial-environment"], written["environment"])
    return Custom(pre_test, post_test, ignored, changes)


def run_commands(commands: Sequence[str], tree: Path, env: Environment, log: Path) -> str | None:
    """Run them without a shell, up to the first that fails. Returns what went wrong."""
    for command in commands:
        try:
            finished = tools.run(shlex.split(command) or [""], cwd=tree, env=applied(env))
        except (ProctorError, ValueError) as error:
            return f"`{command}`: {error}"
        output = finished.stdout + finished.stderr
        with log.open("ab") as file:
            file.write(os.fsencode(f"$ {command}\n") + output)
        if finished.code:
            ending = tools.describe_exit(finished.code)
            return f"`{command}` {ending}\n{tools.excerpt(output)}".rstrip()
    return None
