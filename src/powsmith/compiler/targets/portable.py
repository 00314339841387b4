"""GPUs of any maker, through OpenCL C or WGSL."""

from math import gcd

from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine
from powsmith.compiler.render.clike import Shape
from powsmith.compiler.render.opencl import OpenClWriter
from powsmith.compiler.render.wgsl import WgslWriter
from powsmith.compiler.targets import Form, Target, worth_slicing
from powsmith.compiler.writer import Writer


class PortableTarget(Target):
    def __init__(
        self,
        *,
        int64: bool = True,
        threads: int = 256,
        warp: int = 32,
        software: bool = False,
        nvidia: bool = False,
        exchange: str | None = None,
    ) -> None:
        """`threads` is the most in a workgroup, and `warp` how many run in step.

        `exchange` names the way in which eight or more of those can trade words, if there is one.
        """
        self.int64, self.threads, self.warp = int64, threads, warp
        self.software, self.nvidia, self.exchange = software, nvidia, exchange
        self.votes = exchange is not None

    def _machines(self, kernel: Kernel) -> list[Machine]:
        whole, pairs = Machine(), Machine(wide=False, wide_add=self.int64)
        if self.software:
            return [whole if self.int64 else pairs]
        machines = [pairs, whole] if self.int64 and kernel.bits == 64 else [pairs]
        if self.nvidia and kernel.bits == 32:  # Its compiler fuses logic by itself.
            machines.insert(0, pairs._replace(rotate_add=True, multiplier_pipe=True))
        return machines

    def forms(self, kernel: Kernel) -> list[Form]:
        if kernel.sweeps:
            return [Form(self._machines(kernel)[-1], self.warp)]
        threads = min(64 if self.software else 256, self.threads)
        forms = [Form(machine, threads) for machine in self._machines(kernel)]
        if self.exchange and not self.software and worth_slicing(kernel):
            sliced = Form(Machine(wide=False, wide_add=self.int64), min(128, self.threads), roll=1, sliced=4)
            # Elsewhere it may need more registers or more threads in step than there are.
            forms.insert(0 if self.nvidia else len(forms), sliced)
            forms.append(sliced._replace(sliced=2, roll=2))
        return forms

    def variations(self, kernel: Kernel, best: Form) -> list[Form]:
        smaller = best._replace(threads=min(64, self.threads))
        return [smaller, best._replace(roll=2)] if best.sliced else [smaller]

    def _shape(self, kernel: Kernel, form: Form) -> Shape:
        buffer_lanes = form.buffer_lanes * kernel.team
        interleave = gcd(buffer_lanes, self.warp) if kernel.sweeps else 1
        return Shape(form.threads, form.buffers, buffer_lanes, interleave, self.exchange)


class OpenClTarget(PortableTarget):
    def writer(self, kernel: Kernel, form: Form) -> Writer:
        return OpenClWriter(self._shape(kernel, form))


class WgslTarget(PortableTarget):
    """Standard WGSL has no 64-bit integers. wgpu adds them, with the feature "shader-int64"."""

    @property
    def pad_unit(self) -> int:
        """Lanes that should share a buffer of the scratchpad, where each lane is one thread."""
        return 4 * self.warp if self.nvidia and self.exchange else self.warp

    def holding(self, kernel: Kernel, form: Form, warps: int) -> Form:
        """A scheduler's only warp hides no wait, and waits less if its multiprocessor uses one buffer."""
        return form._replace(threads=self.pad_unit) if form.team == 1 and warps == 1 else form

    def _machines(self, kernel: Kernel) -> list[Machine]:
        machines = super()._machines(kernel)
        if kernel.bits != 64 or not self.nvidia:
            return machines
        if self.int64:  # Enough dot products for the shifts that take one each.
            return [*machines, Machine(wide=False, dot_load=0.53)]
        return [Machine(wide=False, wide_add=False, multiply_carry=True), *machines]

    def writer(self, kernel: Kernel, form: Form) -> Writer:
        return WgslWriter(self._shape(kernel, form))
