"""A `Target` for each instruction set: its writer, and the forms that a kernel may take there."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from powsmith.compiler.choices import SLICING
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine
from powsmith.compiler.writer import Writer


class Form(NamedTuple):
    """One way to compile a kernel. All forms find the same solutions."""

    machine: Machine = Machine()
    threads: int = 0  # In a GPU's workgroup; for PTX, on one multiprocessor.
    vectors: int = 1  # That a CPU thread hashes at once. With none, it has only scalar lanes.
    scalars: int = 0  # Scalar lanes beside the first lane or the vectors. They may use special instructions.
    roll: int | None = None  # Rounds in a loop's body; see `loops.rounds`.
    sliced: int = 0  # The bits of each 64-bit word that one thread holds; see `passes.slicing`.
    # The rest comes from the memory plan.
    gap: int = 1
    team: int = 1
    halves: bool = False
    streaming: bool = False  # Scratchpad lines are written past the caches.
    buffers: int = 1  # That the scratchpad is split over.
    buffer_lanes: int = 0  # In each of them, if there are several.


class Target(ABC):
    """Its attributes are part of the cache's key, and it may be sent to another process."""

    features: frozenset[str] = frozenset()  # That a hash's special instructions may use.
    votes = True  # Whether lanes that run in step can take a branch together.

    @abstractmethod
    def forms(self, kernel: Kernel) -> list[Form]:
        """The forms worth timing. The first is the default, and must work on every such device."""

    def favourite(self, kernel: Kernel) -> Form:
        """The one of `forms` that is likely to win, even if it takes longer to compile than the first."""
        return self.forms(kernel)[0]

    def holding(self, kernel: Kernel, form: Form, warps: int) -> Form:
        """A memory-hard kernel's form, where memory allows each scheduler that many warps."""
        return form

    def variations(self, kernel: Kernel, best: Form) -> list[Form]:
        """Further forms, worth timing now that this one leads."""
        return []

    @abstractmethod
    def writer(self, kernel: Kernel, form: Form) -> Writer: ...

    def assemble(self, text: str, form: Form) -> bytes:
        """What a driver loads."""
        return text.encode()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"


def worth_slicing(kernel: Kernel) -> bool:
    """Words of 32 bits would leave half of a team idle."""
    return SLICING in kernel.offered and kernel.bits == 64


def named(name: str) -> Target:
    """A typical target of a language, for a machine that may lack the device. LLVM is for AVX-512."""
    if name == "llvm":
        from powsmith.compiler.targets.cpu import AVX512, CpuTarget

        return CpuTarget(AVX512)
    if name == "ptx":
        from powsmith.compiler.targets.ptx import PtxTarget

        return PtxTarget()
    from powsmith.compiler.targets.portable import OpenClTarget, WgslTarget

    if name == "opencl":
        return OpenClTarget(software=True)
    if name == "wgsl":
        return WgslTarget(int64=False, threads=64)
    raise ValueError(f"unknown target {name!a}: use llvm, ptx, opencl or wgsl")
