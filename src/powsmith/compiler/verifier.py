"""The first pass: a traced graph must be well formed. Whatever is not is the puzzle's mistake.

Later passes and the renderers rely on this, and LLVM ends the process at some graphs that break it.
"""

from collections.abc import Container, Sequence
from operator import attrgetter

from powsmith.compiler.graph import (
    JOB,
    LANE,
    LOOPS,
    OUTSIDE_LOOPS,
    STEP,
    Node,
    Op,
    having,
    loop_bit,
    loop_parts,
    ordered,
    team_of,
)
from powsmith.errors import PuzzleError

MAX_NODES = 500_000  # Four times scrypt's. Compiling a larger graph would hold the compiler for minutes.
_WORD = (32, 64)
_ALIKE = {Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.SHL, Op.SHR, Op.ROTR}
_BITWISE = {Op.AND, Op.OR, Op.XOR, Op.NOT}
_FIXED = {  # The widths of the arguments.
    Op.FETCH: (32,),
    Op.TABLE: (32,),
    Op.BSWAP: (32,),
    Op.SHUFFLE: (32,),
    Op.LOW: (64,),
    Op.HIGH: (64,),
    Op.JOIN: (32, 32),
}
_EFFECTS = {Op.LOAD, Op.STORE, Op.PREFETCH}
_SPECIAL = {*LOOPS, *_EFFECTS, Op.SHUFFLE}
_bits = attrgetter("bits")


def _widths_fit(node: Node) -> bool:
    widths = tuple(arg.bits for arg in node.args)
    if node.op in _FIXED:
        return widths == _FIXED[node.op]
    if node.op in _ALIKE or node.op in _BITWISE:
        return set(widths) == {node.bits} and (node.bits in _WORD or node.op in _BITWISE)
    if node.op in (Op.EQ, Op.LT):
        return widths[0] == widths[1] and widths[0] in _WORD
    if node.op in (Op.SELECT, Op.CHECK):
        return widths[0] == 1 and set(widths[1:]) == {node.bits}
    if node.op in _EFFECTS:
        return widths[0] == 1 and set(widths[1:]) == {32}
    if node.op in LOOPS:
        return widths[0] == (32 if node.op is Op.LOOP else 1)
    return True


def varies_by_lane(node: Node) -> bool:
    """A sweep's variables do, though their stage does not say so."""
    variables = (n for n in ordered([node]) if n.op is Op.CARRIED and n.imm[1] >= 0)
    return bool(node.stage & LANE) or any(variables)


def _check_stages(node: Node) -> None:
    if node.op is Op.LOOP and node.args[0].stage & ~JOB:
        raise PuzzleError("repeat() needs a count that depends on the job's data alone")
    if node.op in LOOPS:
        own = loop_bit(node.imm[0])
        if node.stage >= own or any(value.stage >= own for value in loop_parts(node)[1]):
            raise PuzzleError("a word from inside one loop is used in another: return it in the loop's state")
    if node.op in _EFFECTS and node.stage >= loop_bit(1):
        raise PuzzleError("the scratchpad cannot be used inside repeat(): use a Python loop there")
    if node.op is Op.STORE and varies_by_lane(node.args[0]):
        raise PuzzleError("whether a line is stored may depend on the sweep's index, but not on the hash")


def verified(roots: Sequence[Node], known: Container[Node] = ()) -> list[Node]:
    """As `ordered`, if the graph is well formed."""
    nodes = ordered(roots, known)
    if len(nodes) > MAX_NODES:
        raise PuzzleError(f"a hash may have {MAX_NODES:,} operations, not {len(nodes):,}: use repeat()")
    # Thousands of nodes have a few dozen shapes.
    for node in {(node.op, node.bits, *map(_bits, node.args)): node for node in nodes}.values():
        if not _widths_fit(node):
            widths = " and ".join(dict.fromkeys(str(arg.bits) for arg in node.args))
            raise PuzzleError(
                f"{node.op} cannot take words of {widths} bits: the scratchpad takes 32-bit words, and "
                "`when` and `going` a comparison. Change widths with u32() or u64()"
            )
    special = [node for node in nodes if node.op in _SPECIAL]
    for node in special:
        _check_stages(node)
    team = team_of(special)
    if any((len(node.args) - 2) * team % 16 for node in having(special, Op.LOAD, Op.STORE)):
        raise PuzzleError("a scratchpad's lines must all be of one size, a multiple of 16 words")
    if any(root.stage > OUTSIDE_LOOPS for root in roots):
        raise PuzzleError("a word from inside a loop is used after it: return it in the loop's state")
    if having(special, Op.SWEEP) and any(root.stage & STEP for root in roots):
        raise PuzzleError("a hash with a scratchpad cannot use rows: put the row's data in the job")
    return nodes
