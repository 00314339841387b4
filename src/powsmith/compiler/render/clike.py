"""What OpenCL C and WGSL have in common. A `Dialect` lists how one of them spells things."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from math import gcd
from typing import NamedTuple

from powsmith.compiler.graph import Node, Op
from powsmith.compiler.passes.pipes import ONE
from powsmith.compiler.words import Word, u32
from powsmith.compiler.writer import Builtin, Space, Value, Writer

# i is the immediate, and j what it leaves of the word's width.
OPERATIONS = {
    Op.FETCH: "tasks[{0} + {i}]",
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "{0} * {1}",
    Op.MAD: "{0} * {1} + {2}",
    Op.DIV: "{0} / {i}",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
    Op.XOR: "{0} ^ {1}",
    Op.NOT: "~{0}",
    Op.SHL: "{0} << {i}",
    Op.SHR: "{0} >> {i}",
    Op.ROTR: "({0} >> {i}) | ({0} << {j})",
    Op.FUNNEL: "({0} >> {i}) | ({1} << {j})",
    Op.BSWAP: "({0} >> 24u) | (({0} >> 8u) & 0xff00u) | (({0} & 0xff00u) << 8u) | ({0} << 24u)",
    Op.EQ: "{0} == {1}",
    Op.LT: "{0} < {1}",
}
_ON_CONDITIONS = {Op.NOT: "!{0}", Op.XOR: "{0} != {1}"}


class Dialect(NamedTuple):
    operations: Mapping[Op, str]
    types: Mapping[int, str]  # By width. A quad, of four words, has 128 bits.
    suffixes: Mapping[int, str]  # Of literals.
    let: str
    var: str
    loop: str
    quad: str
    load_result: str
    store_result: str
    atomic_add: str
    barrier: str


class Shape(NamedTuple):
    threads: int = 64  # In a workgroup.
    buffers: int = 1  # That the scratchpad is split over.
    buffer_lanes: int = 0  # In each of them, if there are several.
    interleave: int = 1


class CLikeWriter(Writer):
    """A dialect's `source` defines `lane`, `lanes`, `thread` and `one`, and names the arrays as `Space` does.

    The row table and the scratchpad are arrays of quads.
    """

    dialect: Dialect

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.threads, self.interleave = shape, shape.threads, shape.interleave
        self.inputs[ONE] = Value(ONE, 32)
        self._depth = 1

    def put(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    def let(self, bits: int, expression: str, form: str | None = None) -> Value:
        name = self.name("v")
        self.put(f"{(form or self.dialect.let).format(name, self.dialect.types[bits])} = {expression};")
        return Value(name, bits)

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.put(f"{opening} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.put("}")

    def constant(self, value: int, bits: int) -> Value:
        if bits == 1:
            return Value("true" if value else "false", 1)
        return Value(f"{value if value < 1024 else hex(value)}{self.dialect.suffixes[bits]}", bits)

    def operation(self, node: Node, args: list[Value]) -> Value:
        template = (node.bits == 1 and _ON_CONDITIONS.get(node.op)) or self.dialect.operations[node.op]
        fields = {"i": self.table(node)} if node.op is Op.TABLE else {}
        if isinstance(node.imm, int):
            bits = node.bits if node.op is Op.DIV else 32
            fields = {"i": self.constant(node.imm, bits).text, "j": f"{node.bits - node.imm}u"}
        return self.let(node.bits, template.format(*(arg.text for arg in args), **fields))

    def declare(self, initial: Value, vector: bool) -> Value:
        return self.let(initial.bits, initial.text, self.dialect.var)

    def read(self, variable: Value) -> Value:
        return self.let(variable.bits, variable.text)

    def assign(self, variable: Value, value: Value) -> None:
        self.put(f"{variable.text} = {value.text};")

    def branch(self, condition: Value) -> AbstractContextManager[None]:
        return self.block(f"if ({condition.text})")

    def repeat(self) -> AbstractContextManager[None]:
        return self.block(self.dialect.loop)

    def break_if(self, condition: Value) -> None:
        self.put(f"if ({condition.text}) {{ break; }}")

    def special(self, which: Builtin) -> Value:
        if which is Builtin.THREADS:
            return self.constant(self.shape.threads, 32)
        if which is Builtin.PAD_LANE:
            return self.let(32, f"lane % {self.shape.buffer_lanes}u" if self.shape.buffers > 1 else "lane")
        return Value(which.value, 32)

    def memory_load(self, space: Space, index: Value, vector: bool) -> Value:
        form = self.dialect.load_result if space is Space.RESULTS else "{0}"
        return self.let(32, form.format(f"{space}[{index.text}]"))

    def memory_store(self, space: Space, index: Value, value: Value, vector: bool) -> None:
        form = self.dialect.store_result if space is Space.RESULTS else "{0} = {1};"
        self.put(form.format(f"{space}[{index.text}]", value.text))

    def atomic_add(self, index: Value, amount: Value) -> Value:
        return self.let(32, self.dialect.atomic_add.format(f"results[{index.text}]", amount.text))

    def barrier(self) -> None:
        self.put(self.dialect.barrier)

    def load_row(self, start: Word, size: int) -> list[Word]:
        return [self.word(v) for v in self.load_quads(Space.ROWS, self.value(start >> 2), size)]

    def store_row(self, start: Word, words: Sequence[Word]) -> None:
        padded: list[Word] = [*words, *[u32(0)] * (-len(words) % 4)]
        self.store_quads(Space.ROWS, self.value(start >> 2), [self.value(word) for word in padded])

    def load_quads(self, array: str, start: Value, size: int, stride: int = 1) -> list[Value]:
        quads = [self.let(128, f"{array}[{start.text} + {k * stride}u]") for k in range(size // 4)]
        return [Value(f"{quad.text}.{part}", 32) for quad in quads for part in "xyzw"]

    def store_quads(self, array: str, start: Value, words: Sequence[Value], stride: int = 1) -> None:
        for k in range(len(words) // 4):
            parts = ", ".join(word.text for word in words[4 * k : 4 * k + 4])
            self.put(f"{array}[{start.text} + {k * stride}u] = {self.dialect.quad}({parts});")

    def scratchpad(self, op: Op, when: Value | None, row: Value, words: list[Value]) -> list[Value]:
        if op is Op.PREFETCH:
            return words
        if op is Op.LOAD:
            words = [self.declare(word, False) for word in words]
        # The quads of two neighbouring lanes alternate, so that their stores fill whole sectors of 32 bytes.
        pair = gcd(self.interleave, 2)
        second = self.let(32, f"{row.text} % {pair}u")
        with self.branch(when or self.constant(1, 1)):
            for array, first in self.places(self.let(32, f"{row.text} - {second.text}")):
                start = self.let(first.bits, f"{first.text} + {second.text}")
                if op is Op.STORE:
                    self.store_quads(array, start, words, pair)
                    continue
                for word, loaded in zip(words, self.load_quads(array, start, len(words), pair), strict=True):
                    self.assign(word, loaded)
        return words

    @abstractmethod
    def places(self, row: Value) -> Iterator[tuple[str, Value]]:
        """Each array that may hold the lane's row, and its first quad, within a block that runs if so."""
