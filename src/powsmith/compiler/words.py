"""Words: unsigned numbers of 32 or 64 bits whose operators wrap and record what they do."""

from collections.abc import Sequence
from typing import NoReturn

from powsmith.compiler.bounds import largest
from powsmith.compiler.graph import Fault, Node, Op, const
from powsmith.compiler.simplify import make
from powsmith.errors import PuzzleError


class Word:
    """A traced value. Operations on constants give constants, so a hash also runs on plain data."""

    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def bits(self) -> int:
        return self.node.bits

    def _operand(self, other: "Word | int") -> Node:
        bits = self.node.bits
        if isinstance(other, Word):
            if other.node.bits == bits:
                return other.node
            raise PuzzleError(
                f"a {bits}-bit word met a {other.bits}-bit one: give both one width with u32() or u64(), "
                "and turn a condition into a word with select()"
            )
        if not isinstance(other, int):
            raise PuzzleError(
                f"a word met a {type(other).__name__}: use a word or an int. "
                "Bytes.of([word], order) makes bytes of a word, and words(32, order) words of Bytes"
            )
        if not -(1 << bits) <= other < 1 << bits:
            raise PuzzleError(f"{other:#x} does not fit a {bits}-bit word: widen the word with u64()")
        return const(other, bits)

    def _binary(self, op: Op, other: "Word | int") -> "Word":
        return Word(make(op, self.node.bits, (self.node, self._operand(other))))

    def _number(self) -> "Word":
        """Itself, unless it is a condition."""
        if self.node.bits == 1:
            raise PuzzleError("a condition is no number: use select(condition, u32(1), 0)")
        return self

    def _by_constant(self, op: Op, amount: int, least: int = 0) -> "Word":
        if not isinstance(amount, int) or amount < least:
            raise PuzzleError(
                f"{op} takes a plain int of {least} or more: choose between constant amounts with select()"
            )
        bits = self._number().node.bits
        return Word(make(op, bits, (self.node,), amount % bits if op is Op.ROTR else amount))

    def __add__(self, other: "Word | int") -> "Word":
        return self._number()._binary(Op.ADD, other)

    def __sub__(self, other: "Word | int") -> "Word":
        return self._number()._binary(Op.SUB, other)

    def __rsub__(self, other: int) -> "Word":
        return Word(self._operand(other)) - self

    def __mul__(self, other: "Word | int") -> "Word":
        return self._number()._binary(Op.MUL, other)

    def __and__(self, other: "Word | int") -> "Word":
        return self._binary(Op.AND, other)

    def __or__(self, other: "Word | int") -> "Word":
        return self._binary(Op.OR, other)

    def __xor__(self, other: "Word | int") -> "Word":
        return self._binary(Op.XOR, other)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __neg__(self) -> "Word":
        return 0 - self

    def _no_instruction(self, _: object) -> NoReturn:
        raise PuzzleError(
            "words have no / or **, and distances and divisors must be plain ints: "
            "use // and *, and lookup(table, word) for such as 1 << word"
        )

    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = _no_instruction
    __rlshift__ = __rrshift__ = __rfloordiv__ = __rmod__ = _no_instruction

    def __invert__(self) -> "Word":
        return Word(make(Op.NOT, self.bits, (self.node,)))

    def __lshift__(self, distance: int) -> "Word":
        return self._by_constant(Op.SHL, distance)

    def __rshift__(self, distance: int) -> "Word":
        return self._by_constant(Op.SHR, distance)

    def rotr(self, distance: int) -> "Word":
        return self._by_constant(Op.ROTR, distance)

    def rotl(self, distance: int) -> "Word":
        return self.rotr(-distance % self.bits if isinstance(distance, int) else distance)

    def __floordiv__(self, divisor: int) -> "Word":
        limit = 1 << (16 if self.bits == 64 else 32)
        if isinstance(divisor, int) and divisor >= limit and divisor & (divisor - 1):
            raise PuzzleError(f"a {self.bits}-bit word's divisor must be below {limit}: divide in steps")
        return self._by_constant(Op.DIV, divisor, least=1)

    def __mod__(self, divisor: int) -> "Word":
        quotient = self // divisor
        return self - quotient * divisor if divisor & (divisor - 1) else self & (divisor - 1)

    def _compare(self, op: Op, left: Node, right: Node) -> "Word":
        self._number()
        return Word(make(op, 1, (left, right)))

    def __eq__(self, other: "Word | int") -> "Word":  # type: ignore[override]
        return self._compare(Op.EQ, self.node, self._operand(other))

    def __ne__(self, other: "Word | int") -> "Word":  # type: ignore[override]
        return ~(self == other)

    def __lt__(self, other: "Word | int") -> "Word":
        return self._compare(Op.LT, self.node, self._operand(other))

    def __gt__(self, other: "Word | int") -> "Word":
        return self._compare(Op.LT, self._operand(other), self.node)

    def __le__(self, other: "Word | int") -> "Word":
        return ~(self > other)

    def __ge__(self, other: "Word | int") -> "Word":
        return ~(self < other)

    def __bool__(self) -> NoReturn:
        raise PuzzleError(
            "Python cannot branch on a word, whose value is known only on the device: "
            "use select(condition, a, b), and & | ~ to combine conditions"
        )

    def __index__(self) -> int:
        if self.node.op is not Op.CONST:
            raise PuzzleError(
                "a word is no Python int, as its value is known only on the device: "
                "index a table with lookup(table, word), and loop with repeat()"
            )
        return int(self.node.imm)

    def __str__(self) -> str:
        """`repr` serves for debugging. This would put the same text into every lane's message."""
        if self.node.op is not Op.CONST:
            raise PuzzleError("a word becomes text only on the device: use decimal(word, digits)")
        return repr(self)

    def __repr__(self) -> str:
        return f"u{self.bits}({self.node.imm:#x})" if self.node.op is Op.CONST else f"Word({self.node})"


def u32(value: Word | int) -> Word:
    """A constant, or the low 32 bits of a word."""
    if not isinstance(value, Word):
        return Word(Word(const(0, 32))._operand(value))
    return value if value._number().bits == 32 else Word(make(Op.LOW, 32, (value.node,)))


def u64(value: Word | int) -> Word:
    """A constant, or a word widened with zeros."""
    if not isinstance(value, Word):
        return Word(Word(const(0, 64))._operand(value))
    return value if value.bits == 64 else join(u32(value), u32(0))


def halves(word: Word) -> tuple[Word, Word]:
    """The low and high 32 bits of a 64-bit word."""
    if word.bits != 64:
        raise PuzzleError("halves() takes a 64-bit word. The nonce is one only with more than 2^32 nonces")
    return u32(word), Word(make(Op.HIGH, 32, (word.node,)))


def join(low: Word, high: Word) -> Word:
    if (low.bits, high.bits) != (32, 32):
        raise PuzzleError("join() takes two 32-bit words: narrow them with u32()")
    return Word(make(Op.JOIN, 64, (low.node, high.node)))


def select(condition: Word, yes: Word | int, no: Word | int) -> Word:
    """`yes` where a comparison holds, else `no`. Two plain ints give a 32-bit word."""
    if not isinstance(condition, Word) or condition.bits != 1:
        raise PuzzleError("select() takes a comparison of words first, such as `word != 0`")
    like = (yes if isinstance(yes, Word) else no if isinstance(no, Word) else u32(0))._number()
    return Word(make(Op.SELECT, like.bits, (condition.node, like._operand(yes), like._operand(no))))


def checked(word: Word, sound: Word, fault: Fault) -> Word:
    """The word. If it is ever computed where `sound` is false, the search ends with a PuzzleError."""
    return Word(make(Op.CHECK, word.bits, (sound.node, word.node), int(fault)))


def lookup(table: Sequence[int], index: Word | int, bits: int = 32) -> Word:
    """`table[index]`, of constants. The index wraps if their number is a power of two, and else must fit."""
    index = u32(index)
    if any(isinstance(entry, Word) for entry in table):
        raise PuzzleError("lookup() takes a table of plain ints: choose among words with select()")
    if index.node.op is Op.CONST and index.node.imm < len(table):
        return (u64 if bits == 64 else u32)(table[index.node.imm])
    if bits not in (32, 64) or not table or min(table) < 0 or max(table) >> bits:
        raise PuzzleError(f"lookup() needs entries that fit {bits} bits: for wider ones pass bits=64")
    size = 1 << (len(table) - 1).bit_length()
    if len(table) < size and largest(index.node) >= len(table):
        index = checked(index, index < len(table), Fault.TABLE)
    padded = (*table, *[0] * (size - len(table)))
    return Word(make(Op.TABLE, bits, ((index % size).node,), padded))
