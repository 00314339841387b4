"""How large a node can be. An index that is known to fit its table needs no check in the kernel."""

from powsmith.compiler.graph import Node, Op

_DEPTH = 12  # Of the search for a bound. Giving up only leaves a check in the kernel.


def _remainder_of(node: Node) -> int | None:
    """The divisor, if the node is `x - x // d * d`."""
    x, product = node.args
    if product.op is Op.MUL and product.args[1].op is Op.CONST:
        quotient, divisor = product.args[0], product.args[1].imm
        if quotient.op is Op.DIV and quotient.args == (x,) and quotient.imm == divisor:
            return int(divisor)
    return None


def largest(node: Node, depth: int = _DEPTH) -> int:
    """A number that the node never exceeds."""
    everything = (1 << node.bits) - 1
    if node.op is Op.CONST:
        return int(node.imm)
    if node.op is Op.TABLE:
        return int(max(node.imm))
    if node.op is Op.SUB and (divisor := _remainder_of(node)):
        return divisor - 1
    if not depth or node.op not in (Op.AND, Op.ADD, Op.MUL, Op.DIV, Op.SHR, Op.LOW, Op.SELECT):
        return everything if node.most is None else node.most
    args = [largest(arg, depth - 1) for arg in node.args]
    match node.op:
        case Op.AND | Op.LOW:
            most = min(args)
        case Op.ADD:
            most = args[0] + args[1]
        case Op.MUL:
            most = args[0] * args[1]
        case Op.DIV:
            most = args[0] // node.imm
        case Op.SHR:
            most = args[0] >> node.imm
        case _:  # SELECT
            most = max(args[1:])
    return min(most, everything)
