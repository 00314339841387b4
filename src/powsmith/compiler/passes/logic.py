"""Fuse bitwise operations into instructions that compute any function of three words."""

from collections.abc import Sequence

from powsmith.compiler.graph import Node, Op, meaning
from powsmith.compiler.passes.rewrite import cost_class, rewrite, use_counts
from powsmith.compiler.simplify import make

_BITWISE = frozenset({Op.AND, Op.OR, Op.XOR, Op.NOT})
_COLUMNS = (0xF0, 0xCC, 0xAA)  # The truth tables of a, b and c themselves.


def _truth_table(node: Node, columns: dict[Node, int]) -> int:
    if node not in columns:
        columns[node] = meaning(node.op)(8, 0xFF, None, *(_truth_table(arg, columns) for arg in node.args))
    return columns[node]


def fuse_logic(roots: Sequence[Node]) -> list[Node]:
    uses = use_counts(roots)
    # For each bitwise node, the sets of at most three nodes that it is a function of, with the number of
    # instructions that it then takes in all. A shared node's cost is spread over its users.
    cuts: dict[Node, dict[frozenset[Node], float]] = {}

    def within(node: Node, arg: Node) -> bool:
        return arg in cuts and cost_class(arg) == cost_class(node)

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        if node.op not in _BITWISE or node.bits == 1:
            return None
        sets: list[frozenset[Node]] = [frozenset()]
        for arg in node.args:
            choices = [frozenset([arg]), *(cuts[arg] if within(node, arg) else ())]
            sets = [union for so_far in sets for choice in choices if len(union := so_far | choice) <= 3]
        costs = {
            leaves: 1 + sum(min(cuts[leaf].values()) / uses[leaf] for leaf in leaves if within(node, leaf))
            for leaves in sets
        }
        best = sorted(costs, key=lambda leaves: round(costs[leaves], 6))[:8]
        cuts[node] = {leaves: costs[leaves] for leaves in best}
        if best[0] == set(node.args):
            return None
        leaves = sorted(best[0], key=lambda leaf: (-cost_class(leaf), leaf.serial))
        table = _truth_table(node, dict(zip(leaves, _COLUMNS, strict=False)))
        padded = [*leaves, leaves[0], leaves[0]][:3]
        return make(Op.LOGIC, node.bits, tuple(new[leaf] for leaf in padded), table)

    return rewrite(roots, rule)
