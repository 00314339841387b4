"""Machine instructions over groups of four words, which a hash may use where the device has them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from powsmith.compiler.graph import Node, Op
from powsmith.compiler.words import Word


class Instruction(NamedTuple):
    """`name` is an LLVM intrinsic, an opcode or "move". `meaning` computes the same from plain words."""

    name: str
    meaning: Callable[..., Sequence[Word]]

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *quads: Sequence[Word]) -> list[Word]:
        nodes = tuple(word.node for quad in quads for word in quad)
        if all(node.op is Op.CONST for node in nodes):
            return list(self.meaning(*quads))
        result = Node(Op.NATIVE, 0, nodes, self)
        return [Word(Node(Op.PICK, 32, (result,), place)) for place in range(4)]


# Gathers four words where they are computed, instead of where they are used, which may be a hotter place.
as_quad = Instruction("move", lambda a: a)
add_quads = Instruction("add", lambda a, b: [x + y for x, y in zip(a, b, strict=True)])
