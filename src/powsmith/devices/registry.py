"""Find devices by name, or the best ones. A back end's library is imported only when it is asked."""

import importlib
import logging
import os
import re
from collections.abc import Collection, Sequence
from types import ModuleType

from powsmith.devices import cpu
from powsmith.devices.base import Device
from powsmith.errors import DeviceError

GPU_BACKENDS = ("cuda", "opencl", "webgpu")  # Fastest first.
PLUGIN_GROUP = "powsmith.devices"  # Entry points that name further modules with a `discover()`.

_gpus_started_by: int | None = None


def forked_from_gpu_user() -> bool:
    """GPU drivers do not survive a fork."""
    return _gpus_started_by not in (None, os.getpid())


def backend(name: str) -> ModuleType:
    if name in GPU_BACKENDS:
        return importlib.import_module(f"powsmith.devices.{name}")
    from importlib.metadata import entry_points

    plugins = entry_points(group=PLUGIN_GROUP)
    if name not in plugins.names:
        known = ", ".join(("cpu", *GPU_BACKENDS, *sorted(plugins.names)))
        raise ValueError(f"unknown device {name!a}: use {known}, optionally with :INDEX")
    module: ModuleType = plugins[name].load()
    return module


def discover(name: str, threads: int | None = None) -> list[Device]:
    """All devices of a back end, software ones too. DeviceError says why there is none."""
    global _gpus_started_by
    if name == "cpu":
        return cpu.discover(threads)
    if name in GPU_BACKENDS and forked_from_gpu_user():
        raise DeviceError(f"{name} cannot run in a child forked after a GPU was started: use spawn")
    try:
        devices: list[Device] = backend(name).discover()
    except ValueError:
        raise
    except Exception as error:  # Each library has errors of its own for an absent driver.
        raise DeviceError(f"{name} is not available: {error}") from error
    if not devices:
        raise DeviceError(f"{name} is not available: it has no devices")
    if name in GPU_BACKENDS:
        _gpus_started_by = os.getpid()
    return devices


def named(names: Sequence[str], threads: int | None = None) -> list[Device]:
    """A back end's name alone means its real devices, or its software ones if it has no others."""
    chosen: dict[str, Device] = {}
    for text in names:
        name, colon, index = text.strip().lower().partition(":")
        if colon and not re.fullmatch(r"\d+(\.\d+)?", index):
            raise ValueError(f"unknown device {text!a}: the part after the colon is a number")
        devices = discover(name, threads)
        if colon:
            wanted = f"{name}:{index}"
            found = [d for k, d in enumerate(devices) if wanted in (f"{name}:{k}", *d.aliases)]
            if not found:
                real = "; ".join(f"{device.name} ({device.description})" for device in devices)
                raise ValueError(f"there is no device {wanted}, only {real}")
        else:
            found = [device for device in devices if not device.software] or devices
        chosen.update({device.name: device for device in found})
    return list(chosen.values())


def best_gpus(failed: Collection[tuple[str, int]] = (), working: Collection[int] = ()) -> list[Device]:
    """Each real card once, short of those whose vendor is `working` already.

    All of a vendor's cards go through the fastest API that sees any of them and has not `failed` for that
    vendor. So identical cards stay apart, and a card hidden from that API stays hidden.
    """
    gpus: list[Device] = []
    for name in GPU_BACKENDS:
        taken = {*working, *(gpu.vendor for gpu in gpus), *(vendor for api, vendor in failed if api == name)}
        try:
            gpus += [
                device for device in discover(name) if not device.software and device.vendor not in taken
            ]
        except DeviceError as error:
            logging.getLogger("powsmith").info("%s", error)
    return gpus
