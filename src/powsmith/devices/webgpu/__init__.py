"""GPUs of any maker through wgpu, on Vulkan, Metal or DirectX 12.

When a submission or a poll meets a lost card, wgpu-native panics across its C interface, which aborts the
process. So each device is opened in a child process, whose end is an ordinary DeviceError here.
"""

from collections.abc import Callable
from typing import Any

from powsmith.devices import cards
from powsmith.devices.base import Device
from powsmith.devices.child import Child
from powsmith.devices.proxy import Proxy
from powsmith.devices.webgpu.direct import DirectDevice, adapters
from powsmith.errors import DeviceError


def discover() -> list[Device]:
    found = [DirectDevice(adapter) for adapter in adapters()]
    seen = cards.duplicates((device.software or device.vendor, device.backend) for device in found)
    places = [place for place, duplicate in enumerate(seen) if not duplicate]
    places.sort(key=lambda place: (found[place].software, found[place].traits.shares_memory))
    return [WebGpuDevice(f"webgpu:{index}", found[place], place) for index, place in enumerate(places)]


def _found_again(place: int, description: str) -> DirectDevice:
    found = [DirectDevice(adapter) for adapter in adapters()]
    if place >= len(found) or found[place].description != description:
        raise DeviceError("its adapter is gone")
    return found[place]


class WebGpuDevice(Proxy):
    can_stop = False

    def __init__(self, name: str, twin: DirectDevice, place: int) -> None:
        """The `twin` is never opened in this process."""
        self.name, self._place = name, place
        self.description, self.identity, self.target = twin.description, twin.identity, twin.target
        self.software, self.vendor, self.pci = twin.software, twin.vendor, twin.pci
        self.seconds, self.turn_seconds, self.iterations = twin.seconds, twin.turn_seconds, twin.iterations
        self.child: Child | None = None
        self._failure = ""  # Why the child could not open the card. Every later `open` says so too.

    def open(self) -> None:
        if not self.child:
            self.child, self._failure = Child(), ""
            try:
                self.send("load", "open", _found_again, self._place, self.description)()
            except DeviceError as error:
                self._failure = str(error)
        if self._failure:
            raise DeviceError(self._failure)

    def send(self, group: str, method: str, *arguments: object) -> Callable[[], Any]:
        if not (child := self.child):
            raise DeviceError("it is closed")
        return child.send(group, method, *arguments)

    def close(self) -> None:
        child, self.child = self.child, None
        if child:
            child.kill()
            child.process.wait()

    def abort(self) -> None:
        if child := self.child:
            child.kill()
