"""NVIDIA GPUs through the driver API. The driver compiles our PTX, so no toolkit is needed."""

import ctypes
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from cuda.bindings import driver

from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine
from powsmith.compiler.render import render
from powsmith.compiler.render.ptx import NVIDIA, PtxWriter, usual_occupancy
from powsmith.compiler.scratchpad import Scratchpad
from powsmith.compiler.team import QUAD
from powsmith.devices import cache, tuning
from powsmith.devices.base import Device, Limits, Program
from powsmith.devices.board import Board
from powsmith.devices.local import LocalProgram, Run
from powsmith.devices.plan import Appetite, choose
from powsmith.errors import DeviceError, NotEnoughMemory
from powsmith.puzzles import Puzzle
from powsmith.text import show_size

_ARGUMENT_TYPES = (*[ctypes.c_uint64] * 4, ctypes.c_uint32)
_PLAIN = NVIDIA._replace(multiplier_pipe=False, dot_load=0)
_RESERVE = 512 << 20  # Left for the display, the driver and the lanes' state.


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


class _Slot:
    """What one launch in flight needs. With a stream each, the next fills the card as this one ends."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.stream = _call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        flags = driver.CUevent_flags  # Blocking: the waiting thread sleeps.
        self.event = _call(driver.cuEventCreate, flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING)
        self.device, self.host = int(_call(driver.cuMemAlloc, size)), int(_call(driver.cuMemAllocHost, size))
        self.view = memoryview((ctypes.c_char * size).from_address(self.host)).cast("B")

    def close(self) -> None:
        driver.cuMemFree(self.device)
        driver.cuMemFreeHost(self.host)
        driver.cuEventDestroy(self.event)
        driver.cuStreamDestroy(self.stream)


class CudaDevice(Device):
    vendor = 0x10DE

    def __init__(self, index: int) -> None:
        self._handle = _call(driver.cuDeviceGet, index)
        self.name = f"cuda:{index}"
        self.pci = _text(_call(driver.cuDeviceGetPCIBusId, 32, self._handle)).lower()
        attribute = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
        self.processors: int = _call(driver.cuDeviceGetAttribute, attribute, self._handle)
        memory = show_size(_call(driver.cuDeviceTotalMem, self._handle))
        self.description = f"{_text(_call(driver.cuDeviceGetName, 256, self._handle))}, {memory}"
        attribute = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        # The forms worth timing. Before Volta, a multiplication is three instructions.
        modern = _call(driver.cuDeviceGetAttribute, attribute, self._handle) >= 7
        self.machines = [NVIDIA, NVIDIA._replace(dot_load=0.92), _PLAIN] if modern else [_PLAIN]
        self._context: Any = None
        self._control: _Slot | None = None  # Where stop flags are copied from.
        self._free_slots: list[_Slot] = []
        self._stopping = threading.Lock()

    def load(self, puzzle: Puzzle, pad_rows: int, limits: Limits) -> Program:
        if self._context is None:
            # The primary context is shared with whatever else in the process uses CUDA.
            self._context = _call(driver.cuDevicePrimaryCtxRetain, self._handle)
        _call(driver.cuCtxSetCurrent, self._context)
        if self._control is None:  # On a full card this fails, and the next search tries again.
            self._control = _Slot(4)
            self._control.view[:] = (1).to_bytes(4, "little")
        if pad_rows:
            return _PadProgram(self, puzzle, pad_rows, limits)
        kernel = puzzle.trace()
        usual = usual_occupancy(kernel)
        return tuning.fastest(
            (self.description, _call(driver.cuDriverGetVersion), kernel.fingerprint),
            puzzle,
            partial(_CudaProgram, self, kernel),
            self.machines,
            [usual, 640 if usual == 512 else 512],
            self.seconds,
            grids=[0],
        )

    def run(self, function: Any, blocks: int, threads: int, state: int, pad: int, board: Board) -> Run:
        # The results come first, where their alignment is sure.
        split, size = len(board.results), len(board.results) + len(board.tasks)
        if self._free_slots and self._free_slots[-1].size < size:
            self._free_slots.pop().close()
        slot = self._free_slots.pop() if self._free_slots else _Slot(max(2 * size, 1 << 20))
        slot.view[:split], slot.view[split:size] = board.results, board.tasks
        arguments = (slot.device + split, slot.device, state, pad, 1), _ARGUMENT_TYPES
        _call(driver.cuMemcpyHtoDAsync, slot.device, slot.host, size, slot.stream)
        _call(driver.cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, 0, slot.stream, arguments, 0)
        _call(driver.cuMemcpyDtoHAsync, slot.host, slot.device, split, slot.stream)
        _call(driver.cuEventRecord, slot.event, slot.stream)
        running = True

        def wait() -> None:
            nonlocal running
            try:
                _call(driver.cuEventSynchronize, slot.event)
            finally:
                with self._stopping:
                    running = False
                self._free_slots.append(slot)
            board.results[:] = slot.view[:split]

        def stop(index: int) -> None:
            # The copy must have landed before the slot can be used again. Errors are `wait`'s to report.
            with self._stopping:
                if running and (control := self._control):
                    driver.cuCtxPushCurrent(self._context)
                    flag = slot.device + board.stop_offset(index)
                    driver.cuMemcpyHtoDAsync(flag, control.host, 4, control.stream)
                    driver.cuStreamSynchronize(control.stream)
                    driver.cuCtxPopCurrent()

        return Run(wait, stop)

    def close(self) -> None:
        with self._stopping:
            control, self._control = self._control, None
        if self._context is not None:
            for slot in filter(None, (*self._free_slots, control)):
                slot.close()
            driver.cuDevicePrimaryCtxRelease(self._handle)
            self._context, self._free_slots = None, []


def _load_module(ptx: bytes) -> Any:
    log, options = bytearray(8192), driver.CUjit_option
    wanted = [options.CU_JIT_ERROR_LOG_BUFFER, options.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    try:
        return _call(driver.cuModuleLoadDataEx, ptx + b"\0", 2, wanted, [log, len(log)])
    except DeviceError as error:
        raise DeviceError(f"{error}: {_text(log)}") from None


class _CudaProgram(LocalProgram):
    """As many blocks as the card holds at once; each thread strides through the slices."""

    def __init__(self, device: CudaDevice, kernel: Kernel, machine: Machine, occupancy: int) -> None:
        self._device, writer = device, PtxWriter(kernel, occupancy)
        ptx, self._source = cache.built(
            (kernel.fingerprint, machine, occupancy), lambda: render(kernel, machine, writer)
        )
        self._module = _load_module(ptx)
        self._function = _call(driver.cuModuleGetFunction, self._module, b"search")
        self._threads, self.max_rows, self._state, self._pad = writer.threads, self._source.max_rows, 0, 0
        resident = _call(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, self._function, self._threads, 0)
        self._blocks = resident * device.processors
        self.lanes = self._blocks * self._threads

    def spread(self, lanes: int) -> None:
        """The card says how many it holds, so there is no grid to tune."""

    def start(self, board: Board) -> Run:
        return self._device.run(self._function, self._blocks, self._threads, self._state, self._pad, board)

    def close(self) -> None:
        driver.cuModuleUnload(self._module)


class _PadProgram(_CudaProgram):
    """One hash for each thread while memory has room for enough; past that, four threads share each."""

    def __init__(self, device: CudaDevice, puzzle: Puzzle, pad_rows: int, limits: Limits) -> None:
        row_bytes, warps = 4 * puzzle.trace().row_words, 4 * device.processors
        free = max(0, _call(driver.cuMemGetInfo)[0] - _RESERVE)
        # Measured on an H100.
        teams = Appetite(8, 8 * warps, 40 * warps, latency=1.25, step_seconds=5e-7, overlap=1.6)
        alone = Appetite(
            32, 32 * warps, 96 * warps, latency=0.9, step_seconds=7.5e-7, overlap=1.12, store=2.2
        )
        self.plan = plan = choose(teams, pad_rows, row_bytes, free, limits, device.name)
        if plan.lanes >= alone.busy and plan.gap <= Scratchpad.LOCKSTEP_GAP:
            self.plan = plan = choose(alone, pad_rows, row_bytes, free, limits, device.name)
            kernel, machine = puzzle.trace(plan.gap), device.machines[0]
        else:
            kernel, machine = puzzle.trace(plan.gap, QUAD), _PLAIN
        super().__init__(device, kernel, machine, usual_occupancy(kernel))
        self.lanes, self._blocks = plan.lanes, -(-plan.lanes * kernel.team // self._threads)
        pad_bytes = self._blocks * self._threads // kernel.team * plan.lane_bytes
        state_bytes = 4 * self._source.state_words * self._blocks * self._threads
        try:
            self._pad = int(_call(driver.cuMemAlloc, pad_bytes + state_bytes))
        except DeviceError:
            super().close()
            raise
        self._state = self._pad + pad_bytes

    def close(self) -> None:
        driver.cuMemFree(self._pad)
        super().close()
