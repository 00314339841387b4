"""A device in another process: `Served` is there, and `Proxy` is here. Only artifacts and arrays travel.

The proxy numbers buffers, modules and runs, so it can name a run in the very next message. Each group of
calls has one thread there, which takes them in order. So a stop follows its start, and neither waits for a
run or a compiler.
"""

import queue
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from powsmith.devices.base import Device, Module, Run
from powsmith.errors import DeviceError
from powsmith.kernels.artifact import Artifact
from powsmith.kernels.plan import DeviceModel

GROUPS = ("start", "wait", "load")


class Served:
    def __init__(self) -> None:
        self.kept: dict[int, Any] = {}
        self._started: dict[int, queue.SimpleQueue[Callable[[], bytearray] | Exception]] = {}

    def open(self, find: Callable[..., Device], *arguments: object) -> None:
        self.device = find(*arguments)
        self.device.open()

    def ask(self, name: str, *arguments: object) -> Any:
        """One of the device's attributes, or the result of one of its methods."""
        member = getattr(self.device, name)
        return member(*arguments) if callable(member) else member

    def allocate(self, buffer: int, size: int) -> None:
        self.kept[buffer] = self.device.allocate(size)

    def touch(self, buffer: int) -> None:
        self.device.touch(self.kept[buffer])

    def release(self, buffer: int) -> None:
        self.device.release(self.kept.pop(buffer))

    def load(self, module: int, artifact: Artifact, memory: Sequence[int]) -> tuple[int, int, Sequence[int]]:
        loaded = self.kept[module] = self.device.load(artifact, [self.kept[buffer] for buffer in memory])
        return loaded.threads, loaded.cores, loaded.grids

    def unload(self, module: int) -> None:
        self.kept.pop(module).close()

    def start(self, run: int, module: int, tasks: bytearray, results: bytearray, threads: int) -> None:
        """Its failure is for `wait` to report."""

        def wait() -> bytearray:
            try:
                started.wait()
            finally:
                del self.kept[run]
            return arrays[1]

        mailbox = self._started.setdefault(run, queue.SimpleQueue())
        arrays = bytearray(tasks), bytearray(results)  # Ray hands them over read-only.
        try:
            started = self.kept[run] = self.kept[module].start(*arrays, threads)
            mailbox.put(wait)
        except Exception as error:  # Whatever the device's library raises.
            mailbox.put(error)

    def stop(self, run: int, offset: int) -> None:
        if (started := self.kept.get(run)) and started.stop:
            started.stop(offset)

    def wait(self, run: int) -> bytearray:
        wait = self._started.setdefault(run, queue.SimpleQueue()).get()  # This call may overtake the start.
        del self._started[run]
        if isinstance(wait, Exception):
            raise wait
        return wait()


class Proxy(Device):
    numbers = count(1)

    @abstractmethod
    def send(self, group: str, method: str, *arguments: object) -> Callable[[], Any]:
        """Call a method of `Served`. The result waits for its answer, and may be dropped."""

    def load(self, artifact: Artifact, memory: Sequence[int] = ()) -> Module:
        return _ProxyModule(self, artifact, memory)

    def models(self, lane_bytes: int, wide: bool = False) -> list[DeviceModel]:
        return list(self.send("load", "ask", "models", lane_bytes, wide)())

    def free_memory(self, asked: int | None) -> int:
        return int(self.send("load", "ask", "free_memory", asked)())

    def allocate(self, size: int) -> int:
        buffer = next(self.numbers)
        self.send("load", "allocate", buffer, size)()
        return buffer

    def touch(self, buffer: int) -> None:
        self.send("load", "touch", buffer)()

    def release(self, buffer: int) -> None:
        with suppress(DeviceError):  # A lost device holds nothing.
            self.send("load", "release", buffer)


class _ProxyModule(Module):
    def __init__(self, device: Proxy, artifact: Artifact, memory: Sequence[int]) -> None:
        self._device, self._number = device, next(device.numbers)
        self.threads, self.cores, self.grids = device.send("load", "load", self._number, artifact, memory)()

    def start(self, tasks: bytearray, results: bytearray, threads: int) -> Run:
        send, run = self._device.send, next(self._device.numbers)
        send("start", "start", run, self._number, tasks, results, threads)
        answer = send("wait", "wait", run)

        def wait() -> None:
            results[:] = answer()

        def stop(offset: int) -> None:
            with suppress(DeviceError):  # Errors are `wait`'s to report.
                send("start", "stop", run, offset)

        return Run(wait, stop if self._device.can_stop else None)

    def close(self) -> None:
        with suppress(DeviceError):
            self._device.send("load", "unload", self._number)
