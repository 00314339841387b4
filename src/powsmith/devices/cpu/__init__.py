"""The CPU: LLVM vector code on a pool of threads."""

from powsmith.devices.base import Device


def discover(threads: int | None = None) -> list[Device]:
    from powsmith.devices.cpu.device import CpuDevice

    return [CpuDevice(threads)]
