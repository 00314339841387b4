"""Split 64-bit words into pairs of 32-bit ones.

A rotation by 32 then costs nothing, and a half that nobody reads is dead code.
"""

from collections.abc import Sequence

from powsmith.compiler.graph import INDEX, Node, Op, carried, loop_parts
from powsmith.compiler.passes.pipes import multiply_add
from powsmith.compiler.passes.rewrite import rewrite
from powsmith.compiler.simplify import make
from powsmith.compiler.words import Word, halves, join, select, u32

Pair = tuple[Word, Word]


def _funnel(low: Word, high: Word, distance: int) -> Word:
    return Word(make(Op.FUNNEL, 32, (low.node, high.node), distance))


def _shift(words: Sequence[Word], distance: int) -> Pair:
    """The low 64 bits of four words, least significant first, shifted right."""
    a, b, c = words[distance // 32 :][:3]
    return _funnel(a, b, distance % 32), _funnel(b, c, distance % 32)


def _multiply(x: Pair, y: Pair) -> Pair:
    x0, x1, y0, y1 = x[0] & 0xFFFF, x[0] >> 16, y[0] & 0xFFFF, y[0] >> 16
    middle = x1 * y0 + (x0 * y0 >> 16)
    carry = x1 * y1 + (middle >> 16) + (x0 * y1 + (middle & 0xFFFF) >> 16)
    return x[0] * y[0], carry + x[0] * y[1] + x[1] * y[0]


def _divide(x: Pair, divisor: int) -> Pair:
    """Long division in 16-bit digits, which is why a 64-bit word's divisor must be one such digit."""
    upper = (x[1] % divisor) << 16 | x[0] >> 16
    lower = (upper % divisor) << 16 | x[0] & 0xFFFF
    return (upper // divisor) << 16 | lower // divisor, x[1] // divisor


def _wide(node: Node, args: list[Word], multiply_carry: bool) -> Pair:
    """The halves of a 64-bit result."""
    pairs = [halves(arg) if arg.bits == 64 else (arg, arg) for arg in args]
    zero, x, y = u32(0), pairs[0], pairs[-1]
    match node.op:
        case Op.ADD:
            low, high = x[0] + y[0], x[1] + y[1]
            carry = low < x[0]
            if multiply_carry:
                return low, select(carry, multiply_add(high, u32(1)), high)
            return low, high + select(carry, 1, 0)
        case Op.SUB:
            return x[0] - y[0], x[1] - y[1] - select(x[0] < y[0], 1, 0)
        case Op.MUL:
            return _multiply(x, y)
        case Op.DIV:
            return _divide(x, node.imm)
        case Op.ROTR:
            return _shift([*x, *x], node.imm)
        case Op.SHR:
            return _shift([*x, zero, zero], node.imm)
        case Op.SHL:
            return _shift([zero, zero, *x], 64 - node.imm)
    # What is left works on each half alone. Of those operations, only TABLE has an immediate.
    tables = [tuple(v >> k & 0xFFFFFFFF for v in node.imm) if node.imm else None for k in (0, 32)]
    low, high = (Word(make(node.op, 32, tuple(p[k].node for p in pairs), tables[k])) for k in (0, 1))
    return low, high


def _loop(node: Node, new: dict[Node, Node]) -> Node:
    """The variable with key k becomes 2k, and its high half 2k + 1."""
    level, keys = node.imm
    control, initial, following, effects = loop_parts(node)

    def pieces(values: Sequence[Node]) -> dict[int, Node]:
        return {
            2 * key + k: piece.node
            for key, value in zip(keys, values, strict=True)
            for k, piece in enumerate(halves(Word(new[value])) if value.bits == 64 else [Word(new[value])])
        }

    start = pieces(initial)
    args = (new[control], *start.values(), *pieces(following).values(), *(new[e] for e in effects))
    return Node(node.op, 0, args, (level, tuple(start)))


def split_words(roots: Sequence[Node], keep_add: bool, multiply_carry: bool = False) -> list[Node]:
    """With `keep_add`, additions stay whole between a JOIN and a LOW and HIGH, for the target's carry."""

    def variable(node: Node, key: int, new: dict[Node, Node]) -> Word:
        if node.op is Op.CARRIED:
            return Word(carried(node.imm[0], key, 32))
        return Word(Node(Op.PICK, 32, (new[node.args[0]],), key))

    def rule(node: Node, new: dict[Node, Node]) -> Node | None:
        if node.op in (Op.LOOP, Op.SWEEP):
            return _loop(node, new)
        if node.op is Op.CARRIED or (node.op is Op.PICK and node.args[0].op in (Op.LOOP, Op.SWEEP)):
            key = node.imm[1] if node.op is Op.CARRIED else node.imm
            if key == INDEX:
                return None
            low = variable(node, 2 * key, new)
            return (join(low, variable(node, 2 * key + 1, new)) if node.bits == 64 else low).node
        args = [Word(new[arg]) for arg in node.args]
        if node.op in (Op.EQ, Op.LT) and args[0].bits == 64:
            (x0, x1), (y0, y1) = halves(args[0]), halves(args[1])
            return ((x1 == y1) & (x0 == y0) if node.op is Op.EQ else (x1 < y1) | (x1 == y1) & (x0 < y0)).node
        if node.bits != 64 or node.op in (Op.CONST, Op.JOIN) or (keep_add and node.op is Op.ADD):
            return None
        return join(*_wide(node, args, multiply_carry)).node

    return rewrite(roots, rule)
