"""NVIDIA's driver for machines without a card. Memory is the host's, and a Nano kernel is `hashlib`."""

import ctypes
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from cuda.bindings import driver

from tests.engine.fakes import honest, pieces, write_answers

OK = driver.CUresult.CUDA_SUCCESS


class Stream:
    def __init__(self):
        self._thread = ThreadPoolExecutor(1)
        self.put(lambda: None)

    def put(self, function, *arguments):
        self.last = self._thread.submit(function, *arguments)
        return (OK,)


class Driver:
    """Calls that it does not define succeed, and give 1."""

    def __init__(self):
        self.answer, self.failure = honest, None
        self.launches = Counter()  # By the thread that made them.
        self.going = threading.Event()  # While it is clear, kernels do not end.
        self.going.set()
        self.held, self.most_pinned = {}, 1 << 40  # The size of each buffer, and 0 for each stream.
        self._buffers, self._copied = [], {}

    def __getattr__(self, name):
        return getattr(driver, name) if name.startswith("CU") else lambda *_: (OK, 1)

    def cuDeviceGetName(self, *_):
        return OK, b"a stand-in"

    def cuDeviceGetAttribute(self, attribute, _):
        return OK, 8 if "MAJOR" in attribute.name else 1

    def cuMemAlloc(self, size):
        self._buffers.append(ctypes.create_string_buffer(size))
        address = ctypes.addressof(self._buffers[-1])
        self.held[address] = size
        return OK, address

    def cuMemAllocHost(self, size):
        return (
            self.cuMemAlloc(size) if size <= self.most_pinned else (driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY,)
        )

    def cuMemFree(self, address):
        del self.held[address]

    def cuMemcpyHtoDAsync(self, to, source, size, stream):
        self._copied[stream] = size
        return stream.put(ctypes.memmove, to, source, size)

    cuDeviceGetPCIBusId, cuMemcpyDtoHAsync = cuDeviceGetName, cuMemcpyHtoDAsync
    cuMemFreeHost = cuStreamDestroy = cuMemFree

    def cuLinkComplete(self, _):
        return OK, b"a cubin", 7

    def cuStreamCreate(self, _):
        stream = Stream()
        self.held[stream] = 0
        return OK, stream

    def cuStreamQuery(self, stream):
        return (self.failure or (OK if stream.last.done() else driver.CUresult.CUDA_ERROR_NOT_READY),)

    def cuStreamSynchronize(self, stream):
        stream.last.result()
        return (self.failure or OK,)

    def cuEventCreate(self, _):
        return OK, SimpleNamespace()

    def cuEventRecord(self, event, stream):
        event.last = stream.last
        return (OK,)

    cuEventSynchronize = cuStreamSynchronize

    def cuLaunchKernel(self, *arguments):
        stream, ((tasks, results, *_), _), _ = arguments[-3:]
        self.launches[threading.current_thread()] += 1
        memory = memoryview((ctypes.c_char * self._copied[stream]).from_address(results)).cast("B")
        return stream.put(self._kernel, memory[tasks - results :], memory[: tasks - results])

    def _kernel(self, tasks, results):
        self.going.wait()
        write_answers(self.answer, list(pieces(tasks)), results)
