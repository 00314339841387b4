"""The CPU as a device."""

import ctypes
import mmap
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from powsmith.compiler.assembler import host
from powsmith.compiler.layout import Header
from powsmith.compiler.targets.cpu import CpuTarget
from powsmith.compiler.team import QUAD
from powsmith.devices.base import Device, Module, Run
from powsmith.devices.cpu.code import Code
from powsmith.devices.cpu.pool import Call, Pool
from powsmith.devices.host import cores, pad_budget, scratchpads
from powsmith.errors import NotEnoughMemory
from powsmith.kernels.artifact import Artifact
from powsmith.kernels.launch import set_header
from powsmith.kernels.plan import DeviceModel

_POINTERS = [ctypes.c_void_p] * 4
_HOLDING_GIL, _WITHOUT_GIL = ctypes.PYFUNCTYPE(None, *_POINTERS), ctypes.CFUNCTYPE(None, *_POINTERS)
_PAGE, _HUGE_PAGE = 4096, 2 << 20
_MADV_POPULATE_WRITE = 23
_NEAR_BYTES = 2 << 20  # A scratchpad up to this size stays in a cache near its core.
_CACHE_BYTES = 16 << 20
_OPERATIONS_FOR_A_HELPER = 1 << 24  # About 0.1 ms. Less would be done before a further thread has woken.


def _address(buffer: bytearray | mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


class Memory:
    """Pages that cost nothing until touched; huge ones where there are any, as lines are read at random."""

    def __init__(self, size: int, spare: int) -> None:
        private = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
        try:
            self.pages = mmap.mmap(-1, size + spare + _HUGE_PAGE, **private)
        except OSError as error:
            raise NotEnoughMemory(f"cpu needs {size} bytes, and the system refused them: {error}") from error
        scratchpads[id(self.pages)] = self.pages
        with suppress(AttributeError, OSError):
            self.pages.madvise(mmap.MADV_HUGEPAGE)
        self.size, self.start = size, -(-_address(self.pages) // _HUGE_PAGE) * _HUGE_PAGE

    def part(self, number: int, parts: int) -> int:
        """Where one thread's share starts. No two threads have a page in common."""
        return self.start + number * -(-self.size // parts // _PAGE) * _PAGE

    def fill(self, byte: int) -> None:
        ctypes.memset(self.start, byte, self.size)


class _CpuModule(Module):
    def __init__(self, device: "CpuDevice", artifact: Artifact, memory: Sequence[Memory]) -> None:
        self._device, self._width, self._memory = device, artifact.threads, memory
        self._code: Code | None = Code(artifact.code, "search")
        self._address = self._code.address
        self._holding_gil, self._without_gil = _HOLDING_GIL(self._address), _WITHOUT_GIL(self._address)
        self._in_use = threading.Lock()
        self._in_long_use = threading.Lock()  # Apart, so that a brief run waits for no long one.
        self.threads = 12 * max(artifact.threads, 4)  # Which every form's lanes divide, or nearly.
        self.cores = artifact.threads * device.threads

    def start(self, tasks: bytearray, results: bytearray, threads: int) -> Run:
        device, shared = self._device, (self._address, _address(tasks), _address(results))
        if self._memory:
            vectors, (state, pad) = threads // self._width, self._memory
            working = min(device.threads, vectors)
            set_header(tasks, Header.GROUPS, vectors // working)
            calls = [(*shared, state.part(k, working), pad.part(k, working)) for k in range(working)]
        else:
            calls = [(*shared, 0, 0)] * device.hashing_threads
        return Run(device.run(calls), lambda offset: results.__setitem__(offset, 1))

    def run_here(self, tasks: bytearray, results: bytearray, threads: int, operations: float) -> bool:
        arguments = _address(tasks), _address(results), 0, 0
        if operations:
            return self._run_with_helpers(arguments, int(operations / _OPERATIONS_FOR_A_HELPER))
        with self._in_use:
            if not self._code or self._memory:
                return False
            self._holding_gil(*arguments)
        return True

    def _run_with_helpers(self, arguments: tuple[int, int, int, int], helpers: int) -> bool:
        pool = self._device.pool
        if not pool or self._memory or self._in_long_use.locked():
            return False
        with self._in_long_use:
            calls = [(self._address, *arguments)] * min(helpers, self._device.hashing_threads - 1)
            return bool(self._code) and pool.run_beside(partial(self._without_gil, *arguments), calls)

    def close(self) -> None:
        with self._in_long_use, self._in_use:
            code, self._code = self._code, None
        if code:
            code.close()


class CpuDevice(Device):
    name, is_host = "cpu", True
    turn_seconds = 0.02  # A new job discards the slice under way.
    target: CpuTarget

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or cores()
        self.seconds = 0.02 + 2e-4 * self.threads / cores()  # Each thread must get to work within a launch.
        processor = host()
        plural = "s" if self.threads > 1 else ""
        self.description = f"{processor.name}, {processor.instruction_set}, {self.threads} thread{plural}"
        self.target = CpuTarget(processor)
        self.pool: Pool | None = None

    @property
    def hashing_threads(self) -> int:
        return max(1, self.threads - 1) if self.leaves_a_core else self.threads

    def open(self) -> None:
        self.pool = self.pool or Pool(self.threads)

    def run(self, calls: Sequence[Call]) -> Callable[[], None]:
        assert self.pool
        return self.pool.start(calls)

    def load(self, artifact: Artifact, memory: Sequence[Memory] = ()) -> Module:
        return _CpuModule(self, artifact, memory)

    def models(self, lane_bytes: int, wide: bool = False) -> list[DeviceModel]:
        width = self.target.processor.vector_bits // 32
        # A second vector for each thread computes while the first one's lines arrive from memory.
        vectors = 2 if width * lane_bytes > _NEAR_BYTES else 1
        busy = width * self.threads
        return [
            DeviceModel(width, busy, vectors * busy, latency=0.4, step_seconds=2e-7, cache_bytes=_CACHE_BYTES)
        ]

    def free_memory(self, asked: int | None) -> int:
        return pad_budget(asked)

    def allocate(self, size: int) -> Memory:
        return Memory(size, spare=_PAGE * self.threads)

    def touch(self, buffer: Memory) -> None:
        """Mapping the pages can take longer than a batch. In pieces, as this holds the GIL."""
        with suppress(OSError, ValueError):  # Before Linux 5.14, or released meanwhile.
            for start in range(0, len(buffer.pages), _HUGE_PAGE) if sys.platform == "linux" else ():
                buffer.pages.madvise(_MADV_POPULATE_WRITE, start, _HUGE_PAGE)

    def release(self, buffer: Memory) -> None:
        buffer.pages.close()

    def close(self) -> None:
        pool, self.pool = self.pool, None
        if pool:
            pool.close()


class SingleHash(CpuDevice):
    """One hash at a time, with the least delay, on the thread that waits for it."""

    def __init__(self) -> None:
        super().__init__(threads=1)

    def open(self) -> None:
        """It has no threads."""

    def run(self, calls: Sequence[Call]) -> Callable[[], None]:
        [(address, *arguments)] = calls
        return lambda: _WITHOUT_GIL(address)(*arguments)

    def models(self, lane_bytes: int, wide: bool = False) -> list[DeviceModel]:
        return [DeviceModel(1, 1, 1, latency=0.4, step_seconds=2e-7, team=QUAD)]
