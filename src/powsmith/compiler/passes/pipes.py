"""Take instructions off a GPU's logic pipe, which is what bounds a hash.

NVIDIA's multiplier pipe issues beside it and is otherwise idle. It can add, shift left (a multiplication),
and shift right by two or three bytes (a dot product that weighs only the top part of a word).
"""

from collections.abc import Sequence

from powsmith.compiler.graph import JOB, OUTSIDE_LOOPS, Node, Op, loop_parts, ordered
from powsmith.compiler.passes.rewrite import cost_class, rewrite, use_counts
from powsmith.compiler.simplify import make
from powsmith.compiler.words import Word, u32

ONE = "one"  # An input that holds 1. The device's compiler cannot know that, so the multiplication stays.
_SHIFTS = frozenset({Op.SHR, Op.ROTR, Op.FUNNEL})
_LOGIC_PIPE = _SHIFTS | {Op.AND, Op.OR, Op.XOR, Op.LOGIC, Op.BSWAP, Op.SELECT}
# The dot products that a shift right takes, by its distance.
_DOTS = {16: 1, 24: 1} | dict.fromkeys(range(25, 32), 2) | dict.fromkeys(range(9, 16), 3)


def _addends(roots: Sequence[Node]) -> set[Node]:
    return {arg for node in ordered(roots) if node.op is Op.ADD and node.bits == 32 for arg in node.args}


def factor_rotations(roots: Sequence[Node]) -> list[Node]:
    """`rotr(x, a) ^ rotr(x, b) + y` is `rotr(x ^ rotr(x, b - a), a) + y`, which ends in one instruction."""
    uses, added = use_counts(roots), _addends(roots)

    def terms(node: Node) -> list[Node]:
        if node.op is Op.XOR and uses[node] == 1:
            return [term for arg in node.args for term in terms(arg)]
        return [node]

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        if node.op is not Op.XOR or node not in added:
            return None
        parts = terms(node)
        if len(parts) < 2 or any(part.op is not Op.ROTR or part.args != parts[0].args for part in parts):
            return None
        # Any of them can be the outer one. Prefer one that leaves a rotation cheap for the other pipe.
        outer = min(parts, key=lambda a: min(_DOTS.get((b.imm - a.imm) % 32, 9) for b in parts))
        inner = source = Word(new[outer.args[0]])
        parts.remove(outer)  # Once, as it may occur twice.
        for part in parts:
            inner ^= source.rotr((part.imm - outer.imm) % 32)
        return inner.rotr(outer.imm).node

    return rewrite(roots, rule)


def shorten_chains(roots: Sequence[Node]) -> list[Node]:
    """An addition rotates for itself, instead of waiting for a rotation that others need too."""

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        rotations = [arg for arg in node.args if arg.op is Op.ROTR and cost_class(arg) == cost_class(node)]
        if node.op is not Op.ADD or node.bits != 32 or not rotations:
            return None
        latest = max(rotations, key=lambda arg: arg.serial)
        other = node.args[0] if node.args[1] is latest else node.args[1]
        return make(Op.ROTADD, 32, (new[latest.args[0]], new[other]), latest.imm)

    return rewrite(roots, rule)


def _fused_rotations(roots: Sequence[Node]) -> set[Node]:
    """Rotations that only an addition uses, and that are therefore part of it."""
    uses = use_counts(roots)
    return {arg for arg in _addends(roots) if arg.op is Op.ROTR and uses[arg] == 1}


def multiply_add(x: Word, y: Word) -> Word:
    """`x + y`, as `x * one + y`."""
    return Word(Node(Op.MAD, 32, (x.node, Node(Op.INPUT, 32, (), ONE, JOB), y.node)))


def multiply_adds(roots: Sequence[Node]) -> list[Node]:
    fused = _fused_rotations(roots)
    # Were `one` used after the filter too, where threads part ways, it would move to a vector register.
    in_filter = set(ordered(roots[:1]))

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        # An instruction has one operand that is no vector register. If a constant or per-job value took
        # it, `one` would move to a vector register, and reading that costs what the move saves.
        if (
            node.op is not Op.ADD
            or node.bits != 32
            or node not in in_filter
            or any(a in fused or not cost_class(a) for a in node.args)
        ):
            return None
        x, y = node.args
        return multiply_add(Word(new[x]), Word(new[y])).node

    return rewrite(roots, rule)


def _dot(x: Word, weights: tuple[int, ...], plus: Word) -> Word:
    return Word(make(Op.DOT, 32, (x.node, plus.node), weights))


def _shift_right(x: Word, distance: int, plus: Word) -> Word:
    zero = u32(0)
    if distance in (16, 24):
        return _dot(x, (0, 1) if distance == 16 else (0, 0, 0, 1), plus)
    if distance > 24:  # Scale the top byte so that the wanted bits are byte 1, and take that.
        return _dot(_dot(x, (0, 0, 0, 1 << 32 - distance), zero), (0, 1, 0, 0), plus)
    scale = 1 << 16 - distance  # Scale both halves; what the low one then has above 16 bits is wanted too.
    return _dot(_dot(x, (scale, 0), zero), (0, 1), _dot(x, (0, scale), plus))


def _hot(roots: Sequence[Node]) -> list[Node]:
    """The nodes that the kernel spends its time in. The first root is its filter."""
    nodes = ordered(roots[:1])
    bodies = [node for sweep in nodes if sweep.op is Op.SWEEP for node in loop_parts(sweep)[2]]
    if bodies:
        return ordered(bodies, {node for node in nodes if node.stage <= OUTSIDE_LOOPS})
    return [node for node in nodes if cost_class(node) >= cost_class(roots[0])]


def multiply_shifts(roots: Sequence[Node], load: float, halves: bool) -> list[Node]:
    """Move the cheapest shifts, evenly spread, until the multiplier has `load` of the logic pipe's work."""
    hot, fused = _hot(roots), _fused_rotations(roots)
    adds = [node for node in hot if node.op in (Op.ADD, Op.MAD) and fused.isdisjoint(node.args)]
    # A 64-bit addition is one instruction on each pipe.
    logic = sum(node.op in _LOGIC_PIPE or (node.op is Op.ADD and node.bits == 64) for node in hot)
    spare = load * logic - len(adds)
    by_cost: dict[int, list[Node]] = {}
    distances = {distance for distance in _DOTS if halves or distance >= 24}
    for node in hot:
        if node.op in _SHIFTS and node.bits == 32 and node.imm in distances and node not in fused:
            by_cost.setdefault(_DOTS[node.imm] + (node.op is not Op.SHR), []).append(node)
    moved: set[Node] = set()
    for cost, nodes in sorted(by_cost.items()):
        count = max(0, min(len(nodes), int(spare / (cost + load))))
        moved.update(nodes[k * len(nodes) // count] for k in range(count))
        spare -= count * (cost + load)

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        if node not in moved:
            return None
        low, high = Word(new[node.args[0]]), Word(new[node.args[-1]])
        return _shift_right(low, node.imm, u32(0) if node.op is Op.SHR else high * (1 << 32 - node.imm)).node

    return rewrite(roots, rule)
