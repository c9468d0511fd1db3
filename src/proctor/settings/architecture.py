"""The GPU architecture that overrides are chosen for."""

import os
import re

from proctor.settings.overrides import Override, each
from proctor.support import globs


def names(flag: str | None) -> list[str]:
    if flag:
        return [flag.partition(":")[0]]
    family = re.search("gfx[0-9A-Za-z]+", os.getenv("AMDGPU_FAMILIES", ""))
    return [family[0]] if family else []


def fits(override: Override, architectures: list[str]) -> bool:
    if override.written.arch is None:
        return True
    pattern = re.sub("(?<=[0-9])X(?=:|$)", "*", ":".join(each(override.written.arch)))
    return any(map(globs.matcher(pattern), architectures))
