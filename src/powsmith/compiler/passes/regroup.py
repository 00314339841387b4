"""Regroup sums by stage, so that the terms known early are added early.

`(job + lane) + constant` becomes `(job + constant) + lane`: one addition per hash instead of two.
Precomputed rounds and schedule words come from this. Chains of XOR and OR are treated alike.
"""

from collections.abc import Sequence
from functools import reduce

from powsmith.compiler.graph import LANE, Node, Op
from powsmith.compiler.passes.rewrite import cost_class, rewrite, use_counts
from powsmith.compiler.simplify import make

_ASSOCIATIVE = frozenset({Op.ADD, Op.XOR, Op.OR})
_MOST_TERMS = 32  # Bounds the work on a long chain; one longer than this is regrouped in pieces.


def regroup(roots: Sequence[Node]) -> list[Node]:
    uses = use_counts(roots)
    # For each chain, its terms: at most one from each cheaper stage, then those of its own.
    chains: dict[Node, list[Node]] = {}

    def opens(chain: Node, part: Node) -> bool:
        if part.op is not chain.op or cost_class(part) != cost_class(chain):
            return False
        terms = chains[part]
        # A shared sum stays for its other users. Repeating it is free only if it is `early + one term`.
        return len(terms) < _MOST_TERMS if uses[part] == 1 else len(terms) == 2 and early(chain, terms[0])

    def early(chain: Node, term: Node) -> bool:
        return cost_class(term) != cost_class(chain)

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        if node.op not in _ASSOCIATIVE:
            return None

        def combine(terms: Sequence[Node]) -> Node:
            return reduce(lambda x, y: make(node.op, node.bits, (x, y)), terms)

        opened = [chains[arg] if opens(node, arg) else [new[arg]] for arg in node.args]
        for side, arg in enumerate(node.args):
            # Opening a shared sum pays only when its early term has another to merge with.
            if uses[arg] > 1 and not any(early(node, term) for term in opened[1 - side]):
                opened[side] = [new[arg]]
        groups: dict[int, list[Node]] = {}
        for term in sorted(opened[0] + opened[1], key=lambda term: (term.op is not Op.CONST, term.serial)):
            groups.setdefault(cost_class(term), []).append(term)
        own = groups.pop(cost_class(node), [])
        if 0 in groups and len(groups) > 1:
            # The job's terms join those of another early stage: of the step if possible, as steps are few.
            host = min((stage for stage in groups if stage), key=lambda stage: (stage & LANE, stage))
            groups[host].insert(0, combine(groups.pop(0)))
        chains[node] = [combine(terms) for terms in groups.values()] + own
        return combine(chains[node])

    return rewrite(roots, rule)
