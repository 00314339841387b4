"""Order the operations by how long a chain still hangs on each.

A specification finishes one quarter round before it starts the next. In this order the independent ones
advance together, which a CPU's small window for vector instructions cannot arrange by itself.
"""

from collections.abc import Sequence
from itertools import pairwise

from powsmith.compiler.graph import Node, Op, having, loop_parts, ordered
from powsmith.compiler.passes.rewrite import rebuilt


def schedule(roots: Sequence[Node]) -> list[Node]:
    nodes = ordered(roots)
    needs = {node: node.args for node in nodes}
    for sweep in having(nodes, Op.SWEEP):  # Its loads and stores keep their order.
        for earlier, later in pairwise(loop_parts(sweep)[3]):
            needs[later] += (earlier,)
    height = dict.fromkeys(nodes, 0)
    for node in reversed(nodes):
        if node.op is Op.STORE and all(word.op is Op.CARRIED for word in node.args[2:]):
            height[node] += len(nodes)  # First of all, so that its words need not be kept for it.
        for needed in needs[node]:
            height[needed] = max(height[needed], height[node] + (node.op is not Op.PICK))
    highest = max(height.values()) + 1
    for node in nodes:
        # Nothing hangs on a store or a prefetch, so it follows right on what it needs. Constants come first.
        if node.op in (Op.CONST, Op.STORE, Op.PREFETCH):
            height[node] = min((height[needed] for needed in needs[node]), default=highest)
    new: dict[Node, Node] = {}
    for node in sorted(nodes, key=lambda node: -height[node]):
        new[node] = rebuilt(node, [new[arg] for arg in node.args])
    return [new[root] for root in roots]
