"""The GPUs that the drivers report: AMD's through KFD's topology, and NVIDIA's through NVML."""

import ctypes
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

KFD_TOPOLOGY = Path("/sys/class/kfd/kfd/topology")
KFD_DEVICE = Path("/dev/kfd")
RENDER_NODES = Path("/dev/dri")
NVML = "libnvidia-ml.so.1"
MEMORY_OF_SPLIT_CARD = 1 << 60
"""Only the cards for data centres have MIG, so one of unknown size counts as the largest."""


class Card(NamedTuple):
    id: str
    """The number or UUID that selects it in the vendor's variable."""
    uuid: str
    place: str
    """A key that tells it from the others. AMD's partitions and older cards share a UUID."""
    architecture: str = ""
    power: int = 0
    """A measure for comparing cards of one vendor: AMD's SIMDs, or NVIDIA's memory."""
    instances: tuple[str, ...] | None = None
    """The UUIDs of its parts, if MIG splits it. The card itself then runs nothing."""


def topology() -> Path:
    return _model_topology() or KFD_TOPOLOGY


def amd_cards() -> list[Card]:
    if kfd_problem():
        return []
    cards: list[Card] = []
    for node, properties in _kfd_nodes():
        render_node = RENDER_NODES / f"renderD{properties.get('drm_render_minor')}"
        # A container shows every node in sysfs. The runtime numbers only those that it can open.
        if _model_topology() or _can_open(render_node):
            uuid = f"GPU-{properties.get('unique_id', 0):016x}"
            version = properties.get("gfx_target_version", 0)
            name = gfx_name(version // 10000, version // 100 % 100, version % 100)
            cards.append(Card(str(len(cards)), uuid, node, name, properties["simd_count"]))
    return cards


def gfx_name(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}" if major else ""


def kfd_problem() -> str | None:
    """Returns why no program can use this machine's AMD GPUs, with the remedy, if that is so."""
    if _model_topology() or _can_open(KFD_DEVICE):
        return None
    in_a_container = f"start a container with --device {KFD_DEVICE} --device {RENDER_NODES}"
    if KFD_DEVICE.exists():
        group = str(KFD_DEVICE.stat().st_gid)
        with suppress(KeyError):
            group = KFD_DEVICE.group()
        return (
            f"{KFD_DEVICE} cannot be opened; join its group (sudo usermod -aG {group} $USER) and "
            f"log in again, or {in_a_container} --group-add {KFD_DEVICE.stat().st_gid}"
        )
    if _kfd_nodes():
        return f"the machine has AMD GPUs, but {KFD_DEVICE} does not exist; {in_a_container}"
    return None


def _can_open(device: Path) -> bool:
    return os.access(device, os.R_OK | os.W_OK)


def _model_topology() -> Path | None:
    """Returns the topology that ROCm's runtime reads instead of sysfs, under a simulator."""
    folder = os.environ.get("HSA_MODEL_TOPOLOGY")
    return Path(folder) if folder else None


def _kfd_nodes() -> list[tuple[str, dict[str, int]]]:
    """Returns the name and properties of each KFD node that is a GPU, in the runtime's order."""
    nodes = sorted(topology().glob("nodes/[0-9]*"), key=lambda node: (len(node.name), node.name))
    described = [(node.name, _kfd_properties(node)) for node in nodes]
    return [(name, properties) for name, properties in described if properties.get("simd_count")]


def _kfd_properties(node: Path) -> dict[str, int]:
    try:
        text = (node / "properties").read_text(errors="replace")
    except OSError:
        return {}
    return {key: int(value) for key, value in re.findall(r"^(\w+) ([0-9]+)$", text, re.MULTILINE)}


def nvidia_cards() -> list[Card]:
    """Returns the cards that NVIDIA's driver reports, or none if it does not answer."""
    try:
        ctypes.CDLL(NVML)
    except OSError:
        return []
    import pynvml  # It is slow to import.

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    cards: list[Card] = []
    with suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetCount()):
            # CUDA leaves out a device that is lost or forbidden, too.
            with suppress(pynvml.NVMLError):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                cards.append(_nvidia_card(pynvml, handle, len(cards)))
        pynvml.nvmlShutdown()
    return cards


def _nvidia_card(pynvml: Any, handle: object, number: int) -> Card:
    uuid = pynvml.nvmlDeviceGetUUID(handle)
    architecture, memory = "", 0
    with suppress(pynvml.NVMLError):
        architecture = "sm_{}{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(handle))
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
    instances = _mig_instances(pynvml, handle)
    if instances is not None and not memory:
        # Without privileges, NVML does not tell the size of a card that is split.
        memory = MEMORY_OF_SPLIT_CARD
    return Card(str(number), uuid, uuid, architecture, memory, instances)


def _mig_instances(pynvml: Any, handle: object) -> tuple[str, ...] | None:
    try:
        if pynvml.nvmlDeviceGetMigMode(handle)[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
            return None
    except pynvml.NVMLError:
        return None
    uuids = []
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(handle)):
        with suppress(pynvml.NVMLError):
            instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(handle, index)
            uuids.append(pynvml.nvmlDeviceGetUUID(instance))
    return tuple(uuids)
