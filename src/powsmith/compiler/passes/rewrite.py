"""What all passes are made of: rebuild a graph node by node."""

from collections import Counter
from collections.abc import Callable, Sequence

from powsmith.compiler.graph import ALWAYS_PER_LANE, JOB, OUTSIDE_LOOPS, Node, ordered
from powsmith.compiler.simplify import COMMUTATIVE, make

# Given an old node and the new form of all earlier ones, its replacement, or None to keep it.
Rule = Callable[[Node, dict[Node, Node]], Node | None]


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on new arguments. Its stage follows from theirs, unless it has one of its own."""
    own_stage = node.stage if not args or node.op in ALWAYS_PER_LANE else 0
    return make(node.op, node.bits, tuple(args), node.imm, own_stage)


def rewrite(roots: Sequence[Node], rule: Rule) -> list[Node]:
    new: dict[Node, Node] = {}
    for node in ordered(roots):
        new[node] = rule(node, new) or rebuilt(node, [new[arg] for arg in node.args])
    return [new[root] for root in roots]


def use_counts(roots: Sequence[Node]) -> Counter[Node]:
    return Counter([*roots, *(arg for node in ordered(roots) for arg in node.args)])


def cost_class(node: Node) -> int:
    """How often a node is computed. Once a job is as good as never, so constants share that class, 0.

    Within a loop, all that depends on its variables is computed equally often.
    """
    return node.stage & ~(OUTSIDE_LOOPS if node.stage > OUTSIDE_LOOPS else JOB)


def deduplicate(roots: Sequence[Node]) -> list[Node]:
    """Compute each distinct value once."""
    table: dict[object, Node] = {}

    def rule(old: Node, new: dict[Node, Node]) -> Node:
        node = rebuilt(old, [new[arg] for arg in old.args])
        args = frozenset(node.args) if node.op in COMMUTATIVE else node.args
        return table.setdefault((node.op, node.bits, args, node.imm), node)

    return rewrite(roots, rule)
