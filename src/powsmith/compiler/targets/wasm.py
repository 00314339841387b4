"""Kernels as WebAssembly modules. LLVM's object file needs no linker: it imports its memory and stack."""

from powsmith.compiler.assembler import Processor, compile_object
from powsmith.compiler.graph import Node, Op
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.render.llvm import LlvmWriter, vector_type
from powsmith.compiler.targets import Form, Target
from powsmith.compiler.writer import Value, Writer

_EXPORTED = '"wasm-export-name"="search"'
_LONGEST_BLOCK = 1500  # Operations.


class _Writer(LlvmWriter):
    """LLVM's time for WebAssembly grows with the square of a basic block, so long ones are cut."""

    _uncut = 0

    def operation(self, node: Node, args: list[Value]) -> Value | list[Value]:
        self._uncut += 1
        if self._uncut > _LONGEST_BLOCK:
            self._uncut = 0
            # Never taken, which LLVM cannot know. It would join the blocks around a plain jump.
            never = self.let("icmp eq ptr %results, null")
            with self.branch(Value(never, 1)):
                self.call("void", "llvm.debugtrap", [])
        return super().operation(node, args)


class _SimdWriter(_Writer):
    """WebAssembly cannot rotate a vector. It takes two shifts and an OR, except at some distances."""

    def operation(self, node: Node, args: list[Value]) -> Value | list[Value]:
        if node.op is Op.ROTR and args[0].vector:
            # Engines turn a shuffle of 16-bit or wider pieces into one or two instructions. One of single
            # bytes needs a mask, which V8 builds anew at each use: that is slower than the shifts.
            if node.imm % 16 == 0:
                return self._shuffled(args[0], node.imm // 16)
            if node.imm == node.bits - 1:  # More of a CPU's pipes can add than shift.
                word = self.word(args[0])
                return self.value((word + word) | (word >> node.imm))
        return super().operation(node, args)

    def _shuffled(self, value: Value, distance: int) -> Value:
        each = value.bits // 16
        size = self.width * each
        pieces = self.let(f"bitcast {self.typed(value)} to {vector_type(size, 16)}")
        picks = [k - k % each + (k + distance) % each for k in range(size)]
        turned = self.shuffle(size, pieces, "poison", picks, 16)
        whole = self.let(f"bitcast {vector_type(size, 16)} {turned} to {self.type(value.bits, True)}")
        return value._replace(text=whole)


class WasmTarget(Target):
    def __init__(self, simd: bool) -> None:
        self.simd = simd

    def forms(self, kernel: Kernel) -> list[Form]:
        """One 128-bit vector at a time: a second stream would spill the 16 registers of x86.

        Keccak's state spills even so, and engines manage that best with one round in the loop.
        """
        return [Form(roll=1 if kernel.bits == 64 else None)]

    def writer(self, kernel: Kernel, form: Form) -> Writer:
        if self.simd:
            return _SimdWriter(128 // kernel.bits, attributes=_EXPORTED)
        return _Writer(1, attributes=_EXPORTED)

    def assemble(self, text: str, form: Form) -> bytes:
        return compile_object(
            text, Processor("wasm32-unknown-unknown", "mvp", "+simd128" if self.simd else "")
        )
