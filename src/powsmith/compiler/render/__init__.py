"""One renderer for each target."""

from powsmith.compiler.frame import write_search
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine, optimise
from powsmith.compiler.passes.weave import weave
from powsmith.compiler.resumable import write_resumable_search
from powsmith.compiler.writer import Writer


def render(
    kernel: Kernel, machine: Machine, writer: Writer, side: Kernel | None = None, sides: int = 0
) -> None:
    """Optimise the hash for the machine and write the search around it.

    On a CPU, that many `sides` may run beside the vector, each hashing as `side` does.
    """
    outputs = optimise(kernel.outputs, machine)
    if side and sides:
        outputs = weave(outputs, optimise(side.outputs, machine._replace(ternary=False)), sides)
    kernel = Kernel(outputs, kernel.digest, kernel.sliced, sides)
    (write_resumable_search if kernel.sweeps else write_search)(writer, kernel)
