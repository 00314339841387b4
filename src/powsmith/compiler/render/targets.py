"""Each target's usual form, for showing a kernel on a machine that may lack the device."""

from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine
from powsmith.compiler.writer import Writer


def default_target(name: str, kernel: Kernel) -> tuple[Machine, Writer]:
    """LLVM is shown for AVX-512."""
    match name:
        case "llvm":
            from powsmith.compiler.render.llvm import LlvmWriter

            return Machine(ternary=True), LlvmWriter(512 // kernel.bits)
        case "ptx":
            from powsmith.compiler.render.ptx import NVIDIA, PtxWriter

            return NVIDIA, PtxWriter(kernel)
        case "opencl":
            from powsmith.compiler.render import clike, opencl

            return Machine(), opencl.OpenClWriter(clike.Shape())
        case "wgsl":
            from powsmith.compiler.render import clike, wgsl

            return wgsl.PAIRS, wgsl.WgslWriter(clike.Shape())
    raise ValueError(f"unknown target {name!a}")
