"""Find devices by name, or the best ones. A back end's library is imported only when it is asked."""

import importlib
import logging
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from types import ModuleType

from powsmith.devices import cards, cpu
from powsmith.devices.base import Device, Fleet
from powsmith.errors import DeviceError

GPU_BACKENDS = ("cuda", "opencl", "webgpu")  # Fastest first.
# Entry points that name further modules: each has a `discover()`, or a `fleet(threads)` that gives a Fleet.
PLUGIN_GROUP = "powsmith.devices"

_gpus_started_by: int | None = None
_real_gpu_seen = False


def forked_from_gpu_user(real: bool = False) -> bool:
    """GPU drivers do not survive a fork. With `real`, software devices do not count."""
    return _gpus_started_by not in (None, os.getpid()) and (_real_gpu_seen or not real)


def backend(name: str) -> ModuleType:
    if name in GPU_BACKENDS:
        return importlib.import_module(f"powsmith.devices.{name}")
    from importlib.metadata import entry_points

    plugins = entry_points(group=PLUGIN_GROUP)
    if name not in plugins.names:
        known = ", ".join(("cpu", "gpu", *GPU_BACKENDS, *sorted(plugins.names)))
        raise ValueError(f"unknown device {name!a}: use {known}, optionally with :INDEX")
    module: ModuleType = plugins[name].load()
    return module


def discover(name: str, threads: int | None = None) -> list[Device]:
    """All devices of a back end, software ones too. DeviceError says why there is none."""
    global _gpus_started_by, _real_gpu_seen
    if name == "cpu":
        return cpu.discover(threads)
    if name in GPU_BACKENDS and forked_from_gpu_user():
        raise DeviceError(f"{name} cannot run in a child forked after GPUs were looked for: use spawn")
    if name in GPU_BACKENDS:  # From now on, as a fork may come while the library is half imported.
        _gpus_started_by = os.getpid()
    try:
        devices: list[Device] = backend(name).discover()
    except ValueError:
        raise
    except Exception as error:  # Each library has errors of its own for an absent driver.
        raise DeviceError(f"{name} is not available: {error}") from error
    if not devices:
        raise DeviceError(f"{name} is not available: it has no devices")
    if name in GPU_BACKENDS:
        _real_gpu_seen |= not all(device.software for device in devices)
    return devices


def _cards(devices: list[Device]) -> list[Device]:
    return [device for device in devices if not device.software and not device.duplicate]


def _gpus(index: str) -> list[Device]:
    """The cards that the default choice would use, or one of them."""
    if not (gpus := list(best_gpus())):
        raise DeviceError("no GPU is available: powsmith doctor says why")
    if index and index not in map(str, range(len(gpus))):
        real = "; ".join(f"gpu:{k} ({gpu.description})" for k, gpu in enumerate(gpus))
        raise ValueError(f"there is no device gpu:{index}, only {real}")
    return [gpus[int(index)]] if index else gpus


def named(names: Sequence[str], threads: int | None = None) -> list[Device | Fleet]:
    """A back end's name alone means its real devices, or its software ones if it has no others."""
    chosen: dict[str, Device | Fleet] = {}
    for text in names:
        name, colon, index = text.strip().lower().partition(":")
        if colon and not re.fullmatch(r"\d+(\.\d+)?", index):
            raise ValueError(f"unknown device {text!a}: the part after the colon is a number")
        if name == "gpu":
            chosen.update({device.name: device for device in _gpus(index)})
            continue
        if name not in ("cpu", *GPU_BACKENDS) and (fleet := getattr(backend(name), "fleet", None)):
            if colon:
                raise ValueError(f"the devices of {name} come and go, so it is named whole: use {name}")
            chosen[name] = fleet(threads)
            continue
        devices = discover(name, threads)
        if colon:
            wanted = f"{name}:{index}"
            found = [d for k, d in enumerate(devices) if wanted in (f"{name}:{k}", *d.aliases)]
            if not found:
                real = "; ".join(f"{device.name} ({device.description})" for device in devices)
                raise ValueError(f"there is no device {wanted}, only {real}")
        else:
            found = _cards(devices) or devices
        chosen.update({device.name: device for device in found})
    return list(chosen.values())


def best_gpus(
    failed: Collection[tuple[str, int]] = (),
    working: Collection[int] = (),
    backends: Iterable[str] = GPU_BACKENDS,
) -> Iterator[Device]:
    """Each real card once, as soon as it is found, short of those whose vendor is `working` already.

    All of a vendor's cards go through the fastest API that sees any of them and has not `failed` for that
    vendor. So identical cards stay apart, and a card hidden from that API stays hidden.
    """
    served, reasons = set(working), []
    for name in backends:
        try:
            found = _cards(discover(name))
        except DeviceError as error:
            reasons.append(str(error))
            continue
        gpus = [gpu for gpu in found if gpu.vendor not in served and (name, gpu.vendor) not in failed]
        served.update(gpu.vendor for gpu in gpus)
        yield from gpus
    # A back end without its hardware is no news.
    if reasons and cards.makers_present() - served - {vendor for _, vendor in failed}:
        logging.getLogger("powsmith").info("a GPU is not used: %s", "; ".join(reasons))


def survey() -> tuple[list[Device], dict[str, DeviceError]]:
    """Every device of this machine through every API, and why each back end without any has none."""
    found, missing = [], {}
    for name in ("cpu", *GPU_BACKENDS):
        try:
            found += discover(name)
        except DeviceError as error:
            missing[name] = error
    return found, missing
