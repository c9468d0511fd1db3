"""The GPU architecture that overrides are chosen for."""

import os
import re

from proctor.settings.overrides import Override, each
from proctor.support import globs


def names(flag: str | None) -> list[str]:
    """A family, such as gfx94X, comes with its members among the devices."""
    if flag:
        return [flag.partition(":")[0]]
    family = re.search("gfx[0-9A-Za-z]+", os.getenv("AMDGPU_FAMILIES", ""))
    if family and not family[0].endswith("X"):
        return [family[0]]
    from proctor.support import gpus

    devices = gpus.architectures()
    if not family:
        return devices
    return [family[0], *(name for name in devices if name.startswith(family[0][:-1]))]


def fits(override: Override, architectures: list[str]) -> bool:
    if override.written.arch is None:
        return True
    pattern = re.sub("(?<=[0-9])X(?=:|$)", "*", ":".join(each(override.written.arch)))
    return any(map(globs.matcher(pattern), architectures))
