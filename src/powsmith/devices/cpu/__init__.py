"""The CPU: LLVM's machine code on a pool of threads."""

from powsmith.devices.base import Device


def discover(threads: int | None = None) -> list[Device]:
    from powsmith.devices.cpu.driver import CpuDevice

    return [CpuDevice(threads)]
