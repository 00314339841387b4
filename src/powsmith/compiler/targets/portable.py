"""GPUs of any maker, through OpenCL C or WGSL."""

from math import gcd

from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine
from powsmith.compiler.render.clike import Shape
from powsmith.compiler.render.opencl import OpenClWriter
from powsmith.compiler.render.wgsl import WgslWriter
from powsmith.compiler.targets import Form, Target
from powsmith.compiler.writer import Writer


class PortableTarget(Target):
    votes = False

    def __init__(
        self,
        *,
        int64: bool = True,
        threads: int = 256,
        warp: int = 32,
        software: bool = False,
        nvidia: bool = False,
    ) -> None:
        """`threads` is the most in a workgroup, and `warp` how many run in step."""
        self.int64, self.threads, self.warp = int64, threads, warp
        self.software, self.nvidia = software, nvidia

    def _machines(self, kernel: Kernel) -> list[Machine]:
        whole, pairs = Machine(), Machine(wide=False, wide_add=self.int64)
        if self.software:
            return [whole if self.int64 else pairs]
        machines = [pairs, whole] if self.int64 and kernel.bits == 64 else [pairs]
        if self.nvidia and (kernel.bits == 32 or not self.int64):  # Its compiler fuses logic by itself.
            machines.insert(0, pairs._replace(rotate_add=True, multiplier_pipe=True))
        return machines

    def forms(self, kernel: Kernel) -> list[Form]:
        if kernel.sweeps:
            return [Form(self._machines(kernel)[0], self.warp)]
        threads = min(64 if self.software else 256, self.threads)
        return [Form(machine, threads) for machine in self._machines(kernel)]

    def variations(self, kernel: Kernel, best: Form) -> list[Form]:
        return [best._replace(threads=min(64, self.threads))]

    def _shape(self, kernel: Kernel, form: Form) -> Shape:
        interleave = gcd(form.buffer_lanes, self.warp) if kernel.sweeps else 1
        return Shape(form.threads, form.buffers, form.buffer_lanes, interleave)


class OpenClTarget(PortableTarget):
    def writer(self, kernel: Kernel, form: Form) -> Writer:
        return OpenClWriter(self._shape(kernel, form))


class WgslTarget(PortableTarget):
    """Standard WGSL has no 64-bit integers. wgpu adds them, with the feature "shader-int64"."""

    def _machines(self, kernel: Kernel) -> list[Machine]:
        machines = super()._machines(kernel)
        if self.nvidia and kernel.bits == 64:
            # Enough for the shifts that take one dot product. Without carries, there are more additions.
            machines.append(Machine(wide=False, wide_add=self.int64, dot_load=0.53 if self.int64 else 1.08))
        return machines

    def writer(self, kernel: Kernel, form: Form) -> Writer:
        return WgslWriter(self._shape(kernel, form))
