"""Make nodes, folding constants and identities on the way. This is what folds a message's padding."""

from collections.abc import Callable
from typing import Any

from powsmith.compiler.graph import MEANING, Node, Op, const, meaning

COMMUTATIVE = frozenset({Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.EQ})
_CONST = Op.CONST  # Looking it up each time would slow tracing.


def _is(node: Node, value: int) -> bool:
    return node.op is _CONST and node.imm == value & ((1 << node.bits) - 1)


def _rotate(distance: int, x: Node) -> Node | None:
    if x.op is Op.ROTR:
        return make(Op.ROTR, x.bits, x.args, (distance + x.imm) % x.bits)
    return None if distance else x


def _join(_: None, low: Node, high: Node) -> Node | None:
    whole = low.op is Op.LOW and high.op is Op.HIGH and low.args == high.args
    return low.args[0] if whole else None


def _select(_: None, condition: Node, yes: Node, no: Node) -> Node | None:
    if condition.op is _CONST:
        return yes if condition.imm else no
    return yes if yes is no else None


# Each takes the immediate and the arguments, with any constant operand last, and may name a simpler node.
_IDENTITIES: dict[Op, Callable[..., Node | None]] = {
    Op.ADD: lambda _, x, y: x if _is(y, 0) else None,
    Op.SUB: lambda _, x, y: make(Op.ADD, x.bits, (x, const(-y.imm, y.bits))) if y.op is _CONST else None,
    Op.MUL: lambda _, x, y: y if _is(y, 0) else x if _is(y, 1) else None,
    Op.DIV: lambda d, x: None if d & (d - 1) else make(Op.SHR, x.bits, (x,), d.bit_length() - 1),
    Op.AND: lambda _, x, y: y if _is(y, 0) else x if _is(y, -1) or x is y else None,
    Op.OR: lambda _, x, y: y if _is(y, -1) else x if _is(y, 0) or x is y else None,
    Op.XOR: lambda _, x, y: x if _is(y, 0) else const(0, x.bits) if x is y else None,
    Op.NOT: lambda _, x: x.args[0] if x.op is Op.NOT else None,
    Op.BSWAP: lambda _, x: x.args[0] if x.op is Op.BSWAP else None,
    Op.SHL: lambda n, x: x if n == 0 else const(0, x.bits) if n >= x.bits else None,
    Op.SHR: lambda n, x: x if n == 0 else const(0, x.bits) if n >= x.bits else None,
    Op.ROTR: _rotate,
    Op.FUNNEL: lambda n, low, _high: None if n else low,
    Op.SELECT: _select,
    Op.CHECK: lambda _, sound, value: value if _is(sound, 1) else None,
    Op.LOW: lambda _, x: x.args[0] if x.op is Op.JOIN else None,
    Op.HIGH: lambda _, x: x.args[1] if x.op is Op.JOIN else None,
    Op.JOIN: _join,
}


def make(op: Op, bits: int, args: tuple[Node, ...], imm: Any = None, stage: int = 0) -> Node:
    if op in MEANING:
        if args[0].op is _CONST:
            values = [arg.imm for arg in args if arg.op is _CONST]
            if len(values) == len(args):
                return Node(_CONST, bits, (), meaning(op)(bits, (1 << bits) - 1, imm, *values))
            if op in COMMUTATIVE:
                args = args[::-1]
        if (identity := _IDENTITIES.get(op)) and (simpler := identity(imm, *args)):
            return simpler
    return Node(op, bits, args, imm, stage)
