"""The calls into wgpu. Only a process that may die should open a device with them."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import wgpu
from wgpu.backends.wgpu_native import ffi, lib

from powsmith.compiler.layout import Status
from powsmith.compiler.targets.portable import WgslTarget
from powsmith.devices import cards, host
from powsmith.devices.portable import PortableDevice, Slot, Traits
from powsmith.errors import DeviceError, NotEnoughMemory
from powsmith.kernels.artifact import Artifact
from powsmith.kernels.plan import DeviceModel

_BACKENDS = ("Vulkan", "Metal", "D3D12")  # The best first. OpenGL follows.
_INT64, _SUBGROUPS = "shader-int64", ["subgroup", "subgroup-barrier"]
_MOST_USEFUL = 40 << 30  # Past 43 GiB, random reads through NVIDIA's Vulkan get up to 60 times slower.
_GUESSED_FREE = 1 << 30  # WebGPU tells nothing of a card's memory, and going past it may swap.
_USE = wgpu.BufferUsage
_listing = threading.Lock()


def _rank(options: Sequence[str], value: str) -> int:
    return options.index(value) if value in options else len(options)


def adapters() -> list[Any]:
    """In an order that is the same in every process.

    They are listed once and kept. Freeing one of OpenGL's aborts the process if another thread is listing or
    freeing one, and the garbage collector may free it on any thread.
    """
    with _listing:
        return _listed()


@cache
def _listed() -> list[Any]:
    # Mesa's layer that orders adapters by display prints errors where there is none.
    quiet = {} if "NODEVICE_SELECT" in os.environ else {"NODEVICE_SELECT": "1"}
    os.environ.update(quiet)
    try:
        found = wgpu.gpu.enumerate_adapters_sync()
    finally:
        for name in quiet:
            os.environ.pop(name, None)
    return sorted(found, key=lambda adapter: _rank(_BACKENDS, adapter.info["backend_type"]))


def _wants_int64() -> bool:
    setting = os.environ.get("POWSMITH_WEBGPU_INT64", "").strip() or "1"
    if setting not in ("0", "1"):
        raise DeviceError(f"POWSMITH_WEBGPU_INT64 is {setting!a}: use 0 or 1")
    return setting == "1"


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except wgpu.GPUError as error:
        kind = NotEnoughMemory if isinstance(error, wgpu.GPUOutOfMemoryError) else DeviceError
        raise kind(re.sub(r"^\w+ Error\s+Caused by:\s+", "", str(error))) from error


def _layout(gpu: Any, kinds: Sequence[str]) -> Any:
    stage = wgpu.ShaderStage.COMPUTE
    return gpu.create_bind_group_layout(
        entries=[
            {"binding": k, "visibility": stage, "buffer": {"type": kind}} for k, kind in enumerate(kinds)
        ]
    )


def _bind(gpu: Any, layout: Any, buffers: Sequence[Any]) -> Any:
    entries = [{"binding": k, "resource": {"buffer": buffer}} for k, buffer in enumerate(buffers)]
    return gpu.create_bind_group(layout=layout, entries=entries)


_mapped: dict[int, str] = {}  # By buffer, once its mapping has ended: why it failed, or "".


@ffi.callback("void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)")  # type: ignore[untyped-decorator]
def _on_mapped(status: int, message: Any, buffer: Any, _: Any) -> None:
    said = ffi.string(message.data, min(message.length, 1000)) if message.data else b""
    failure = f"{said.decode(errors='replace')} (status {status})"
    _mapped[int(ffi.cast("uintptr_t", buffer))] = "" if status == lib.WGPUMapAsyncStatus_Success else failure


class _Slot(Slot):
    """Results are mapped through wgpu's C interface.

    Its Python one starts a thread that waits for the newest launch instead of the oldest, and holds up
    submissions meanwhile, so the card would idle after every second launch.
    """

    def __init__(self, gpu: Any, layout: Any, size: int) -> None:
        self.size, self._gpu = size, gpu
        self._tasks, self._results, self._readable = (
            gpu.create_buffer(size=size, usage=_USE.STORAGE | _USE.COPY_DST),
            gpu.create_buffer(size=size, usage=_USE.STORAGE | _USE.COPY_DST | _USE.COPY_SRC),
            gpu.create_buffer(size=size, usage=_USE.MAP_READ | _USE.COPY_DST),
        )
        one = gpu.create_buffer(size=16, usage=_USE.UNIFORM | _USE.COPY_DST)
        gpu.queue.write_buffer(one, 0, (1).to_bytes(4, "little"))
        self._group = _bind(gpu, layout, [self._tasks, self._results, one])
        self._handle = self._readable._internal
        self._key = int(ffi.cast("uintptr_t", self._handle))
        request = {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": _on_mapped}
        self._request = ffi.new("WGPUBufferMapCallbackInfo *", request | {"userdata1": self._handle})

    def start(self, executable: Any, groups: int, threads: int, tasks: bytearray, results: bytearray) -> None:
        (pipeline, memory), queue, size = executable, self._gpu.queue, len(results)
        with _failures():
            queue.write_buffer(self._tasks, 0, tasks)
            queue.write_buffer(self._results, 0, results)
            encoder = self._gpu.create_command_encoder()
            work = encoder.begin_compute_pass()
            work.set_pipeline(pipeline)
            work.set_bind_group(0, self._group)
            work.set_bind_group(1, memory)
            work.dispatch_workgroups(groups)
            work.end()
            encoder.copy_buffer_to_buffer(self._results, 0, self._readable, 0, size)
            queue.submit([encoder.finish()])
        _mapped.pop(self._key, None)
        lib.wgpuBufferMapAsync(self._handle, lib.WGPUMapMode_Read, 0, size, self._request[0])

    def collect(self, results: bytearray) -> bool:
        if self._key not in _mapped:
            lib.wgpuDevicePoll(self._gpu._internal, False, ffi.NULL)
        failure, size = _mapped.pop(self._key, None), len(results)
        if failure is None:
            return False
        if failure:
            raise DeviceError(f"its results cannot be read: {failure}")
        with _failures():  # A lost device drops its buffers. This then raises, where reading would abort.
            self._gpu.queue.write_buffer(self._tasks, 0, bytes(4))
        results[:] = ffi.buffer(lib.wgpuBufferGetConstMappedRange(self._handle, 0, size), size)
        lib.wgpuBufferUnmap(self._handle)
        if results[4 * Status.CUT_SHORT]:
            raise DeviceError("its driver ended a loop early: one hash has too many iterations for it")
        return True


class DirectDevice(PortableDevice):
    target: WgslTarget
    seconds = 0.025  # Each launch costs the host a millisecond.

    def __init__(self, adapter: Any) -> None:
        super().__init__()
        info, limits = adapter.info, adapter.limits
        self._adapter, self.backend = adapter, info["backend_type"]
        self._gpu: Any = None
        self.description = f"{info['device']} ({self.backend})"
        self.software = info["adapter_type"] == "CPU"
        self.vendor = cards.vendor(info["vendor_id"], f"{info['vendor']} {info['device']}")
        known = cards.nvidia_cards() if self.vendor == cards.NVIDIA else []
        alike = [card.pci for card in known if card.name == info["device"]]
        self.pci = alike[0] if len(alike) == 1 else None
        shares_memory = info["adapter_type"] != "DiscreteGPU" and not known
        self.identity = f"{self.description} {info['description']} {wgpu.__version__}"
        self.iterations = 65535 if "llvmpipe" in info["device"] else None
        self.traits = Traits(
            groups=limits["max-compute-workgroups-per-dimension"],
            buffer_bytes=min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"], 1 << 31),
            buffers=min(limits["max-storage-buffers-per-shader-stage"] - 5, 96),
            cores=8 * host.cores() if self.software else 1024 if shares_memory else 4096,
            unit=8 if self.software else cards.warp(self.vendor),
            shares_memory=shares_memory,
        )
        wide = self.vendor in cards.WIDE_WARPS or "llvmpipe" in info["device"]
        self.target = WgslTarget(
            int64=_wants_int64() and _INT64 in adapter.features,
            threads=min(
                limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]
            ),
            warp=self.traits.unit,
            software=self.software,
            nvidia=self.vendor == cards.NVIDIA,
            exchange="subgroup" if wide and set(_SUBGROUPS) <= adapter.features else None,
        )

    def open(self) -> None:
        if self._gpu is None:
            features = [
                *([_INT64] if self.target.int64 else []),
                *(_SUBGROUPS if self.target.exchange else []),
            ]
            self._gpu = self._adapter.request_device_sync(required_features=features)
            self._arrays_layout = _layout(self._gpu, ["read-only-storage", "storage", "uniform"])

    def models(self, lane_bytes: int, wide: bool = False) -> list[DeviceModel]:
        *teams, whole = super().models(lane_bytes, wide)
        unit = self.target.pad_unit
        return [*teams, whole._replace(unit=unit, busy=whole.busy - whole.busy % unit)]

    def free_memory(self, asked: int | None) -> int:
        return min(super().free_memory(asked), asked or _MOST_USEFUL)

    def likely_free(self, asked: int | None) -> int:
        return asked or _GUESSED_FREE

    def allocate(self, size: int) -> Any:
        with _failures():
            return self._gpu.create_buffer(size=size, usage=_USE.STORAGE)

    def release(self, buffer: Any) -> None:
        buffer.destroy()
        lib.wgpuDevicePoll(self._gpu._internal, False, ffi.NULL)  # Which is when the memory is given back.

    def build(self, artifact: Artifact, memory: Sequence[Any]) -> Any:
        gpu, text = self._gpu, artifact.code.decode()
        with _failures():
            tables = gpu.create_buffer_with_data(data=artifact.tables or bytes(4), usage=_USE.STORAGE)
            layout = _layout(gpu, ["read-only-storage", *["storage"] * len(memory)])
            pipeline = gpu.create_compute_pipeline(
                layout=gpu.create_pipeline_layout(bind_group_layouts=[self._arrays_layout, layout]),
                compute={"module": gpu.create_shader_module(code=text), "entry_point": "search"},
            )
            return pipeline, _bind(gpu, layout, [tables, *memory])

    def slot(self, size: int) -> Slot:
        with _failures():
            return _Slot(self._gpu, self._arrays_layout, size)
