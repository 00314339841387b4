"""The graph: one node type, and what each plain operation means."""

from collections.abc import Callable, Container, Iterable, Sequence
from enum import IntEnum, StrEnum, auto
from functools import cache
from itertools import count
from operator import attrgetter
from typing import Any, NoReturn

from powsmith.errors import PuzzleError

# A node's stage is the set of things it depends on. Work is done where its stage first allows.
JOB, LANE, STEP = 1, 2, 4
OUTSIDE_LOOPS = JOB | LANE | STEP
INDEX = -1  # The key under which a loop carries its iteration number.


def loop_bit(level: int) -> int:
    """The stage of whatever depends on the variables of the loop at this nesting level."""
    return 8 << level


class Fault(IntEnum):
    """Mistakes that only a running kernel can see. It stays within its memory, and reports them."""

    TABLE = 1
    DATA = auto()
    LINE = auto()
    SWEEP = auto()

    def error(self) -> PuzzleError:
        return PuzzleError(_FAULTS[self])


_FAULTS = {
    Fault.TABLE: "the hash gave lookup() an index past its table: write index % len(table)",
    Fault.DATA: "the hash read past the job's data: data_at() counts in words of 4 bytes, "
    "so check its index and the loop's count",
    Fault.LINE: "the hash used a line past its scratchpad: mask its number, or raise the job's pad_lines",
    Fault.SWEEP: "a sweep of the hash does not end: it may take 2^24 steps, or 2^14 for each line",
}


def fail(fault: int) -> NoReturn:
    raise Fault(fault).error()


class Op(StrEnum):
    CONST = auto()  # imm: the value
    INPUT = auto()  # imm: its name
    FETCH = auto()  # (index); imm: an offset, which goes into the address. A word of the read-only data.
    TABLE = auto()  # (index); imm: the constants

    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()  # imm: the divisor
    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    SHL = auto()  # imm: the distance, as for SHR, ROTR and FUNNEL
    SHR = auto()
    ROTR = auto()
    BSWAP = auto()  # of 32 bits
    EQ = auto()  # Conditions are words of one bit.
    LT = auto()
    SELECT = auto()  # (condition, if true, if false)
    CHECK = auto()  # (condition, value); imm: the Fault if the condition is false. It gives the value.
    LOW = auto()
    HIGH = auto()
    JOIN = auto()  # (low, high)
    SHUFFLE = auto()  # imm: (team, stride, start). The value in the team's member `stride * own + start`.

    ARRAY = auto()  # (*words). Only a CPU's forms have it.
    ELEMENT = auto()  # (array, index), where the index is the same in all lanes.

    # Only passes make these.
    FUNNEL = auto()  # (low, high): the low word of the pair shifted right
    LOGIC = auto()  # (a, b, c); imm: the truth table, indexed by the bits abc
    MAD = auto()  # a * b + c
    ROTADD = auto()  # rotr(a) + b; imm: the distance
    DOT = auto()  # (x, addend); imm: a byte's worth of weight for each of x's two halves or four bytes

    # These give several words, each taken out by a PICK.
    LOOP = auto()  # (count, *initial, *next); imm: (level, keys)
    SWEEP = auto()  # (condition, *initial, *next, *effects); imm: (level, keys). A loop that can pause.
    LOAD = auto()  # (condition, line, *otherwise); imm: a number of its own, so that effects never merge
    NATIVE = auto()  # (*words); imm: a machine instruction
    PICK = auto()  # imm: the key or position
    CARRIED = auto()  # imm: (level, key). A loop's variable, as its body sees it.
    STORE = auto()  # (condition, line, *words)
    PREFETCH = auto()  # (condition, line)


# Python expressions over the arguments a, b, c, the immediate i, the width n and its mask m.
MEANING = {
    Op.TABLE: "{i}[{a}]",
    Op.ADD: "({a} + {b}) & {m}",
    Op.SUB: "({a} - {b}) & {m}",
    Op.MUL: "({a} * {b}) & {m}",
    Op.DIV: "{a} // {i}",
    Op.AND: "{a} & {b}",
    Op.OR: "{a} | {b}",
    Op.XOR: "{a} ^ {b}",
    Op.NOT: "{a} ^ {m}",
    Op.SHL: "({a} << {i}) & {m}",
    Op.SHR: "{a} >> {i}",
    Op.ROTR: "({a} >> {i} | {a} << ({n} - {i})) & {m}",
    Op.BSWAP: "int.from_bytes(({a}).to_bytes(4, 'little'), 'big')",
    Op.EQ: "int({a} == {b})",
    Op.LT: "int({a} < {b})",
    Op.SELECT: "{b} if {a} else {c}",
    Op.CHECK: "{b} if {a} else fail({i})",
    Op.LOW: "{a} & {m}",
    Op.HIGH: "{a} >> 32",
    Op.JOIN: "{a} | {b} << 32",
    Op.FUNNEL: "({a} | {b} << 32) >> {i} & {m}",
    Op.LOGIC: "sum(({i} >> (({a} >> k & 1) * 4 + ({b} >> k & 1) * 2 + ({c} >> k & 1)) & 1) << k"
    " for k in range({n}))",
    Op.MAD: "({a} * {b} + {c}) & {m}",
    Op.ROTADD: "(({a} >> {i} | {a} << ({n} - {i})) + {b}) & {m}",
    Op.DOT: "sum(({a} >> k * 32 // len({i})) % (1 << 32 // len({i})) * w"
    " for k, w in enumerate({i})) + {b} & {m}",
}


@cache
def meaning(op: Op) -> Callable[..., int]:
    """The operation as a function of (width, mask, immediate, *arguments)."""
    body = MEANING[op].format(**{name: name for name in "abcimn"})
    function: Callable[..., int] = eval(f"lambda n, m, i, a, b=0, c=0: {body}")
    return function


_serials = count()


class Node:
    """One operation. `serial` is the order of creation, so arguments always come before their users."""

    __slots__ = ("args", "bits", "imm", "most", "op", "serial", "stage")

    def __init__(
        self, op: Op, bits: int, args: tuple["Node", ...] = (), imm: Any = None, stage: int = 0
    ) -> None:
        for arg in args:
            stage |= arg.stage
        if op in LOOPS:
            stage &= ~loop_bit(imm[0])
        self.op, self.bits, self.args, self.imm = op, bits, args, imm
        self.stage: int = stage
        self.most: int | None = None  # Its largest value, where the tracer knows more than the graph shows.
        self.serial = next(_serials)

    def __repr__(self) -> str:
        return f"<{self.op}{self.bits} #{self.serial}>"


LOOPS = frozenset({Op.LOOP, Op.SWEEP})
ALWAYS_PER_LANE = frozenset({Op.LOAD, Op.STORE, Op.PREFETCH, Op.SHUFFLE})


def const(value: int, bits: int) -> Node:
    return Node(Op.CONST, bits, (), value & ((1 << bits) - 1))


def carried(level: int, key: int, bits: int) -> Node:
    return Node(Op.CARRIED, bits, (), (level, key), loop_bit(level))


def loop_parts(loop: Node) -> tuple[Node, Sequence[Node], Sequence[Node], Sequence[Node]]:
    """A LOOP's or SWEEP's count or condition, initial values, next values and effects."""
    size = len(loop.imm[1])
    control, *rest = loop.args
    return control, rest[:size], rest[size : 2 * size], rest[2 * size :]


def ordered(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """All that `roots` need, short of `known`, in the order written. The rest is dead code."""
    found: set[Node] = set()
    stack = list(roots)
    while stack:
        node = stack.pop()
        if node not in found and node not in known:
            found.add(node)
            stack += node.args
    return sorted(found, key=attrgetter("serial"))


def having(nodes: Iterable[Node], *ops: Op) -> list[Node]:
    return [node for node in nodes if node.op in ops]


def line_words_of(nodes: Iterable[Node]) -> int:
    """The width of a scratchpad's line, or of each team member's share of it."""
    return min((len(node.args) - 2 for node in having(nodes, Op.STORE, Op.LOAD)), default=0)


def team_of(nodes: Iterable[Node]) -> int:
    """How many lanes shuffle words among them."""
    return next((int(node.imm[0]) for node in having(nodes, Op.SHUFFLE)), 1)
