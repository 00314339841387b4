"""The table in which a workgroup keeps the step stage's values, an entry for each row of the search.

In a sliced kernel the entries belong to a team's members instead.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from powsmith.compiler.graph import STEP, Node, Op, ordered
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.passes.rewrite import cost_class
from powsmith.compiler.words import Word, halves, join, select
from powsmith.compiler.writer import Deferred, Writer


def _pieces(word: Word) -> Sequence[Word]:
    """The table holds only 32-bit words."""
    if word.bits == 1:
        return [select(word, 1, 0)]
    return halves(word) if word.bits == 64 else [word]


def _whole(bits: int, pieces: Iterator[Word]) -> Word:
    first = next(pieces)
    if bits == 1:
        return first != 0
    return join(first, next(pieces)) if bits == 64 else first


def _handed_on(roots: Sequence[Node], early: set[Node]) -> list[Node]:
    """The early nodes that the roots' later work reads."""
    needed = [arg for node in ordered(roots, early) for arg in node.args]
    return [node for node in dict.fromkeys([*needed, *roots]) if node in early]


class RowTable:
    def __init__(self, kernel: Kernel) -> None:
        early = {node for node in kernel.nodes if cost_class(node) == STEP}
        self.hot = _handed_on(kernel.filters, early)
        self._values = list(dict.fromkeys([*self.hot, *_handed_on(kernel.tests, early)]))
        self._pieces = [piece for node in self._values for piece in _pieces(Word(node))]
        # An odd number of quads, so that threads that read different entries keep to different banks.
        self.stride = 4 * (-(-len(self._pieces) // 4) | 1)

    def store(self, writer: Writer, start: Word) -> None:
        writer.compute([piece.node for piece in self._pieces])
        writer.store_row(start, self._pieces)

    def offer(self, writer: Writer, start: Word) -> None:
        """From here on, the values come from this entry. Each quad is loaded where it is first needed."""
        pieces = []
        for offset in range(0, len(self._pieces), 4):
            quad = Node(Op.INPUT, 0)
            writer.known[quad] = Deferred(partial(writer.load_quad, start, offset))
            pieces += [Word(Node(Op.PICK, 32, (quad,), place)) for place in range(4)]
        unused = iter(pieces)
        for node in self._values:
            writer.known[node] = Deferred(partial(writer.value, _whole(node.bits, unused)))
