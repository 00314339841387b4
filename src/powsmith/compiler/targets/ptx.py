"""NVIDIA's GPUs, through PTX."""

from math import gcd

from powsmith.compiler.graph import OUTSIDE_LOOPS, Op, loop_parts, ordered
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine
from powsmith.compiler.render.ptx import PtxWriter
from powsmith.compiler.targets import Form, Target, worth_slicing
from powsmith.compiler.writer import Writer

ONE_PIPE = Machine(wide=False, ternary=True, rotate_add=True, dot_halves=True)
TWO_PIPES = ONE_PIPE._replace(multiplier_pipe=True, dot_load=0.75)
_WARP, _SCHEDULERS = 32, 4
_FEWER_BLOCKS = dict.fromkeys((75, 86, 87, 88), 16)  # That a multiprocessor holds. The others hold 24 or 32.


def _rotates_by_bytes(kernel: Kernel) -> bool:
    steps = ordered([node for sweep in kernel.sweeps for node in loop_parts(sweep)[2]])
    return any(node.op is Op.ROTR and node.stage > OUTSIDE_LOOPS and node.imm % 8 == 0 for node in steps)


class PtxTarget(Target):
    def __init__(self, capability: int = 90) -> None:
        """`capability` is 75 for sm_75."""
        self.capability = capability

    def forms(self, kernel: Kernel) -> list[Form]:
        """The fewer threads a multiprocessor holds, the more registers each may have."""
        # Before Volta, a multiplication is three instructions.
        machines = [TWO_PIPES, TWO_PIPES._replace(dot_load=0.92), ONE_PIPE]
        machines = machines if self.capability >= 70 else [ONE_PIPE]
        if kernel.sweeps:
            if kernel.team > 1:
                return [Form(ONE_PIPE, 640)]
            machine = machines[0] if _rotates_by_bytes(kernel) else ONE_PIPE
            return [Form(machine, self.rounds(kernel) * _SCHEDULERS * _WARP)]
        forms = [Form(machine, 1024 if kernel.bits == 64 else 512) for machine in machines]
        if worth_slicing(kernel):
            return [Form(ONE_PIPE, 384, roll=1, sliced=4), Form(ONE_PIPE, 512, sliced=2), Form(ONE_PIPE, 512)]
        return forms

    def rounds(self, kernel: Kernel) -> int:
        """Dot products do rotations by whole bytes cheaply. Without those, a further round gains more."""
        return 3 if _rotates_by_bytes(kernel) else 4

    def variations(self, kernel: Kernel, best: Form) -> list[Form]:
        if best.sliced:
            return [best._replace(roll=2), best._replace(threads=256)]
        return [best._replace(threads=640 if kernel.bits == 32 else 512)]

    def writer(self, kernel: Kernel, form: Form) -> Writer:
        # Blocks of one warp spread a scratchpad's few lanes evenly.
        threads = _WARP if kernel.sweeps else gcd(form.threads, 256)
        return PtxWriter(threads, min(form.threads // threads, _FEWER_BLOCKS.get(self.capability, 24)))
