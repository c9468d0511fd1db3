"""Sharing out one node's GPUs and CTest resources."""

import re
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import cache

from msgspec import Struct

from proctor.model.command import Environment
from proctor.model.recipe import ALL_GPUS, Needs, Requirement, ResourceSpec, is_gpu_type

ARCHITECTURE = "gfx[0-9a-f]{3,4}"


class Share(Struct, frozen=True):
    """Slots of one device, given for a requirement of one resource group."""

    group: int
    type: str
    device: str
    slots: int


class GpuPool:
    def __init__(
        self, devices: Sequence[str], jobs_each: int, architectures: Mapping[str, str]
    ) -> None:
        """A device that only `architectures` has is for tests that ask for its architecture."""
        self._jobs_each = jobs_each
        self._usual = list(devices)
        self._architectures = architectures
        self._free = dict.fromkeys([*devices, *architectures], jobs_each)
        self._candidates = cache(self._find_candidates)

    def count_for(self, needs: Needs) -> int:
        return len(self._candidates(needs))

    def width(self, needs: Needs) -> int:
        """Returns about how many such tests fit at once. They need at least one device."""
        wanted = self._candidates(needs)
        return (
            len(set().union(*wanted))
            * (self._jobs_each if self.is_shared(needs) else 1)
            // len(wanted)
        )

    def is_shared(self, needs: Needs) -> bool:
        """Whether others may use such a test's device. A set of devices is never shared."""
        return self._jobs_each > 1 and not needs.whole_gpu and self.count_for(needs) == 1

    def choose(self, needs: Needs, shunned: Container[str] = ()) -> tuple[str, ...] | None:
        """Returns free devices in the order of the test's resource groups, or None."""
        wanted = self._candidates(needs)
        if shunned:
            wanted = [[one for one in devices if one not in shunned] for devices in wanted]
        if self.is_shared(needs):
            idlest = max(wanted[0], key=self._free.__getitem__, default=None)
            return (idlest,) if idlest is not None and self._free[idlest] else None
        idle = {device for device, free in self._free.items() if free == self._jobs_each}
        chosen: dict[int, str] = {}
        for place, devices in sorted(enumerate(wanted), key=lambda pair: len(pair[1])):
            if (device := next((one for one in devices if one in idle), None)) is None:
                return None
            chosen[place] = device
            idle.remove(device)
        return tuple(chosen[place] for place in sorted(chosen))

    def lack(self, needs: Needs) -> str:
        """Returns the reason why even an idle pool cannot serve these needs."""
        count, known = self.count_for(needs), sorted(self._architectures.values())
        if named := sorted(filter(None, self._asked_architectures(needs))):
            return (
                f"it needs GPUs of the architectures {', '.join(named)}, and has {', '.join(known)}"
            )
        if not any(map(_is_instance, self._usual)):
            return f"it needs {count} GPUs and has {len(self._usual)}"
        whole = sum(not _is_instance(device) for device in self._usual)
        return (
            f"it needs several GPUs and has {whole}, besides MIG instances, which cannot cooperate"
        )

    def _find_candidates(self, needs: Needs) -> list[list[str]]:
        """Returns, for each device that the test needs, those that would do."""
        asked = self._asked_architectures(needs)
        wanted = [self._of(name) for name in asked] or [self._usual]
        whole = [[one for one in devices if not _is_instance(one)] for devices in wanted]
        count = needs.gpus
        if needs.accepts_fewer_gpus:
            count = max(1, min(count, len(whole[0])))
        if count == 1 or (count == ALL_GPUS and len(wanted[0]) == 1):
            return wanted[:1]
        if count == ALL_GPUS:
            count = max(1, len(whole[0]))
        return (whole + whole[:1] * count)[:count]

    def _asked_architectures(self, needs: Needs) -> list[str]:
        """Returns the architecture of each GPU of the resource groups; "" is any or unknown."""
        types = (one.type for group in needs.groups for one in group if is_gpu_type(one.type))
        return [
            one if self._architectures and re.fullmatch(ARCHITECTURE, one) else "" for one in types
        ]

    def _of(self, architecture: str) -> list[str]:
        if not architecture:
            return self._usual
        return [device for device, name in self._architectures.items() if name == architecture]

    def has_free(self, devices: Sequence[str], is_shared: bool) -> bool:
        least = 1 if is_shared else self._jobs_each
        return all(self._free[device] >= least for device in devices)

    def change(self, devices: Sequence[str], is_shared: bool, sign: int) -> None:
        for device in devices:
            self._free[device] += sign * (1 if is_shared else self._jobs_each)


def _is_instance(device: str) -> bool:
    return device.startswith("MIG-")


class ResourcePool:
    def __init__(self, spec: ResourceSpec) -> None:
        self._free = {kind: {one.id: one.slots for one in all_} for kind, all_ in spec.items()}

    def choose(self, wanted: list[tuple[int, Requirement]]) -> list[Share] | None:
        shares: list[Share] = []
        for kind in {requirement.type for _, requirement in wanted}:
            of_kind = [pair for pair in wanted if pair[1].type == kind]
            of_kind.sort(key=lambda pair: -pair[1].slots)
            slots = [requirement.slots for _, requirement in of_kind]
            devices = _pack(slots, dict(self._free.get(kind, {})))
            if devices is None:
                return None
            shares += (
                Share(group, kind, device, requirement.slots)
                for (group, requirement), device in zip(of_kind, devices, strict=True)
            )
        return shares

    def change(self, shares: Sequence[Share], sign: int) -> None:
        for share in shares:
            self._free[share.type][share.device] += sign * share.slots


def group_variables(groups: int, shares: Sequence[Share]) -> Environment:
    found: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for share in shares:
        found[share.group][share.type].append(f"id:{share.device},slots:{share.slots}")
    variables = [("CTEST_RESOURCE_GROUP_COUNT", str(groups))]
    for group, kinds in sorted(found.items()):
        name = f"CTEST_RESOURCE_GROUP_{group}"
        variables.append((name, ",".join(sorted(kinds))))
        variables += ((f"{name}_{kind.upper()}", ";".join(ids)) for kind, ids in kinds.items())
    return tuple(variables)


def _pack(slots: list[int], free: dict[str, int]) -> list[str] | None:
    """Returns a device for each amount, or None. The idlest is tried first, as in CTest.

    The amounts come largest first.
    """
    if sum(slots) > sum(free.values()):
        return None
    chosen: list[str] = []
    hopeless: set[tuple[int, ...]] = set()
    while len(chosen) < len(slots):
        amount = slots[len(chosen)]
        for device in sorted(free, key=lambda device: -free[device]):
            free[device] -= amount
            if free[device] >= 0 and (len(chosen) + 1, *sorted(free.values())) not in hopeless:
                chosen.append(device)
                break
            free[device] += amount
        else:
            if not chosen:
                return None
            hopeless.add((len(chosen), *sorted(free.values())))
            device = chosen.pop()
            free[device] += slots[len(chosen)]
    return chosen
