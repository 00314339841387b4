"""What each pass is worth, in operations for each hash."""

from collections import Counter
from collections.abc import Iterator, Sequence

from powsmith.compiler.graph import LANE, MEANING, OUTSIDE_LOOPS, STEP, Node, Op, ordered
from powsmith.compiler.passes import Machine, passes
from powsmith.compiler.passes.rewrite import deduplicate

_FREE = (Op.LOW, Op.HIGH, Op.JOIN)


def _count(roots: Sequence[Node], stages: int) -> Counter[Op]:
    """The filter's operations that depend on all of `stages`. A loop's body counts once."""
    early = {node for node in ordered(roots) if node.stage <= OUTSIDE_LOOPS and node.stage & stages != stages}
    return Counter(
        node.op for node in ordered(roots[:1], early) if node.op in MEANING and node.op not in _FREE
    )


def census(roots: Sequence[Node], machine: Machine) -> Iterator[tuple[str, Counter[Op]]]:
    """From the traced graph, whose constants are folded and whose dead code is gone, to the final one."""
    roots = deduplicate(roots)
    yield "trace", _count(roots, 0)
    yield "hoist the job", _count(roots, LANE)
    innermost = LANE | roots[0].stage & STEP
    if innermost & STEP:
        yield "share across rows", _count(roots, innermost)
    for name, function in passes(machine).items():
        roots = deduplicate(function(roots))
        yield name, _count(roots, innermost)
