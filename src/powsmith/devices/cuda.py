"""NVIDIA GPUs through the driver API. The driver compiles our PTX, so no toolkit is needed."""

import ctypes
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from cuda.bindings import driver

from powsmith.compiler.targets.ptx import PtxTarget
from powsmith.devices import cards
from powsmith.devices.base import Device, Module, Run
from powsmith.devices.host import pad_budget
from powsmith.devices.slots import FreeSlots
from powsmith.errors import DeviceError, NotEnoughMemory
from powsmith.kernels.artifact import Artifact
from powsmith.kernels.plan import DeviceModel
from powsmith.text import show_size

_ARGUMENT_TYPES = (*[ctypes.c_uint64] * 4, ctypes.c_uint32)
_CORES = 128  # Of a multiprocessor: a warp for each of its four schedulers.
_RESERVE = 512 << 20  # Left for the display, the driver and the lanes' state.
_NAP = 2e-5  # Seconds between looks at a launch that somebody is waiting for.
_SPIN = 1.5e-4  # Seconds before the first nap. Any nap takes longer than the shortest launches do.
_CALLER_NAPS, _WORKER_NAPS = 0.1, 0.004  # For so many seconds: a caller then gives up, and a worker sleeps.


def _call(function: Callable[..., Any], *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status:
        error = NotEnoughMemory if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else DeviceError
        raise error(f"{function.__name__}: {status.name}")
    return results[0] if len(results) == 1 else results


def _text(raw: bytes | bytearray) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace").strip()


def discover() -> list[Device]:
    _call(driver.cuInit, 0)
    return [CudaDevice(index) for index in range(_call(driver.cuDeviceGetCount))]


class _Grid(NamedTuple):
    function: Any
    blocks: int
    threads: int  # In each.
    memory: Sequence[int]


class _Slot:
    """What one launch in flight needs. With a stream each, the next fills the card as this one ends."""

    def __init__(self, size: int) -> None:
        self.size = size
        flags = driver.CUevent_flags  # Blocking: the waiting thread sleeps.
        with ExitStack() as undo:
            self.stream = _call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
            undo.callback(driver.cuStreamDestroy, self.stream)
            self.event = _call(
                driver.cuEventCreate, flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING
            )
            undo.callback(driver.cuEventDestroy, self.event)
            self.device = int(_call(driver.cuMemAlloc, size))
            undo.callback(driver.cuMemFree, self.device)
            self.host = int(_call(driver.cuMemAllocHost, size))
            undo.callback(driver.cuMemFreeHost, self.host)
            self._undo = undo.pop_all()
        self.view = memoryview((ctypes.c_char * size).from_address(self.host)).cast("B")

    def start(self, grid: _Grid, tasks: bytearray, results: bytearray) -> None:
        # The results come first, where their alignment is sure.
        split, size = len(results), len(results) + len(tasks)
        self.view[:split], self.view[split:size] = results, tasks
        arguments = (self.device + split, self.device, *grid.memory, 1), _ARGUMENT_TYPES
        shape = grid.blocks, 1, 1, grid.threads, 1, 1
        _call(driver.cuMemcpyHtoDAsync, self.device, self.host, size, self.stream)
        _call(driver.cuLaunchKernel, grid.function, *shape, 0, self.stream, arguments, 0)
        _call(driver.cuMemcpyDtoHAsync, self.host, self.device, split, self.stream)

    def busy(self) -> bool:
        if driver.cuStreamQuery(self.stream)[0] == driver.CUresult.CUDA_ERROR_NOT_READY:
            return True
        _call(driver.cuStreamQuery, self.stream)
        return False

    def ends_by(self, deadline: float) -> bool:
        """It naps, since a thread that sleeps for a millisecond wakes slowly."""
        naps_from = time.perf_counter() + _SPIN
        while self.busy():
            if (now := time.perf_counter()) > deadline:
                return False
            if now > naps_from:
                time.sleep(_NAP)
        return True

    def close(self) -> None:
        self._undo.close()


class CudaDevice(Device):
    vendor = cards.NVIDIA
    least_turn_seconds = 0.008

    def __init__(self, index: int) -> None:
        self._handle = _call(driver.cuDeviceGet, index)
        self.name = f"cuda:{index}"
        self.pci = _text(_call(driver.cuDeviceGetPCIBusId, 32, self._handle)).lower()
        self.processors = self._attribute("MULTIPROCESSOR_COUNT")
        memory = show_size(_call(driver.cuDeviceTotalMem, self._handle))
        self.description = f"{_text(_call(driver.cuDeviceGetName, 256, self._handle))}, {memory}"
        self.identity = f"{self.description} {_call(driver.cuDriverGetVersion)}"
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.target = PtxTarget(10 * major + minor)
        self._context: Any = None
        self._control: _Slot | None = None  # Where stop flags are copied from.
        self._free_slots = FreeSlots(_Slot, 1 << 20)
        self._busy_slots: set[_Slot] = set()
        self._stopping = threading.Lock()
        self._callers: _Slot | None = None  # For `run_here`.
        self.borrowed = threading.Lock()  # Held while a caller's thread launches, and to close what it uses.

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call(driver.cuDeviceGetAttribute, attribute, self._handle))

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Each of the engine's threads has a current context of its own."""
        _call(driver.cuCtxSetCurrent, self._context)
        return _call(function, *arguments)

    def open(self) -> None:
        if self._context is None:
            # The primary context is shared with whatever else in the process uses CUDA.
            self._context = _call(driver.cuDevicePrimaryCtxRetain, self._handle)
        if self._control is None:  # On a full card this fails, and the next search tries again.
            _call(driver.cuCtxSetCurrent, self._context)
            self._callers = self._callers or _Slot(1 << 17)
            self._control = _Slot(4)
            self._control.view[:] = (1).to_bytes(4, "little")

    def load(self, artifact: Artifact, memory: Sequence[int] = ()) -> Module:
        return _CudaModule(self, artifact, memory)

    def models(self, lane_bytes: int, wide: bool = False) -> list[DeviceModel]:
        if lane_bytes >= 128 << 10:  # With many warps, a turn is long enough to hold just one sweep.
            warps = 15
        elif lane_bytes > 16 << 10 or (lane_bytes <= 4 << 10 and not wide):
            warps = 3
        else:  # Here an H100 is up to a third slower with three.
            warps = 2
        return cards.models_in_step(4 * self.processors, 32, most_warps=warps)

    def free_memory(self, asked: int | None) -> int:
        if self._attribute("INTEGRATED"):  # Its memory is the host's.
            return pad_budget(asked)
        return max(0, int(self.call(driver.cuMemGetInfo)[0]) - _RESERVE)

    def allocate(self, size: int) -> int:
        return int(self.call(driver.cuMemAlloc, size))

    def release(self, buffer: int) -> None:
        self.call(driver.cuMemFree, buffer)

    def run_here(self, grid: _Grid, tasks: bytearray, results: bytearray) -> bool:
        """Needs `borrowed`. A launch that is given up, or left by Ctrl-C, keeps the slot until it ends."""
        if not (slot := self._callers) or len(tasks) + len(results) > slot.size:
            return False
        try:  # Ctrl-C strikes after a call, and never before it.
            driver.cuCtxPushCurrent(self._context)  # The caller may use CUDA too.
            if slot.busy():
                return False
            slot.start(grid, tasks, results)
            if not slot.ends_by(time.perf_counter() + _CALLER_NAPS):
                return False
        finally:
            driver.cuCtxPopCurrent()
        results[:] = slot.view[: len(results)]
        return True

    def run(self, grid: _Grid, tasks: bytearray, results: bytearray) -> Run:
        _call(driver.cuCtxSetCurrent, self._context)
        slot = self._free_slots.take(len(results) + len(tasks))
        try:
            slot.start(grid, tasks, results)
            _call(driver.cuEventRecord, slot.event, slot.stream)
        except DeviceError:
            slot.close()
            raise
        running, stopped, control = True, False, self._control
        assert control
        # A plain launch on an idle card may be a short search. A long one always has a launch ahead.
        naps = not self._busy_slots and not any(grid.memory)
        deadline = time.perf_counter() + _WORKER_NAPS
        self._busy_slots.add(slot)

        def wait() -> None:
            nonlocal running
            try:
                _call(driver.cuCtxSetCurrent, self._context)
                if not (naps and slot.ends_by(deadline)):
                    _call(driver.cuEventSynchronize, slot.event)
            finally:
                with self._stopping:
                    running = False
            if stopped:  # The flag must have landed before the slot is used again.
                _call(driver.cuStreamSynchronize, control.stream)
            results[:] = slot.view[: len(results)]
            self._busy_slots.discard(slot)
            self._free_slots.put(slot)

        def stop(offset: int) -> None:
            """It waits for nothing, so a hung card cannot hold up a cancel. Errors are `wait`'s to report."""
            nonlocal stopped
            with self._stopping:
                if running and self._control is control:
                    stopped = True
                    try:
                        driver.cuCtxPushCurrent(self._context)
                        driver.cuMemcpyHtoDAsync(slot.device + offset, control.host, 4, control.stream)
                        driver.cuStreamQuery(control.stream)  # Windows sends work off only when asked.
                    finally:
                        driver.cuCtxPopCurrent()

        return Run(wait, stop)

    def close(self) -> None:
        with self.borrowed, self._stopping:
            spare, self._control, self._callers = (self._control, self._callers), None, None
        if self._context is not None:
            driver.cuCtxSetCurrent(self._context)
            self._free_slots.close()
            for slot in filter(None, (*self._busy_slots, *spare)):  # A failed launch's is still busy.
                slot.close()
            driver.cuDevicePrimaryCtxRelease(self._handle)
            self._context, self._busy_slots = None, set()


def _assembled(device: CudaDevice, ptx: bytes) -> bytes:
    """Loading PTX would do this too, but would hold up every launch meanwhile.

    The linker makes relocatable code, so count a kernel's instructions with `ptxas --compile-only`.
    """
    log, options = bytearray(8192), driver.CUjit_option
    wanted = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    linker = device.call(driver.cuLinkCreate, 2, wanted, [log, len(log)])
    try:
        kind = driver.CUjitInputType.CU_JIT_INPUT_PTX
        _call(driver.cuLinkAddData, linker, kind, ptx + b"\0", len(ptx) + 1, b"search", 0, [], [])
        return ctypes.string_at(*_call(driver.cuLinkComplete, linker))
    except DeviceError as error:
        raise type(error)(f"{error}: {_text(log)}") from None
    finally:
        driver.cuLinkDestroy(linker)


class _CudaModule(Module):
    """Its grid is as many blocks as the card holds at once."""

    def __init__(self, device: CudaDevice, artifact: Artifact, memory: Sequence[int]) -> None:
        self._device, self._block, self._memory = device, artifact.threads, memory or (0, 0)
        self._module = device.call(driver.cuModuleLoadData, _assembled(device, artifact.code))
        self._function = _call(driver.cuModuleGetFunction, self._module, b"search")
        resident = _call(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, self._function, self._block, 0)
        self.threads = resident * device.processors * self._block
        self.cores = _CORES * device.processors

    def _grid(self, threads: int) -> _Grid:
        return _Grid(self._function, threads // self._block, self._block, self._memory)

    def start(self, tasks: bytearray, results: bytearray, threads: int) -> Run:
        return self._device.run(self._grid(threads), tasks, results)

    def run_here(self, tasks: bytearray, results: bytearray, threads: int, operations: float) -> bool:
        if self._device.borrowed.locked():
            return False
        with self._device.borrowed:
            return self._function is not None and self._device.run_here(self._grid(threads), tasks, results)

    def close(self) -> None:
        with self._device.borrowed:
            self._function = None
        self._device.call(driver.cuModuleUnload, self._module)
