"""GPUs of any maker through wgpu, on Vulkan, Metal or DirectX 12.

When a submission or a poll meets a lost card, wgpu-native panics across its C interface, which aborts the
process. So each device is opened in a child process, whose end is an ordinary DeviceError here.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from powsmith.devices import cards
from powsmith.devices.base import Device
from powsmith.devices.board import Board
from powsmith.devices.child import Child
from powsmith.devices.local import Run
from powsmith.devices.webgpu.direct import DirectDevice, adapters
from powsmith.errors import DeviceError


def discover() -> list[Device]:
    found = [WebGpuDevice(adapter, place) for place, adapter in enumerate(adapters())]
    seen = cards.duplicates((device.software or device.vendor, device.backend) for device in found)
    devices = [device for device, duplicate in zip(found, seen, strict=True) if not duplicate]
    devices.sort(key=lambda device: (device.software, device.traits.shares_memory))
    for index, device in enumerate(devices):
        device.name = f"webgpu:{index}"
    return [*devices]


def _opened(place: int, description: str, int64: bool) -> DirectDevice:
    found = [DirectDevice(adapter) for adapter in adapters()]
    if place >= len(found) or (device := found[place]).description != description:
        raise DeviceError("its adapter is gone")
    device.traits = device.traits._replace(int64=int64)
    device.open()
    return device


def _launched(device: DirectDevice, executable: Any, groups: int, threads: int, board: Board) -> object:
    return device.run(executable, groups, threads, board), board


def _results(launched: tuple[Run, Board]) -> bytearray:
    run, board = launched
    run.wait()
    return board.results


class WebGpuDevice(DirectDevice):
    """It plans, renders and tunes here, and has its twin in the child do whatever touches the card."""

    def __init__(self, adapter: Any, place: int) -> None:
        super().__init__(adapter)
        self._place, self._child = place, Child()

    def open(self) -> None:
        if not self._child.process:
            self._child.start()
            self._twin = self._child.keep(_opened, self._place, self.description, self.traits.int64)

    def allocate(self, size: int) -> Any:
        return self._child.keep(DirectDevice.allocate, self._twin, size)

    def release(self, buffer: Any) -> None:
        with suppress(DeviceError):  # A lost card holds nothing.
            self._child.call(DirectDevice.release, self._twin, buffer)

    def build(self, text: str, buffers: Sequence[Any]) -> Any:
        return self._child.keep(DirectDevice.build, self._twin, text, buffers)

    def run(self, executable: Any, groups: int, threads: int, board: Board) -> Run:
        launched = self._child.keep(_launched, self._twin, executable, groups, threads, board)

        def wait() -> None:
            board.results[:] = self._child.call(_results, launched)

        return Run(wait)

    def close(self) -> None:
        self._child.close()
