"""Fuse bitwise operations into instructions that compute any function of three words."""

from collections.abc import Sequence

from powsmith.compiler.graph import Node, Op, meaning, ordered
from powsmith.compiler.passes.rewrite import cost_class, rewrite, use_counts
from powsmith.compiler.simplify import make

_BITWISE = frozenset({Op.AND, Op.OR, Op.XOR, Op.NOT})
_COLUMNS = (0xF0, 0xCC, 0xAA)  # The truth tables of a, b and c themselves.


def _truth_table(node: Node, columns: dict[Node, int]) -> int:
    if node not in columns:
        columns[node] = meaning(node.op)(8, 0xFF, None, *(_truth_table(arg, columns) for arg in node.args))
    return columns[node]


def fuse_logic(roots: Sequence[Node], frugal: bool = False) -> list[Node]:
    """`frugal` fuses nothing that other operations need anyway, which would only keep its inputs alive."""
    uses, nodes = use_counts(roots), ordered(roots)
    needed = {arg for node in nodes if node.op not in _BITWISE for arg in node.args} if frugal else set()
    # NVIDIA's assembler can crash at a fused operation that is compared with zero. It fuses those by itself.
    compared = {arg for node in nodes if node.op is Op.EQ for arg in node.args}
    # For each bitwise node, the sets of at most three nodes that it is a function of, with the number of
    # instructions that it then needs before its own. A shared node's cost is spread over its users.
    cuts: dict[Node, dict[frozenset[Node], float]] = {}

    def within(node: Node, arg: Node) -> bool:
        return arg in cuts and arg not in needed and cost_class(arg) == cost_class(node)

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        if node.op not in _BITWISE or node.bits == 1 or node in compared:
            return None
        costs: dict[frozenset[Node], float] = {frozenset(): 0}
        for arg in node.args:
            choices = (
                {frozenset([arg]): 1 + min(cuts[arg].values()), **cuts[arg]} if within(node, arg) else {}
            )
            joined = [
                (so_far | leaves, cost + more / uses[arg])
                for so_far, cost in costs.items()
                for leaves, more in (choices or {frozenset([arg]): 0}).items()
            ]
            costs = {}
            for leaves, cost in joined:
                if len(leaves) <= 3:
                    costs[leaves] = min(cost, costs.get(leaves, cost))
        best = sorted(costs, key=lambda leaves: round(costs[leaves], 6))[:8]
        cuts[node] = {leaves: costs[leaves] for leaves in best}
        if best[0] == set(node.args):
            return None
        inputs = sorted(best[0], key=lambda leaf: (-cost_class(leaf), leaf.serial))
        table = _truth_table(node, dict(zip(inputs, _COLUMNS, strict=False)))
        padded = [*inputs, inputs[0], inputs[0]][:3]
        return make(Op.LOGIC, node.bits, tuple(new[leaf] for leaf in padded), table)

    return rewrite(roots, rule)
