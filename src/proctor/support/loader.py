"""Asks the dynamic loader which libraries a program would get, without starting it."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

from proctor.model.errors import ProctorError
from proctor.support import tools

LIBRARY = re.compile(rb"^\t(?:.* => )?(.*/.*) \(0x", re.MULTILINE)
SECONDS = 30


class Linked(Struct, frozen=True):
    paths: list[str]
    """The libraries that a program loads, as far as they are found."""
    is_complete: bool


def libraries(program: str, cwd: str | None, env: Mapping[str, str]) -> Linked:
    preloaded = [path for path in re.split("[ :]", env.get("LD_PRELOAD", "")) if "/" in path]
    try:
        said = _listing(os.path.realpath(program), cwd if os.path.isdir(cwd or "") else None, env)
    except ProctorError:
        return Linked([], is_complete=False)
    found = dict.fromkeys([*map(os.fsdecode, LIBRARY.findall(said)), *preloaded])
    paths = [os.path.join(cwd or os.getcwd(), path) for path in found]
    return Linked(paths, is_complete=bool(said) and b"not found" not in said)


def _listing(program: str, cwd: str | None, env: Mapping[str, str]) -> bytes:
    """Returns the loader's list of a program's libraries, or else that of `ldd`.

    `ldd` takes ten times as long, but copes with static programs and missing libraries.
    """
    if (loader := _own_loader()) and _names_a_loader(program):
        done = tools.run([loader, "--list", program], cwd=cwd, env=env, timeout=SECONDS)
        if done.code == 0:
            return done.stdout
    # A preloaded library would be loaded into `ldd` itself, which is a shell script.
    plain = {name: value for name, value in env.items() if name != "LD_PRELOAD"}
    return tools.run(["ldd", program], cwd=cwd, env=plain, timeout=SECONDS).stdout


def _names_a_loader(program: str) -> bool:
    """Returns whether a program is linked dynamically. The loader crashes on a static one."""
    with suppress(OSError), open(program, "rb") as file:
        return b"/ld-" in file.read(2048)
    return False


@cache
def _own_loader() -> str | None:
    with suppress(OSError):
        maps = Path("/proc/self/maps").read_bytes()
        if found := re.search(rb"(?m) (/\S*/ld-(linux|musl|\d)[^/\s]*)$", maps):
            return os.fsdecode(found[1])
    return None
