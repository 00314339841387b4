"""What OpenCL C and WGSL have in common. A `Dialect` lists how one of them spells things."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from math import gcd
from typing import NamedTuple

from powsmith.compiler.graph import Node, Op
from powsmith.compiler.passes.pipes import ONE
from powsmith.compiler.render.lines import GpuWriter, Quad, quads_of
from powsmith.compiler.words import Word, u32
from powsmith.compiler.writer import Builtin, Space, Value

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
    Op.ROTADD: "(({0} >> {i}) | ({0} << {j})) + {1}",
    Op.FUNNEL: "({0} >> {i}) | ({1} << {j})",
    Op.BSWAP: "({0} >> 24u) | (({0} >> 8u) & 0xff00u) | (({0} & 0xff00u) << 8u) | ({0} << 24u)",
    Op.EQ: "{0} == {1}",
    Op.LT: "{0} < {1}",
}
_ON_CONDITIONS = {Op.NOT: "!{0}", Op.XOR: "{0} != {1}"}


class Exchange(NamedTuple):
    """How threads that run in step work together."""

    place: str  # A thread's number among them.
    shuffle: str  # Of a word, and the place to take it from.
    vote: str  # Whether a condition holds in any of them.
    meet: str  # A statement: wait for them, and see what they wrote to the workgroup's memory.
    preamble: str = ""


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
    exchanges: Mapping[str, Exchange]


class Shape(NamedTuple):
    threads: int = 64  # In a workgroup.
    buffers: int = 1  # That the scratchpad is split over.
    buffer_lanes: int = 0  # In each of them, if there are several.
    interleave: int = 1
    exchange: str | None = None


class CLikeWriter(GpuWriter):
    """A dialect's `source` defines `lane`, `lanes`, `thread` and `one`, and names the arrays as `Space` does.

    The row table, the scratchpad and each thread's part of the `tray` are arrays of quads.
    """

    dialect: Dialect

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.threads, self.interleave = shape, shape.threads, shape.interleave
        self.inputs[ONE] = Value(ONE, 32)
        self._depth = 1
        self.exchange: Exchange | None = None  # Once the kernel has used it.
        self.in_eights = shape.exchange is not None and shape.interleave % 8 == 0

    def put(self, line: str) -> None:
        self.code.append("  " * self._depth + line)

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

    def _exchanging(self) -> Exchange:
        assert self.shape.exchange
        self.exchange = self.dialect.exchanges[self.shape.exchange]
        return self.exchange

    def shuffled(self, value: Value, threads: int, stride: int, start: int) -> Value:
        exchange = self._exchanging()
        own = self.word(Value(exchange.place, 32))
        theirs = self.value(own & -threads | (own * stride + start) % threads)
        return self.let(32, exchange.shuffle.format(value.text, theirs.text))

    def any_lane(self, condition: Word) -> Word:
        if not (self.in_step and self.shape.exchange):
            return condition
        return self.word(self.let(1, self._exchanging().vote.format(self.value(condition).text)))

    def operation(self, node: Node, args: list[Value]) -> Value:
        if node.op is Op.SHUFFLE:
            return self.shuffled(args[0], *node.imm)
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

    def load_quad(self, start: Word, offset: int) -> list[Value]:
        return self.load_quads(Space.ROWS, self.value((start >> 2) + offset // 4), 4)

    def store_row(self, start: Word, words: Sequence[Word]) -> None:
        padded: list[Word] = [*words, *[u32(0)] * (-len(words) % 4)]
        self.store_quads(Space.ROWS, self.value(start >> 2), [self.value(word) for word in padded])

    def _words_of(self, quad: Value) -> list[Value]:
        return [Value(f"{quad.text}.{part}", 32) for part in "xyzw"]

    def _store_quad(self, place: str, quad: Quad) -> None:
        self.put(f"{place} = {self.dialect.quad}({', '.join(word.text for word in quad)});")

    def load_quads(self, array: str, start: Value, size: int, stride: int = 1) -> list[Value]:
        quads = [self.let(128, f"{array}[{start.text} + {k * stride}u]") for k in range(size // 4)]
        return [word for quad in quads for word in self._words_of(quad)]

    def store_quads(self, array: str, start: Value, words: Sequence[Value], stride: int = 1) -> None:
        for k, quad in enumerate(quads_of(words)):
            self._store_quad(f"{array}[{start.text} + {k * stride}u]", quad)

    def scratchpad(self, op: Op, when: Value | None, line: Value, words: list[Value]) -> list[Value]:
        if op is Op.LOAD:
            words = [self.declare(word, False) for word in words]
        # The quads of a team or of two neighbours alternate, so that their stores fill sectors of 32 bytes.
        pair = 1 if self.together else max(gcd(self.interleave, 2), self.team)
        second = self.let(32, f"{line.text} % {pair}u")
        with self.branch(when or self.constant(1, 1)):
            first = self.first_quad(self.let(32, f"{line.text} - {second.text}"))
            start = self.let(first.bits, f"{first.text} + {second.text}")
            for array in self.arrays():
                if op is Op.STORE:
                    self.store_quads(array, start, words, pair)
                    continue
                for word, loaded in zip(words, self.load_quads(array, start, len(words), pair), strict=True):
                    self.assign(word, loaded)
        return words

    def meet(self) -> None:
        self.put(self._exchanging().meet)

    def _in_tray(self, thread: Word, place: Word) -> str:
        return f"tray[{self.value(thread).text}][{self.value(place).text}]"

    def store_in_tray(self, thread: Word, place: Word, quad: Quad) -> None:
        self._store_quad(self._in_tray(thread, place), quad)

    def load_from_tray(self, thread: Word, place: Word) -> Quad:
        return self._words_of(self.let(128, self._in_tray(thread, place)))

    def store_pieces(self, lines: Sequence[Value], piece: Value, quads: Sequence[Quad]) -> None:
        starts = [self.first_quad(line) for line in lines]
        for array in self.arrays():
            for start, quad in zip(starts, quads, strict=True):
                self._store_quad(f"{array}[{start.text} + {piece.text}]", quad)

    def load_pieces(self, lines: Sequence[Value], piece: Value) -> list[Quad]:
        starts = [self.first_quad(line) for line in lines]
        quads = [self.let(128, f"{self.dialect.quad}(0u)", self.dialect.var) for _ in lines]
        for array in self.arrays():
            for start, quad in zip(starts, quads, strict=True):
                self.put(f"{quad.text} = {array}[{start.text} + {piece.text}];")
        return [self._words_of(quad) for quad in quads]

    @abstractmethod
    def first_quad(self, line: Value) -> Value:
        """Where a line starts in its array."""

    @abstractmethod
    def arrays(self) -> Iterator[str]:
        """Each array that may hold the lane's lines, within a block that runs if it does."""
