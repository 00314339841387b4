"""One renderer for each target."""

from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine, optimise
from powsmith.compiler.passes.stitch import stitch
from powsmith.compiler.resumable import write_resumable_search
from powsmith.compiler.search_loop import write_search
from powsmith.compiler.writer import Writer


def render(
    kernel: Kernel, machine: Machine, writer: Writer, scalar: Kernel | None = None, scalars: int = 0
) -> None:
    """Optimise the hash for the machine and write the search around it.

    On a CPU, that many `scalars` may run beside the vector, each hashing as `scalar` does.
    """
    outputs = optimise(kernel.outputs, machine)
    if scalar and scalars:
        outputs = stitch(outputs, optimise(scalar.outputs, machine._replace(ternary=False)), scalars)
    kernel = Kernel(outputs, kernel.digest, kernel.sliced, scalars)
    (write_resumable_search if kernel.sweeps else write_search)(writer, kernel)
