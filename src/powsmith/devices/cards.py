"""What OpenCL and WebGPU do not tell of a card, or tell differently: its maker, size, memory and heat."""

import functools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from powsmith.compiler.team import QUAD
from powsmith.kernels.plan import DeviceModel

NVIDIA, AMD = 0x10DE, 0x1002
# Apple's OpenCL, Metal and OpenGL give no PCI vendor, or one of their own invention.
_MAKERS = {
    NVIDIA: "nvidia|geforce",
    AMD: "amd|radeon",
    0x8086: "intel",
    0x106B: "apple",
    0x13B5: "mali",
    0x5143: "qualcomm|adreno",
}
WIDE_WARPS = {NVIDIA, AMD, 0x8086, 0x106B}  # Their cards all run eight or more threads in step.


def vendor(reported: int, name: str) -> int:
    """A number that every API gives for this card."""
    named = (number for number, words in _MAKERS.items() if re.search(rf"\b({words})\b", name.lower()))
    return reported if reported in _MAKERS else next(named, reported)


def makers_present(root: Path = Path("/")) -> set[int]:
    """Of the GPUs on the PCI bus, with or without a driver. Only Linux tells."""
    found = set()
    with suppress(OSError, ValueError):
        for device in (root / "sys/bus/pci/devices").iterdir():
            if (device / "class").read_text().startswith("0x03"):
                found.add(int((device / "vendor").read_text(), 16))
    return found & _MAKERS.keys()


def warp(maker: int) -> int:
    """Threads that run in step, or a multiple of that."""
    return 64 if maker == AMD else 32


def models_in_step(schedulers: int, warp: int, most_warps: int) -> list[DeviceModel]:
    """For a card whose threads can trade words. Its schedulers gain nothing from more than `most_warps` each.

    Four threads share each hash unless memory has room for one each. Measured on an H100.
    """
    teams = schedulers * warp // QUAD
    return [
        DeviceModel(warp // QUAD, teams, 5 * teams, latency=1.25, step_seconds=5e-7, overlap=1.6, team=QUAD),
        DeviceModel(
            warp,
            schedulers * warp,
            most_warps * schedulers * warp,
            latency=0.9,
            step_seconds=7.5e-7,
            overlap=1.12,
            store=1.6,
        ),
    ]


def duplicates(cards: Iterable[tuple[object, object]]) -> Iterator[bool]:
    """Given makers and drivers: whether an earlier driver saw that maker's cards. Twin cards stay apart."""
    first: dict[object, object] = {}
    return (first.setdefault(maker, driver) != driver for maker, driver in cards)


class NvidiaCard(NamedTuple):
    name: str
    pci: str
    cores: int  # 0 if the driver is too old to tell.
    free: int


@functools.cache
def _nvml() -> Any:
    """The library, started once; None without NVIDIA's driver."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


def temperature(pci: str | None) -> float | None:
    """Degrees Celsius of the card at this bus address, or None if NVML cannot tell."""
    if pci is None or (nvml := _nvml()) is None:
        return None
    try:
        card = nvml.nvmlDeviceGetHandleByPciBusId(pci)
        # Older drivers lack the first call, and the second is due to be removed.
        with suppress(AttributeError, nvml.NVMLError):
            return float(nvml.nvmlDeviceGetTemperatureV(card, nvml.NVML_TEMPERATURE_GPU))
        return float(nvml.nvmlDeviceGetTemperature(card, nvml.NVML_TEMPERATURE_GPU))
    except nvml.NVMLError:
        return None


def nvidia_cards() -> list[NvidiaCard]:
    """As NVML sees them now; none without it."""
    if (nvml := _nvml()) is None:
        return []
    cards = []
    with suppress(nvml.NVMLError):
        for handle in map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount())):
            cores, bus = 0, nvml.nvmlDeviceGetPciInfo(handle)
            with suppress(nvml.NVMLError):
                cores = nvml.nvmlDeviceGetNumGpuCores(handle)
            name, free = nvml.nvmlDeviceGetName(handle), nvml.nvmlDeviceGetMemoryInfo(handle).free
            cards.append(NvidiaCard(name, bus_address(bus.domain, bus.bus, bus.device), cores, free))
    return cards


def bus_address(domain: int, bus: int, device: int, function: int = 0) -> str:
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function}"
