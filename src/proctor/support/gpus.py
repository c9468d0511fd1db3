"""Finding the GPUs that this process may use, and showing a child only some of them."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from proctor.model.errors import ProctorError
from proctor.model.test import Environment
from proctor.support import messages

AMD = "AMD"
NVIDIA = "NVIDIA"
ROCR = "ROCR_VISIBLE_DEVICES"
HIP = "HIP_VISIBLE_DEVICES"
CUDA = "CUDA_VISIBLE_DEVICES"
OPENCL = "GPU_DEVICE_ORDINAL"

KFD_TOPOLOGY = Path("/sys/class/kfd/kfd/topology")
RENDER_NODES = Path("/dev/dri")
DEVICE_ID = re.compile(r"[0-9]{1,4}|(GPU|MIG)-[\w/-]+", re.ASCII)


class _Device(NamedTuple):
    id: str
    """What selects it in the vendor's variable."""
    uuid: str
    place: str
    """What tells it from the others. AMD's partitions and older cards share a UUID."""


class Gpus(Struct, frozen=True):
    ids: tuple[str, ...]
    vendor: str | None = None
    """None for a list that the user gave."""

    def environment(self, devices: Sequence[str]) -> Environment:
        """The variables that make a process see just these devices, numbered from 0."""
        chosen = ",".join(devices)
        if self.vendor == NVIDIA:
            return ((CUDA, chosen),)
        if self.vendor == AMD:
            return ((ROCR, chosen), (HIP, None), (CUDA, None), (OPENCL, None))
        # Right for either vendor. HIP counts within ROCR's devices, and would read CUDA's variable
        # that way too if it had none of its own.
        within = ",".join(map(str, range(len(devices))))
        return ((ROCR, chosen), (HIP, within), (CUDA, chosen), (OPENCL, None))


def find(option: str) -> Gpus:
    """The devices that `--gpus OPTION` names. There is at least one."""
    if option.strip().lower() != "auto":
        return _given(option)
    amd, nvidia = _kfd_devices(), _nvml_devices()
    found = [
        Gpus(tuple(device.id for device in devices), vendor)
        for vendor, devices in ((NVIDIA, _visible(nvidia, CUDA)), (AMD, _visible_amd(amd)))
    ]
    # One AMD device beside one from NVIDIA is most likely the processor's built-in graphics.
    best = max(found, key=lambda gpus: len(gpus.ids))
    if not best.ids:
        raise ProctorError(_why_none(len(amd) + len(nvidia)))
    if all(gpus.ids for gpus in found):
        messages.warn(
            f"found both AMD and NVIDIA GPUs and took {best.vendor}'s; "
            "to choose others, list them, as in --gpus 0,1"
        )
    return best


def _given(option: str) -> Gpus:
    ids = [word.strip() for word in option.split(",")]
    if not all(DEVICE_ID.fullmatch(word) for word in ids):
        raise ProctorError(f"--gpus {option!r} is not 'auto' or a list of devices, such as 0,1")
    ids = [str(int(word)) if word.isdigit() else word for word in ids]
    if len(set(ids)) < len(ids):
        raise ProctorError(f"--gpus {option} names a device twice; use --jobs-per-gpu to share one")
    return Gpus(tuple(ids))


def _why_none(installed: int) -> str:
    if installed:
        limits = [
            f"{name}={os.environ[name]!r}" for name in (ROCR, HIP, CUDA) if name in os.environ
        ]
        return (
            f"--gpus auto: no GPU is visible, of {installed} installed, under {', '.join(limits)}; "
            f"correct or unset that ({HIP} counts within {ROCR})"
        )
    return (
        f"--gpus auto found no GPU: no usable AMD device in {_model_topology() or KFD_TOPOLOGY} "
        "and no NVIDIA device through NVML. Check the driver and your access to its devices, or "
        "list them, as in --gpus 0,1"
    )


def _visible_amd(devices: list[_Device]) -> list[_Device]:
    granted = _visible(devices, ROCR)
    if HIP in os.environ:
        return _visible(granted, HIP)
    # Slurm names the granted devices in both variables, and means the same ones.
    if os.environ.get(CUDA) == os.environ.get(ROCR):
        return granted
    return _visible(granted, CUDA)


def _visible(devices: list[_Device], variable: str) -> list[_Device]:
    """As in the runtimes, the list ends at the first word that names no further device."""
    if variable not in os.environ:
        return devices
    seen: list[_Device] = []
    for word in os.environ[variable].split(","):
        device = _named(devices, word.strip())
        if device is None or any(device.place == other.place for other in seen):
            break
        seen.append(device)
    return seen


def _named(devices: list[_Device], word: str) -> _Device | None:
    if not DEVICE_ID.fullmatch(word):
        return None
    if word.isdigit():
        return devices[int(word)] if int(word) < len(devices) else None
    matches = [device for device in devices if device.uuid.lower().startswith(word.lower())]
    # It keeps its UUID, because CUDA may number the devices differently from NVML.
    return matches[0]._replace(id=matches[0].uuid) if len(matches) == 1 else None


def _model_topology() -> Path | None:
    """The topology that ROCm's runtime reads instead of sysfs, under a simulator."""
    folder = os.environ.get("HSA_MODEL_TOPOLOGY")
    return Path(folder) if folder else None


def _kfd_devices() -> list[_Device]:
    model = _model_topology()
    nodes = (model or KFD_TOPOLOGY).glob("nodes/[0-9]*")
    devices: list[_Device] = []
    for node in sorted(nodes, key=lambda node: (len(node.name), node.name)):
        properties = _kfd_properties(node)
        render_node = RENDER_NODES / f"renderD{properties.get('drm_render_minor')}"
        # A container shows every node in sysfs. The runtime numbers only those that it can open.
        if properties.get("simd_count") and (model or os.access(render_node, os.R_OK | os.W_OK)):
            uuid = f"GPU-{properties.get('unique_id', 0):016x}"
            devices.append(_Device(str(len(devices)), uuid, node.name))
    return devices


def _kfd_properties(node: Path) -> dict[str, int]:
    try:
        text = (node / "properties").read_text(errors="replace")
    except OSError:
        return {}
    return {key: int(value) for key, value in re.findall(r"^(\w+) ([0-9]+)$", text, re.MULTILINE)}


def _nvml_devices() -> list[_Device]:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    whole: list[str] = []
    instances: list[str] = []
    with suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetCount()):
            # CUDA leaves out a device that is lost or forbidden, too.
            with suppress(pynvml.NVMLError):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                parts = _mig_instances(pynvml, handle)
                if parts is None:
                    whole.append(pynvml.nvmlDeviceGetUUID(handle))
                instances += parts or []
        pynvml.nvmlShutdown()
    # Only a UUID can name a MIG instance, and CUDA's indices mean something else beside one.
    return [
        _Device(uuid if instances else str(index), uuid, uuid)
        for index, uuid in enumerate(whole + instances)
    ]


def _mig_instances(pynvml: Any, handle: object) -> list[str] | None:
    """The UUIDs of the parts of a partitioned device, or None for a whole one."""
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
    return uuids
