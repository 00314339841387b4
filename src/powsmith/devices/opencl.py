"""GPUs of any maker through OpenCL 1.2."""

import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyopencl as cl
from platformdirs import user_cache_path

from powsmith.compiler.render.opencl import EXCHANGES
from powsmith.compiler.targets.portable import OpenClTarget
from powsmith.devices import cards
from powsmith.devices.base import Device
from powsmith.devices.portable import PortableDevice, Slot, Traits
from powsmith.errors import DeviceError, NotEnoughMemory
from powsmith.kernels.artifact import Artifact
from powsmith.text import show_size

# NVIDIA's compiler always has something to say. A failed build's log is in its error.
warnings.filterwarnings("ignore", category=cl.CompilerWarning)
_ONE = (1).to_bytes(4, sys.byteorder)
_UNIT_CORES = {cards.NVIDIA: 128, 0x8086: 8, 0x106B: 128}  # In a compute unit; others have about 64.
_NO_ROOM = {
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.INVALID_BUFFER_SIZE,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.OUT_OF_RESOURCES,  # A kernel that crashes gives this too.
}


def discover() -> list[Device]:
    devices = []
    for number, platform in enumerate(cl.get_platforms()):
        with suppress(cl.Error):  # A driver is often installed without its card.
            for place, handle in enumerate(platform.get_devices()):
                if handle.available and handle.compiler_available and handle.endian_little:
                    devices.append(OpenClDevice(handle, number, place))
    devices.sort(key=lambda device: (device.software, device.traits.shares_memory))
    seen = cards.duplicates(((device.vendor, device.software), device.platform) for device in devices)
    for index, (device, duplicate) in enumerate(zip(devices, seen, strict=True)):
        device.name, device.duplicate = f"opencl:{index}", duplicate
    return [*devices]


def _bus_address(handle: Any) -> str | None:
    with suppress(cl.Error, AttributeError):
        if "cl_nv_device_attribute_query" in handle.extensions:
            return cards.bus_address(handle.pci_domain_id_nv, handle.pci_bus_id_nv, handle.pci_slot_id_nv)
        if "cl_amd_device_attribute_query" in handle.extensions:
            place = handle.topology_amd
            return cards.bus_address(0, place.bus & 0xFF, place.device, place.function)
    return None


@contextmanager
def _failures(allocating: bool = False) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        kind = NotEnoughMemory if allocating and error.code in _NO_ROOM else DeviceError
        raise kind(str(error)) from error


def _buffer(queue: Any, flags: int, size: int) -> Any:
    buffer = cl.Buffer(queue.context, flags, size)
    cl.enqueue_copy(queue, buffer, _ONE)  # Drivers find the memory only at a buffer's first use.
    return buffer


class _Slot(Slot):
    """Each has its own queue, so that the next launch fills the card as this one ends."""

    def __init__(self, context: Any, size: int) -> None:
        self.size, self._queue = size, cl.CommandQueue(context)
        self._tasks, self._results = (
            _buffer(self._queue, cl.mem_flags.READ_ONLY, size),
            _buffer(self._queue, cl.mem_flags.READ_WRITE, size),
        )

    def start(self, executable: Any, groups: int, threads: int, tasks: bytearray, results: bytearray) -> None:
        with _failures():
            arrays = (self._tasks, tasks), (self._results, results)
            # The events keep the arrays alive, and would wait if they were dropped.
            self._uploads = [cl.enqueue_copy(self._queue, *pair, is_blocking=False) for pair in arrays]
            for index, (buffer, _) in enumerate(arrays):
                executable.set_arg(index, buffer)
            self._event = cl.enqueue_nd_range_kernel(self._queue, executable, (groups * threads,), (threads,))
            self._queue.flush()

    def collect(self, results: bytearray) -> bool:
        with _failures():
            status = self._event.command_execution_status
            if status < 0:
                reason = cl.status_code.to_string(status, "status %d")  # type: ignore[operator]
                raise DeviceError(f"its kernel failed: {reason}")
            if status != cl.command_execution_status.COMPLETE:
                return False
            # Only now: NVIDIA's driver spins in a read that is queued behind a kernel, blocking or not.
            cl.enqueue_copy(self._queue, results, self._results)
        return True


class OpenClDevice(PortableDevice):
    def __init__(self, handle: Any, platform: int, place: int) -> None:
        super().__init__()
        self._handle, self.platform, self.aliases = handle, platform, [f"opencl:{platform}.{place}"]
        self._context: Any = None
        model, driver = handle.name.strip(), handle.platform.name.strip()
        self.description = f"{model}, {show_size(handle.global_mem_size)} ({driver}, {self.aliases[0]})"
        self.software = not handle.type & cl.device_type.GPU  # Intel's FPGA emulator is an ACCELERATOR.
        self.vendor = cards.vendor(handle.vendor_id, f"{handle.vendor} {model}")
        self.pci = _bus_address(handle)
        shares_memory = self.software
        with suppress(cl.Error):  # Deprecated since OpenCL 2.
            shares_memory |= bool(handle.host_unified_memory)
        self.identity = f"{model} {driver} {handle.driver_version} {handle.max_compute_units}"
        self.traits = Traits(
            groups=1 << (8 if self.software else 20),  # PoCL compiles a kernel again for a large grid.
            buffer_bytes=handle.max_mem_alloc_size,
            buffers=min(16, max(1, handle.global_mem_size // handle.max_mem_alloc_size + 1)),
            cores=handle.max_compute_units * (8 if self.software else _UNIT_CORES.get(self.vendor, 64)),
            unit=1 if self.software else cards.warp(self.vendor),
            shares_memory=shares_memory,
        )
        self.target = OpenClTarget(
            int64=handle.profile == "FULL_PROFILE" or "cles_khr_int64" in handle.extensions,
            threads=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
            warp=self.traits.unit,
            software=self.software,
            nvidia=self.vendor == cards.NVIDIA,
            exchange=self._exchange(),
        )

    def _exchange(self) -> str | None:
        names = [name for name in EXCHANGES if name in self._handle.extensions.split()]
        return names[0] if names and not self.software and self.vendor in cards.WIDE_WARPS else None

    def open(self) -> None:
        if self._context is None:
            try:
                tempfile.TemporaryFile(dir=user_cache_path("pytools", ensure_exists=True)).close()
            except OSError:  # pyopencl makes no kernel at all unless it can write there, or is told not to.
                cl._PYOPENCL_NO_CACHE = True
            with _failures():
                self._context = cl.Context([self._handle])

    def free_memory(self, asked: int | None) -> int:
        total: int = self._handle.global_mem_size
        return min(super().free_memory(asked), total * 63 // 64)

    def likely_free(self, asked: int | None) -> int:
        if "cl_amd_device_attribute_query" in self._handle.extensions:
            with suppress(cl.Error):
                return int(self._handle.global_free_memory_amd[0]) * 1024 * 7 // 8
        return asked or int(self._handle.global_mem_size) // 2

    def allocate(self, size: int) -> Any:
        with _failures(allocating=True):
            return _buffer(cl.CommandQueue(self._context), cl.mem_flags.READ_WRITE, size)

    def release(self, buffer: Any) -> None:
        buffer.release()

    def build(self, artifact: Artifact, memory: Sequence[Any]) -> Any:
        text = artifact.code.decode()
        # Optimising the longest kernels for a CPU takes PoCL ten times as long as the rest of the build.
        hurried = self.software and bool(memory) and text.count("\n") > 20_000
        options = ["-w", "-cl-opt-disable"] if hurried else ["-w"]
        if "cl_khr_subgroups" in text:
            options.append("-cl-std=CL3.0" if "OpenCL 3" in self._handle.version else "-cl-std=CL2.0")
        with _failures():
            program = cl.Program(self._context, text)
            # pyopencl's own cache has no bound, and does not ask who wrote it. Drivers keep theirs.
            program.build(options, cache_dir=False)  # type: ignore[arg-type]
            kernel = cl.Kernel(program, "search")
            for index, argument in enumerate([_ONE, *memory], 2):
                kernel.set_arg(index, argument)
        return kernel

    def slot(self, size: int) -> Slot:
        with _failures(allocating=True):
            return _Slot(self._context, size)

    def close(self) -> None:
        super().close()
        self._context = None
