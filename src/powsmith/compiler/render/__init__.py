"""One renderer for each target."""

from typing import NamedTuple

from powsmith.compiler.frame import write_search
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes import Machine, optimise
from powsmith.compiler.resumable import write_resumable_search
from powsmith.compiler.writer import Writer


class Source(NamedTuple):
    text: str
    max_rows: int  # Of one task.
    state_words: int  # That each lane keeps between launches.


def render(kernel: Kernel, machine: Machine, writer: Writer) -> Source:
    """Optimise the hash for the machine and write the search around it."""
    kernel = Kernel(optimise(kernel.outputs, machine), kernel.digest)
    (write_resumable_search if kernel.sweeps else write_search)(writer, kernel)
    return Source(writer.source(), writer.max_rows if kernel.has_rows else 1, writer.state_words)
