"""Sharing out one node's GPUs and CTest resources."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from proctor.model.test import ALL_GPUS, Environment, Needs, Requirement, ResourceSpec


class Share(NamedTuple):
    """Slots of one device, given for a requirement of one resource group."""

    group: int
    type: str
    device: str
    slots: int


class GpuPool:
    def __init__(self, devices: Sequence[str], jobs_each: int) -> None:
        self._jobs_each = jobs_each
        self._free = dict.fromkeys(devices, jobs_each)

    def count_for(self, needs: Needs) -> int:
        return len(self._free) if needs.gpus == ALL_GPUS else needs.gpus

    def choose(self, needs: Needs) -> tuple[str, ...] | None:
        """One device is shared; a set of several is not."""
        count = self.count_for(needs)
        if count == 1:
            idlest = max(self._free, key=self._free.__getitem__, default=None)
            return (idlest,) if idlest is not None and self._free[idlest] else None
        idle = [device for device, free in self._free.items() if free == self._jobs_each]
        return tuple(idle[:count]) if len(idle) >= count else None

    def change(self, devices: Sequence[str], sign: int) -> None:
        for device in devices:
            self._free[device] += sign * (1 if len(devices) == 1 else self._jobs_each)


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
    """A device for each amount, largest first. The idlest device is tried first, as in CTest."""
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
