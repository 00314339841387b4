"""NVIDIA's GPUs, through PTX."""

from math import ceil, gcd

from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine
from powsmith.compiler.render.ptx import PtxWriter
from powsmith.compiler.targets import Form, Target, worth_slicing
from powsmith.compiler.writer import Writer

ONE_PIPE = Machine(wide=False, ternary=True, rotate_add=True, dot_halves=True)
TWO_PIPES = ONE_PIPE._replace(multiplier_pipe=True, dot_load=0.75)
_WARP, _SCHEDULERS = 32, 4
_MOST_WARPS, _WIDE_WARPS = 5, 3  # Of a memory-hard kernel on each scheduler; if it has 64-bit words.
_FEWER_BLOCKS = dict.fromkeys((75, 86, 87, 88), 16)  # That a multiprocessor holds. The others hold 24 or 32.


class PtxTarget(Target):
    def __init__(self, capability: int = 90) -> None:
        """`capability` is 75 for sm_75."""
        self.capability = capability

    def forms(self, kernel: Kernel) -> list[Form]:
        """The fewer threads a multiprocessor holds, the more registers each may have."""
        loads = (0.92, 0.75) if kernel.bits == 64 else (0.75, 0.92)  # The better on an H100 first.
        machines = [*(TWO_PIPES._replace(dot_load=load) for load in loads), ONE_PIPE]
        if self.capability < 70:  # Before Volta, a multiplication is three instructions.
            machines = [ONE_PIPE]
        if kernel.sweeps:
            machine = machines[0] if kernel.team == 1 else ONE_PIPE
            return [self.holding(kernel, Form(machine._replace(frugal=True)), _MOST_WARPS)]
        if worth_slicing(kernel):
            return [Form(ONE_PIPE, 384, roll=1, sliced=4), Form(ONE_PIPE, 512, sliced=2), Form(ONE_PIPE, 512)]
        return [Form(machine, 1024 if kernel.bits == 64 else 512) for machine in machines]

    def holding(self, kernel: Kernel, form: Form, warps: int) -> Form:
        """Warps that the registers cannot hold run in further waves, which should be equally full."""
        wide = kernel.team == 1 and kernel.wide
        waves = ceil(warps / (_WIDE_WARPS if wide else _MOST_WARPS))
        machine = form.machine._replace(short_chains=kernel.team > 1 and warps == 1)
        return form._replace(machine=machine, threads=ceil(warps / waves) * _SCHEDULERS * _WARP)

    def variations(self, kernel: Kernel, best: Form) -> list[Form]:
        if best.sliced:
            return [best._replace(roll=2), best._replace(threads=256)]
        return [best._replace(threads=640 if kernel.bits == 32 else 512)]

    def writer(self, kernel: Kernel, form: Form) -> Writer:
        # Blocks of one warp spread a scratchpad's few lanes evenly.
        threads = _WARP if kernel.sweeps else gcd(form.threads, 256)
        return PtxWriter(threads, min(form.threads // threads, _FEWER_BLOCKS.get(self.capability, 24)))
