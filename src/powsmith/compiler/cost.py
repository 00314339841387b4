"""What a hash costs, in operations. A loop may be counted by the job's data, so each job has its own cost."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from powsmith.compiler.graph import LANE, LOOPS, OUTSIDE_LOOPS, Node, Op, loop_bit, loop_parts, ordered
from powsmith.errors import PuzzleError

MAX_OPERATIONS = 1 << 30  # A launch cannot pause within these, and they take about a second.

Interpret = Callable[[Sequence[Node]], Sequence[int]]  # The values of nodes, for one job.


class Cost(NamedTuple):
    operations: int  # For each hash.
    iterations: int  # Of all loops, on the way to one hash.


class _Loop(NamedTuple):
    trips: Node | None  # None for a sweep, which can pause after each step.
    per_hash: bool
    operations: int
    inner: "list[_Loop]"


def _loops(nodes: Sequence[Node], level: int) -> list[_Loop]:
    """Those of one nesting level among the nodes."""
    loops: list[_Loop] = []
    found = [node for node in nodes if node.op in LOOPS and node.imm[0] == level]
    inside, deeper = loop_bit(level), loop_bit(level + 1)
    outside = {node for node in nodes if node.stage < inside} if found else set()
    for loop in found:
        count, _, following, effects = loop_parts(loop)
        body = ordered([*following, *effects], outside)
        own = sum(node.stage < deeper for node in body)
        trips = count if loop.op is Op.LOOP else None
        per_hash = level > 0 or bool(loop.stage & LANE)
        loops.append(_Loop(trips, per_hash, own, _loops(body, level + 1)))
    return loops


class CostModel:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._straight = 1 + sum(bool(node.stage & LANE) and node.stage <= OUTSIDE_LOOPS for node in nodes)
        # A loop that does not depend on the one around it is computed outside of that.
        levels = {node.imm[0] for node in nodes if node.op in LOOPS and node.stage <= OUTSIDE_LOOPS}
        self._loops = [loop for level in levels for loop in _loops(nodes, level)]

    def of(self, interpret: Interpret) -> Cost:
        """For the job whose `interpret` this is."""
        operations, iterations = self._straight, 1
        for loop in self._loops:
            cost = _cost(loop, interpret)
            operations += cost.operations if loop.per_hash else 0
            iterations += cost.iterations
        return Cost(operations, iterations)


def _trips(loop: _Loop, interpret: Interpret) -> int:
    if loop.trips is None:
        return 1
    return int(loop.trips.imm) if loop.trips.op is Op.CONST else interpret([loop.trips])[0]


def _cost(loop: _Loop, interpret: Interpret) -> Cost:
    inner = [_cost(each, interpret) for each in loop.inner]
    trips = _trips(loop, interpret)
    operations = trips * (1 + loop.operations + sum(cost.operations for cost in inner))
    if operations > MAX_OPERATIONS:
        raise PuzzleError(
            f"one hash would take {operations:,} operations, and the limit is {MAX_OPERATIONS:,}: "
            "check the count that repeat() is given, and its byte order"
        )
    return Cost(operations, (trips + 1) * (1 + sum(cost.iterations for cost in inner)))
