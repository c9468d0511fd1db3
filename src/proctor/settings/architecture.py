"""The GPU architecture that overrides are chosen for."""

import os
import re

from proctor.settings.overrides import Override, each
from proctor.support import globs


def names(flag: str | None) -> list[str]:
    """A family, such as gfx94X, comes with its members among the devices."""
    family = re.search("gfx[0-9A-Za-z]+", flag or os.getenv("AMDGPU_FAMILIES") or "")
    if flag and not family:
        return [flag]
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
    return any_fits(":".join(each(override.written.arch)), architectures)


def any_fits(pattern: str, architectures: list[str]) -> bool:
    """gfx94X in the globs covers that family. Excluding a device also excludes its family."""
    parts = globs.parts_of(re.sub("(?<=[0-9])X(?=:|$)", "*", pattern))
    wanted = globs.any_of_parts([part for part in parts if part[0] != "-"] or ["*"])
    unwanted = globs.any_of_parts([part[1:] for part in parts if part[0] == "-"])
    return any(map(wanted, architectures)) and not any(map(unwanted, architectures))
