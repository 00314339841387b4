"""CPUs, through LLVM."""

from powsmith.compiler.assembler import Processor, compile_assembly, compile_object
from powsmith.compiler.choices import FED_ROUNDS, ROUNDS
from powsmith.compiler.graph import LANE
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine
from powsmith.compiler.render.llvm import LlvmWriter
from powsmith.compiler.render.streams import StreamsWriter
from powsmith.compiler.targets import Form, Target

AVX512 = Processor("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx2,+avx512f")
_UNROLLED_NODES, _STREAMED_NODES = 3000, 10_000  # The most for which two streams usually win on Zen 5.


class CpuTarget(Target):
    def __init__(self, processor: Processor) -> None:
        self.processor = processor

    @property
    def features(self) -> frozenset[str]:  # type: ignore[override]
        return self.processor.flags

    def forms(self, kernel: Kernel) -> list[Form]:
        machine = Machine(ternary="avx512f" in self.features)
        vectorised = self._width(kernel, 1) > 1
        one = Form(machine._replace(keeps_order=vectorised, frugal=vectorised))
        if kernel.sweeps or kernel.digest:
            return [one]
        forms = [one, one._replace(vectors=2)]
        # Two unrolled streams may outgrow the cache of decoded instructions.
        if FED_ROUNDS in kernel.offered:
            forms.append(one._replace(vectors=2, roll=8))
        if ROUNDS in kernel.offered:
            forms.append(one._replace(roll=1))
        if any(check.stage & LANE for check in kernel.checks):  # Scalar lanes may run past the last nonce.
            return forms
        if kernel.offered & self.features:
            return [*forms, *(Form(machine, vectors=0, scalars=lanes - 1) for lanes in (3, 4, 6))]
        return [*forms, one._replace(scalars=1)]

    def favourite(self, kernel: Kernel) -> Form:
        """Zen 5 needs a second stream to fill its vector units. Keccak's would not fit the registers."""
        one, size = self.forms(kernel)[0], len(kernel.nodes)
        zen5 = self.processor.name == "znver5" and "avx512f" in self.features
        if not zen5 or ROUNDS in kernel.offered or size > _STREAMED_NODES:
            return one
        rolled = FED_ROUNDS in kernel.offered and size > _UNROLLED_NODES
        return one._replace(vectors=2, roll=8 if rolled else None)

    def variations(self, kernel: Kernel, best: Form) -> list[Form]:
        """If a second vector won, the vector units were waiting for results, and may still be."""
        return [best._replace(vectors=3)] if best.vectors == 2 else []

    def _width(self, kernel: Kernel, vectors: int) -> int:
        if kernel.digest:  # One hash, with the least delay.
            return kernel.team
        return max(1, vectors * self.processor.vector_bits // kernel.bits)

    def writer(self, kernel: Kernel, form: Form) -> LlvmWriter:
        if form.vectors > 1 and kernel.team == 1:
            return StreamsWriter(self._width(kernel, 1), form.vectors)
        return LlvmWriter(self._width(kernel, form.vectors), form.streaming)

    def assemble(self, text: str, form: Form) -> bytes:
        return compile_object(text, self.processor, form.machine.keeps_order)


class AssemblyTarget(CpuTarget):
    """Text that is right on any system: Windows has no red zone, and grows a stack only page by page."""

    def writer(self, kernel: Kernel, form: Form) -> LlvmWriter:
        writer = super().writer(kernel, form)
        writer.attributes += ' noredzone "probe-stack"="inline-asm"'
        if form.vectors > 1 and "avx512f" in self.features:  # Streams win on Zen, and only if ordered for it.
            writer.attributes += ' "tune-cpu"="znver4"'
        return writer

    def assemble(self, text: str, form: Form) -> bytes:
        return compile_assembly(text, self.processor, form.machine.keeps_order)
