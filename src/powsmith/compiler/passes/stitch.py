"""Stitch extra hashes into a vector kernel, for the parts of a CPU that its vector code leaves idle.

Such lanes are scalar: they run on the integer units, or on special instructions. A core overlaps only what
is near in the code, so their operations are spread evenly between those of the vector.
"""

import math
from collections.abc import Sequence

from powsmith.compiler.graph import LANE, STEP, Node, Op, ordered
from powsmith.compiler.kernel import NONCE
from powsmith.compiler.passes.rewrite import deduplicate, rebuilt

_MOST_AT_ONCE = 6  # More would not fit the registers; they follow in further waves.
_MAIN = -1  # In the place of a scalar lane's number.


def scalar_nonce(number: int) -> tuple[str, int]:
    """The name of a scalar lane's input."""
    return NONCE, number


def _progress(roots: Sequence[Node]) -> dict[Node, float]:
    """For each node, the share of the filter's innermost work that comes before it. The test comes last."""
    innermost = LANE | (roots[0].stage & STEP)
    done, before = 0, {}
    for node in ordered(roots[:1]):
        before[node] = done
        if node.stage & innermost == innermost:
            done += 1
    before |= dict.fromkeys(ordered(roots, before), done)
    return {node: count / (done or 1) for node, count in before.items()}


def stitch(main: Sequence[Node], scalar: Sequence[Node], scalars: int) -> list[Node]:
    """The roots: `main`, then `scalars` copies of `scalar`, each with a nonce of its own."""
    waves = math.ceil(scalars / _MOST_AT_ONCE)
    timeline: list[tuple[float, int, Node]] = [(time, _MAIN, node) for node, time in _progress(main).items()]
    for node, time in _progress(scalar).items():
        timeline += [((copy * waves // scalars + time) / waves, copy, node) for copy in range(scalars)]
    new: dict[tuple[int, Node], Node] = {}
    for _, copy, node in sorted(timeline, key=lambda entry: entry[0]):
        if copy != _MAIN and node.op is Op.INPUT and node.imm == NONCE:
            new[copy, node] = Node(Op.INPUT, 32, (), scalar_nonce(copy), LANE)
        else:
            new[copy, node] = rebuilt(node, [new[copy, arg] for arg in node.args])
    copies = [(_MAIN, main), *((copy, scalar) for copy in range(scalars))]
    return deduplicate([new[copy, root] for copy, roots in copies for root in roots])
