"""What OpenCL and WebGPU devices share. Each API supplies only a compiler, buffers and `Slot`s."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from powsmith.devices import cards
from powsmith.devices.base import Device, Module, Run
from powsmith.devices.host import pad_budget
from powsmith.devices.slots import FreeSlots
from powsmith.errors import NotEnoughMemory
from powsmith.kernels.artifact import Artifact
from powsmith.kernels.plan import DeviceModel

_RESERVE = 768 << 20  # Left for the display, the driver and the lanes' state.
_SLOT_BYTES = 1 << 17
# Seconds between looks at a launch. The card idles through the last nap unless another launch follows.
_NAP_LEAST, _NAP_ALONE, _NAP_FOLLOWED = 5e-5, 8e-4, 4e-3


class Traits(NamedTuple):
    """A device's limits, as its API reports them."""

    groups: int  # In a launch.
    buffer_bytes: int
    buffers: int  # That one launch may have for its scratchpad.
    cores: int  # Threads that compute at once, or a guess.
    unit: int  # Threads that run in step.
    shares_memory: bool  # With the host.


class Slot(ABC):
    """What one launch in flight needs: room for two arrays of up to `size` bytes each.

    It makes its large buffers in one statement, so that an error's traceback keeps none of them.
    """

    size: int

    @abstractmethod
    def start(self, executable: Any, groups: int, threads: int, tasks: bytearray, results: bytearray) -> None:
        pass

    @abstractmethod
    def collect(self, results: bytearray) -> bool:
        """Fetch the results if they are in. It must not block: drivers wait by spinning."""

    def close(self) -> None:  # noqa: B027
        """Both APIs free its buffers when it is dropped."""


class PortableDevice(Device):
    traits: Traits
    seconds, turn_seconds = 0.015, 0.08
    can_stop = False

    def __init__(self) -> None:
        self._free_slots = FreeSlots(self._capped_slot, _SLOT_BYTES)
        self._lasted = 0.0  # Seconds, of the last launch.
        self._launches = 0

    @abstractmethod
    def build(self, artifact: Artifact, memory: Sequence[Any]) -> Any:
        """The kernel, bound to its state and scratchpad."""

    @abstractmethod
    def slot(self, size: int) -> Slot: ...

    @abstractmethod
    def likely_free(self, asked: int | None) -> int:
        """The card's free memory, where nothing but the API can tell."""

    def nvidia_card(self) -> cards.NvidiaCard | None:
        """Of twin cards that the API does not tell apart, the fuller."""
        known = cards.nvidia_cards() if self.vendor == cards.NVIDIA else []
        found = [card for card in known if card.pci == self.pci] or known
        return min(found, key=lambda card: card.free, default=None)

    def cores(self) -> int:
        card = self.nvidia_card()
        return (card and card.cores) or self.traits.cores

    def free_memory(self, asked: int | None) -> int:
        if self.software or self.traits.shares_memory:
            return pad_budget(asked)
        card = self.nvidia_card()
        return max(0, card.free - _RESERVE) if card else self.likely_free(asked)

    def models(self, lane_bytes: int, wide: bool = False) -> list[DeviceModel]:
        traits = self.traits
        busy = -(-self.cores() // traits.unit) * traits.unit
        if self.target.votes and not self.software:
            models = cards.models_in_step(busy // traits.unit, traits.unit, most_warps=4)
        else:  # With many more lanes than run at once, some fill their pads while others read.
            most = (4 if self.software else 16) * busy
            models = [
                DeviceModel(traits.unit, busy, most, latency=0.9, step_seconds=8e-7, overlap=1.12, store=5.5)
            ]
        return [model._replace(buffer_bytes=traits.buffer_bytes, buffers=traits.buffers) for model in models]

    def load(self, artifact: Artifact, memory: Sequence[Any] = ()) -> Module:
        return _PortableModule(self, artifact, memory)

    def _capped_slot(self, size: int) -> Slot:
        return self.slot(min(size, self.traits.buffer_bytes) // 4 * 4)  # WebGPU binds whole words.

    def run(self, executable: Any, groups: int, threads: int, tasks: bytearray, results: bytearray) -> Run:
        size = max(len(tasks), len(results))
        if size > (cap := self.traits.buffer_bytes):
            raise NotEnoughMemory(f"this job needs a buffer of {size} bytes, and {self.name} allows {cap}")
        slot = self._free_slots.take(size)
        slot.start(executable, groups, threads, tasks, results)
        self._launches += 1
        started, number = time.perf_counter(), self._launches

        def wait() -> None:
            # Naps grow with the launch's age, so a short one is seen soon and a long one costs few. With
            # none behind it the card idles until it is seen, so they shrink again near its likely end.
            while not slot.collect(results):
                age = time.perf_counter() - started
                nap = min(age / 8, _NAP_FOLLOWED)
                if number == self._launches:
                    nap = min(nap, abs(self._lasted - age) / 2, _NAP_ALONE)
                time.sleep(max(nap, _NAP_LEAST))
            self._lasted = time.perf_counter() - started
            self._free_slots.put(slot)

        return Run(wait)

    def close(self) -> None:
        self._free_slots.close()


class _PortableModule(Module):
    """These APIs do not tell how many threads a card holds, so tuning tries a few grids."""

    def __init__(self, device: PortableDevice, artifact: Artifact, memory: Sequence[Any]) -> None:
        self._device, self._workgroup = device, artifact.threads
        self._executable = device.build(artifact, memory)
        self.cores = device.cores()
        usual = 32 * self.cores
        self.threads = self._whole(usual)
        self.grids = [self._whole(int(usual * scale)) for scale in (0.25, 0.5, 2)]

    def _whole(self, threads: int) -> int:
        return min(max(threads // self._workgroup, 1), self._device.traits.groups) * self._workgroup

    def start(self, tasks: bytearray, results: bytearray, threads: int) -> Run:
        return self._device.run(self._executable, threads // self._workgroup, self._workgroup, tasks, results)
