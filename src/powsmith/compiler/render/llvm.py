"""LLVM IR for CPUs and WebAssembly.

The entry point is `search(tasks, results, state, pad)`, four pointers. A value is a vector only if it depends
on the lane.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from powsmith.compiler.graph import Node, Op
from powsmith.compiler.render.ssa import Edge, Variables
from powsmith.compiler.render.transpose import transpose
from powsmith.compiler.words import Word, u32
from powsmith.compiler.writer import Builtin, Space, Value, Writer

_OPCODES = {Op.ADD: "add", Op.SUB: "sub", Op.MUL: "mul", Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_BY_CONSTANT = {Op.DIV: "udiv", Op.SHL: "shl", Op.SHR: "lshr", Op.NOT: "xor"}
_COMPARISONS = {Op.EQ: "eq", Op.LT: "ult"}


def vector_type(size: int, bits: int = 32) -> str:
    return f"<{size} x i{bits}>"


class LlvmWriter(Writer):
    max_rows = 64

    def __init__(self, width: int, streaming: bool = False, attributes: str = "") -> None:
        """With `streaming`, scratchpad lines are written past the caches."""
        super().__init__()
        self.width = self.size = self.interleave = width  # `size` is that of one vector.
        self.streaming, self.attributes = streaming, attributes
        self._declarations: dict[str, None] = {}
        self._allocations: list[str] = []
        self._variables, self._block = Variables(), "entry"
        self._exits: list[tuple[str, list[Edge]]] = []  # For each open loop: the block after it, its breaks.
        self._defined: dict[str, int] = {}  # Each value's line.
        self._sums: dict[Value, tuple[Value, Value]] = {}  # Scalars that are another plus a constant.
        self._quads: dict[Value, tuple[str, int]] = {}  # Where each word of an instruction's result is.

    def type(self, bits: int, vector: bool) -> str:
        return vector_type(self.size, bits) if vector else f"i{bits}"

    def let(self, expression: str) -> str:
        name = self.name("%v")
        self._defined[name] = len(self.code)
        self.code.append(f"  {name} = {expression}")
        return name

    def typed(self, value: Value, vector: bool | None = None) -> str:
        """The value after its type, repeated over the lanes if a vector is wanted."""
        kind = self.type(value.bits, value.vector if vector is None else vector)
        return f"{kind} {self._bare(value) if vector else value.text}"

    def _bare(self, value: Value) -> str:
        return value.text if value.vector else self._splat(value)

    def _vector_of(self, elements: Sequence[Value]) -> str:
        kind, result = vector_type(len(elements), elements[0].bits), "poison"
        for k, element in enumerate(elements):
            result = self.let(f"insertelement {kind} {result}, {self.typed(element)}, i32 {k}")
        return result

    def _splat(self, value: Value) -> str:
        scalar, kind = self.typed(value), self.type(value.bits, True)
        if not value.text.startswith("%"):
            return f"splat ({scalar})"
        one = self.let(f"insertelement {kind} poison, {scalar}, i32 0")
        return self.let(f"shufflevector {kind} {one}, {kind} poison, {self.type(32, True)} zeroinitializer")

    def call(self, kind: str, function: str, args: Sequence[str]) -> str:
        kinds = ", ".join(arg[: arg.index(">") + 1] if arg[0] == "<" else arg.split()[0] for arg in args)
        self._declarations[f"declare {kind} @{function}({kinds})"] = None
        call = f"call {kind} @{function}({', '.join(args)})"
        if kind != "void":
            return self.let(call)
        self.code.append(f"  {call}")
        return ""

    def shuffle(self, size: int, a: str, b: str, picks: Sequence[int], bits: int = 32) -> str:
        kind, mask = vector_type(size, bits), ", ".join(f"i32 {pick}" for pick in picks)
        return self.let(f"shufflevector {kind} {a}, {kind} {b}, {vector_type(len(picks))} <{mask}>")

    def constant(self, value: int, bits: int) -> Value:
        return Value(str(value), bits)

    def operation(self, node: Node, args: list[Value]) -> Value | list[Value]:
        vector = any(arg.vector for arg in args)
        if node.op is Op.FETCH:
            return self._lookup(self._address("%tasks", self.constant(node.imm, 32)), args[0], 32)
        if node.op is Op.TABLE:
            return self._lookup(f"@{self.table(node)}", args[0], node.bits)
        if node.op is Op.ADD and node.args[1].op is Op.CONST and not vector:
            result = Value(self._plain(node, [self.typed(arg) for arg in args], False), node.bits)
            self._sums[result] = args[0], args[1]
            return result
        if node.op is Op.ARRAY:
            return self._array(args, vector)
        if node.op is Op.ELEMENT:
            kind = self.type(node.bits, vector)
            return Value(
                self.let(f"load {kind}, ptr {self._address(args[0].text, args[1], kind)}"), node.bits, vector
            )
        if node.op is Op.NATIVE:
            return self._native(node.imm.name, args)
        if node.op is Op.SHUFFLE:
            team, stride, start = node.imm
            picks = [k - k % team + (stride * k + start) % team for k in range(self.size)]
            return Value(self.shuffle(self.size, self._bare(args[0]), "poison", picks), 32, True)
        if node.op is Op.LOGIC:
            return self._logic(args, node.imm, node.bits)
        return Value(self._plain(node, [self.typed(arg, vector) for arg in args], vector), node.bits, vector)

    def _plain(self, node: Node, args: list[str], vector: bool) -> str:
        op, kind = node.op, self.type(node.bits, vector)
        suffix = f"v{self.size}i{node.bits}" if vector else f"i{node.bits}"

        def number(value: int, bits: int = node.bits) -> str:
            return f"splat (i{bits} {value})" if vector else str(value)

        if op in _OPCODES or op in _COMPARISONS:
            opcode = _OPCODES.get(op) or f"icmp {_COMPARISONS[op]}"
            second = args[1].removeprefix(self.type(node.args[1].bits, vector))
            return self.let(f"{opcode} {args[0]},{second}")
        if op in _BY_CONSTANT:
            return self.let(f"{_BY_CONSTANT[op]} {args[0]}, {number(-1 if op is Op.NOT else node.imm)}")
        match op:
            case Op.ROTR:
                return self.call(
                    kind, f"llvm.fshr.{suffix}", [args[0], args[0], f"{kind} {number(node.imm)}"]
                )
            case Op.BSWAP:
                return self.call(kind, f"llvm.bswap.{suffix}", args)
            case Op.SELECT:
                return self.let(f"select {', '.join(args)}")
            case Op.LOW:
                return self.let(f"trunc {args[0]} to {kind}")
            case Op.HIGH:
                high = self.let(f"lshr {args[0]}, {number(32, 64)}")
                return self.let(f"trunc {self.type(64, vector)} {high} to {kind}")
            case Op.JOIN:
                low, high = (self.let(f"zext {arg} to {kind}") for arg in args)
                return self.let(f"or {kind} {low}, {self.let(f'shl {kind} {high}, {number(32)}')}")
        raise AssertionError(f"no LLVM form of {op}")

    def _logic(self, args: list[Value], table: int, bits: int) -> Value:
        size = 512 // bits
        if not any(arg.vector for arg in args) or self.size % size:
            return self.value(_by_cases(table, [self.word(arg) for arg in args]))
        # Unlike other operations, an intrinsic is not split to the machine's width for us.
        kind, wide = vector_type(size, bits), self.type(bits, True)
        whole = [self._bare(arg) for arg in args]
        function = f"llvm.x86.avx512.pternlog.{'d' if bits == 32 else 'q'}.512"
        result = "poison"
        for start in range(0, self.size, size):
            place = range(start, start + size)
            parts = [f"{kind} {self.shuffle(self.size, arg, 'poison', place, bits)}" for arg in whole]
            part = self.call(kind, function, [*parts, f"i32 {table}"])
            insert = f"llvm.vector.insert.v{self.size}i{bits}.v{size}i{bits}"
            result = self.call(wide, insert, [f"{wide} {result}", f"{kind} {part}", f"i64 {start}"])
        return Value(result, bits, True)

    def _address(self, base: str, index: Value, element: str = "i32") -> str:
        offset = self.let(f"zext {self.typed(index)} to i64")
        return self.let(f"getelementptr {element}, ptr {base}, i64 {offset}")

    def _place(self, space: Space, index: Value) -> str:
        """These indexes never wrap, which LLVM cannot know, so constants become displacements here."""
        start, displacement = self._sums.get(index, (index, Value("0", 32)))
        return self._address(self._address(f"%{space}", start), displacement)

    def _lanes(self, value: Value) -> list[Value]:
        typed = self.typed(value, True)
        return [Value(self.let(f"extractelement {typed}, i32 {k}"), value.bits) for k in range(self.size)]

    def _lookup(self, base: str, index: Value, bits: int) -> Value:
        if not index.vector:
            return Value(self.let(f"load i{bits}, ptr {self._address(base, index, f'i{bits}')}"), bits)
        return Value(
            self._vector_of([self._lookup(base, lane, bits) for lane in self._lanes(index)]), bits, True
        )

    def _array(self, words: Sequence[Value], vector: bool) -> Value:
        """A word is stored as soon as it is computed, if that is in this block. Else all would be spilled."""
        array, kind = self.name("%array"), self.type(words[0].bits, vector)
        self._allocations.append(f"  {array} = alloca [{len(words)} x {kind}]")
        # Each store is appended to an earlier entry of the code, but none before this block's label.
        block = max((k for k, line in enumerate(self.code) if line.endswith(":")), default=0)
        for place, word in enumerate(words):
            address = self.name("%v")
            self._allocations.append(f"  {address} = getelementptr {kind}, ptr {array}, i32 {place}")
            store = f"  store {self.typed(word, vector)}, ptr {address}"
            line = self._defined.get(word.text, 0)
            self.code[line if word.vector == vector and line > block else -1] += f"\n{store}"
        return Value(array, 0, vector)

    def _native(self, name: str, args: list[Value]) -> list[Value]:
        """Only scalar lanes use these. LLVM sees through the moves between quads and words."""
        kind = vector_type(4)

        def fresh(value: Value) -> Value:
            """It does so only within a block, so take each word from its quad again."""
            if value in self._quads:
                return Value(self.let("extractelement {} {}, i32 {}".format(kind, *self._quads[value])), 32)
            return self.value(self.element(self.word(value), u32(0)))

        words = [fresh(arg) for arg in args]
        quads = [self._vector_of(words[k : k + 4]) for k in range(0, len(words), 4)]
        if name == "move":
            result = quads[0]
        elif name.startswith("llvm."):
            result = self.call(kind, name, [f"{kind} {quad}" for quad in quads])
        else:
            result = self.let(f"{name} {kind} {', '.join(quads)}")
        values = [Value(self.let(f"extractelement {kind} {result}, i32 {k}"), 32) for k in range(4)]
        self._quads |= {value: (result, k) for k, value in enumerate(values)}
        return values

    def declare(self, initial: Value, vector: bool) -> Value:
        variable = Value(self.name("%var"), initial.bits, vector)
        self._variables.kinds[variable.text] = self.type(initial.bits, vector)
        LlvmWriter.assign(self, variable, initial)
        return variable

    def read(self, variable: Value) -> Value:
        name = self.name("%v")
        self._variables.same[name] = self._variables.values[variable.text]
        return variable._replace(text=name)

    def assign(self, variable: Value, value: Value) -> None:
        self._variables.values[variable.text] = self._bare(value) if variable.vector else value.text

    def _jump(self, instruction: str, next_block: str) -> Edge:
        """End this block, and begin the next one in the text."""
        edge = self._variables.edge(self._block)
        self.code += [f"  {instruction}", f"{next_block}:"]
        self._block = next_block
        return edge

    @contextmanager
    def branch(self, condition: Value) -> Iterator[None]:
        then, end = self.name("then"), self.name("end")
        skipping = self._jump(f"br i1 {condition.text}, label %{then}, label %{end}", then)
        yield
        taken = self._jump(f"br label %{end}", end)
        self._variables.join(end, skipping.values, [skipping, taken])

    @contextmanager
    def repeat(self) -> Iterator[None]:
        top, done, breaks = self.name("loop"), self.name("done"), list[Edge]()
        entering = self._jump(f"br label %{top}", top)
        self._variables.join(top, entering.values, [entering])
        self._exits.append((done, breaks))
        yield
        self._exits.pop()
        self._variables.add_edge(top, self._jump(f"br label %{top}", done))
        self._variables.join(done, entering.values, breaks)

    def break_if(self, condition: Value) -> None:
        onward, (done, breaks) = self.name("on"), self._exits[-1]
        breaks.append(self._jump(f"br i1 {condition.text}, label %{done}, label %{onward}", onward))

    def lane_numbers(self, start: int) -> str:
        return f"<{', '.join(f'i32 {k}' for k in range(start, start + self.size))}>"

    def special(self, which: Builtin) -> Value:
        if which in (Builtin.LANE, Builtin.PAD_LANE):
            return Value("0", 32) if self.size == 1 else Value(self.lane_numbers(0), 32, True)
        return Value(str({Builtin.LANES: self.size, Builtin.THREAD: 0, Builtin.THREADS: 1}[which]), 32)

    def any_lane(self, condition: Word) -> Word:
        value = self.value(condition)
        if value.vector:
            value = Value(self.call("i1", f"llvm.vector.reduce.or.v{self.size}i1", [self.typed(value)]), 1)
        return self.word(value)

    def element(self, word: Word, lane: Word) -> Word:
        if not self.value(word).vector:
            return word
        whole, index = self.typed(self.value(word), True), self.typed(self.value(lane))
        return self.word(Value(self.let(f"extractelement {whole}, {index}"), word.bits))

    def memory_load(self, space: Space, index: Value, vector: bool) -> Value:
        kind = ("volatile " if space is Space.RESULTS else "") + self.type(32, vector)
        return Value(self.let(f"load {kind}, ptr {self._place(space, index)}"), 32, vector)

    def memory_store(self, space: Space, index: Value, value: Value, vector: bool) -> None:
        typed = ("volatile " if space is Space.RESULTS else "") + self.typed(value, vector)
        self.code.append(f"  store {typed}, ptr {self._place(space, index)}")

    def atomic_add(self, index: Value, amount: Value) -> Value:
        address = self._address("%results", index)
        return Value(self.let(f"atomicrmw add ptr {address}, {self.typed(amount)} monotonic"), 32)

    def barrier(self) -> None:
        """Each thread has a table of its own."""

    def _line_addresses(self, line: Value) -> list[str]:
        lanes = self._lanes(line)[:: self.team]
        return [self._address("%pad", lane, f"[{self.line_words} x i32]") for lane in lanes]

    def prefetch(self, line: Word) -> None:
        lines = self._line_addresses(self.value(line))
        for start in range(0, self.line_words * self.team, 16):
            for place in [self._address(address, Value(str(start), 32)) for address in lines]:
                self.call("void", "llvm.prefetch.p0", [f"ptr {place}", "i32 0", "i32 2", "i32 1"])

    def scratchpad(self, op: Op, when: Value | None, line: Value, words: list[Value]) -> list[Value]:
        """A hash's line is contiguous, so that it is whole cache lines; vectors are transposed on the way."""
        kind, team, hashes = self.type(32, True), self.team, self.size // self.team
        lines = self._line_addresses(line)
        loaded: list[Value] = []
        for start in range(0, self.line_words * team, self.size):
            places = [self._address(address, Value(str(start), 32)) for address in lines]
            if op is Op.LOAD:
                square = [self.let(f"load {kind}, ptr {place}") for place in places]
                loaded += [Value(text, 32, True) for text in transpose(square, self.shuffle)]
            else:
                square = [self._bare(word) for word in words[start // team :][:hashes]]
                hint = ", !nontemporal !0" if self.streaming else ""
                for text, place in zip(transpose(square, self.shuffle), places, strict=True):
                    self.code.append(f"  store {kind} {text}, ptr {place}{hint}")
        if op is Op.LOAD and when:
            choices = [
                f"{self.typed(when)}, {self.typed(a)}, {self.typed(b, True)}"
                for a, b in zip(loaded, words, strict=True)
            ]
            return [Value(self.let(f"select {choice}"), 32, True) for choice in choices]
        return loaded

    def source(self) -> str:
        tables = [
            f"@{name} = private constant [{len(values)} x i{bits}] "
            f"[{', '.join(f'i{bits} {value}' for value in values)}]"
            for (values, bits), name in self.tables.items()
        ]
        return "\n".join(
            [
                *tables,
                "define void @search(ptr noalias %tasks, ptr %results,"
                " ptr noalias %state, ptr noalias %pad) #0 {",
                "entry:",
                f"  %rows = alloca [{self.row_table_words} x i32], align 16",
                *self._allocations,
                self._variables.resolved("\n".join(self.code)),
                "  ret void",
                "}",
                *self._declarations,
                f'attributes #0 = {{ nounwind "min-legal-vector-width"="512" {self.attributes} }}',
                "!0 = !{i32 1}",
                "",
            ]
        )


def _by_cases(table: int, words: list[Word]) -> Word:
    """A truth table as two-input operations (Davio's expansion), for values that are no full vector."""
    first, *rest = words
    half = 1 << len(rest)
    without, within = table & (1 << half) - 1, table >> half
    if not rest:
        return (first & -(without ^ within)) ^ -without
    return _by_cases(without, rest) ^ (first & _by_cases(without ^ within, rest))
