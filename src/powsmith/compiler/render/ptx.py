"""PTX, which NVIDIA's driver compiles by itself.

The entry point is `search(tasks, results, state, pad, one)`: four addresses and the number 1.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from powsmith.compiler.graph import Node, Op
from powsmith.compiler.passes.pipes import ONE
from powsmith.compiler.render.lines import TRAY_QUADS, GpuWriter, Quad, quads_of
from powsmith.compiler.words import Word
from powsmith.compiler.writer import Builtin, Space, Value

# d is the result, b and u its type as bits and as a number, i the immediate.
_INSTRUCTIONS = {
    Op.ADD: "add.{u} {d}, {0}, {1}",
    Op.SUB: "sub.{u} {d}, {0}, {1}",
    Op.MUL: "mul.lo.{u} {d}, {0}, {1}",
    Op.MAD: "mad.lo.{u} {d}, {0}, {1}, {2}",
    Op.DIV: "div.{u} {d}, {0}, {i}",
    Op.AND: "and.{b} {d}, {0}, {1}",
    Op.OR: "or.{b} {d}, {0}, {1}",
    Op.XOR: "xor.{b} {d}, {0}, {1}",
    Op.NOT: "not.{b} {d}, {0}",
    Op.LOGIC: "lop3.b32 {d}, {0}, {1}, {2}, {i}",
    Op.SHL: "shl.b32 {d}, {0}, {i}",
    Op.SHR: "shr.u32 {d}, {0}, {i}",
    Op.ROTR: "shf.r.wrap.b32 {d}, {0}, {0}, {i}",
    # To the left, so that the assembler does not take it for the rotation beside it.
    Op.ROTADD: "shf.l.wrap.b32 {d}, {0}, {0}, 32 - {i};\n  add.u32 {d}, {d}, {1}",
    Op.FUNNEL: "shf.r.wrap.b32 {d}, {0}, {1}, {i}",
    Op.BSWAP: "prmt.b32 {d}, {0}, 0, 0x0123",
    Op.EQ: "setp.eq.u32 {d}, {0}, {1}",
    Op.LT: "setp.lt.u32 {d}, {0}, {1}",
    Op.SELECT: "selp.b32 {d}, {1}, {2}, {0}",
    Op.LOW: "mov.b64 {{{d}, _}}, {0}",
    Op.HIGH: "mov.b64 {{_, {d}}}, {0}",
    Op.JOIN: "mov.b64 {d}, {{{0}, {1}}}",
}
_TYPES = {1: "pred", 32: "b32", 64: "b64"}
_REGISTERS = {1: "%p", 32: "%r", 64: "%d"}
_SPACES = {Space.RESULTS: "volatile.global", Space.ROWS: "shared", Space.STATE: "global"}
_WARP = "0xffffffff"


def _braced(quad: Quad) -> str:
    return "{" + ", ".join(value.text for value in quad) + "}"


class PtxWriter(GpuWriter):
    interleave, in_eights = 32, True

    def __init__(self, threads: int, blocks: int) -> None:
        """A multiprocessor should hold that many `blocks` of that many `threads`."""
        super().__init__()
        self.threads, self._blocks = threads, blocks
        self.inputs[ONE] = Value("%one", 32)
        self._exits: list[str] = []
        self._architecture = 50

    def put(self, instruction: str, when: Value | None = None) -> None:
        self.code.append(f"  {f'@{when.text} ' if when else ''}{instruction};")

    def register(self, bits: int) -> Value:
        return Value(self.name(_REGISTERS[bits]), bits)

    def let(self, bits: int, opcode: str, *operands: object) -> Value:
        result = self.register(bits)
        self.put(f"{opcode} {', '.join(map(str, (result.text, *operands)))}")
        return result

    def _address(self, base: str, index: Value, scale: int = 4) -> str:
        return self.let(64, "mad.wide.u32", index.text, scale, base).text

    def constant(self, value: int, bits: int) -> Value:
        return self.let(1, "setp.eq.u32", value, 1) if bits == 1 else Value(hex(value), bits)

    def operation(self, node: Node, args: list[Value]) -> Value:
        if node.op is Op.FETCH:
            return self.let(32, "ld.global.nc.u32", f"[{self._address('%tasks', args[0])}+{4 * node.imm}]")
        if node.op is Op.TABLE:
            table = self.let(64, "mov.u64", self.table(node)).text
            return self.let(32, "ld.const.u32", f"[{self._address(table, args[0])}]")
        if node.op is Op.SHUFFLE:
            return self.shuffled(args[0], *node.imm)
        if node.op is Op.DOT:
            self._architecture = 61
            opcode = "dp4a.u32.u32" if len(node.imm) == 4 else "dp2a.lo.u32.u32"
            return self.let(32, opcode, args[0].text, hex(int.from_bytes(node.imm, "little")), args[1].text)
        if node.op is Op.JOIN:
            args = [self.read(arg) for arg in args]
        result = self.register(node.bits)
        fields = {"d": result.text, "b": _TYPES[node.bits], "u": f"u{node.bits}", "i": node.imm}
        self.put(_INSTRUCTIONS[node.op].format(*(arg.text for arg in args), **fields))
        return result

    def shuffled(self, value: Value, threads: int, stride: int, start: int) -> Value:
        segment = hex(32 - threads << 8 | 31)
        if stride and 2 * start == threads:  # A swap needs no register to name the partner.
            return self.let(32, "shfl.sync.bfly.b32", value.text, start, segment, _WARP)
        source = self.value(self.builtin(Builtin.THREAD) * stride + start)
        return self.let(32, "shfl.sync.idx.b32", value.text, source.text, segment, _WARP)

    def declare(self, initial: Value, vector: bool) -> Value:
        return self.read(initial)

    def read(self, variable: Value) -> Value:
        return self.let(variable.bits, f"mov.{_TYPES[variable.bits]}", variable.text)

    def assign(self, variable: Value, value: Value) -> None:
        self.put(f"mov.{_TYPES[variable.bits]} {variable.text}, {value.text}")

    @contextmanager
    def branch(self, condition: Value) -> Iterator[None]:
        end = self.name("end")
        self.put(f"@!{condition.text} bra {end}")
        yield
        self.code.append(f"{end}:")

    @contextmanager
    def repeat(self) -> Iterator[None]:
        top = self.name("loop")
        self._exits.append(self.name("done"))
        self.code += [f"{top}:", '  .pragma "nounroll";']
        yield
        self.put(f"bra {top}")
        self.code.append(f"{self._exits.pop()}:")

    def break_if(self, condition: Value) -> None:
        self.put(f"bra {self._exits[-1]}", condition)

    def leave_at_end(self, offset: Word, end: Word) -> None:
        """A warp leaves as one, when its first thread is past the end.

        The driver's linker takes any other loop for one whose threads may drift apart. It then keeps no
        value of the job in the warp's uniform registers, and BLAKE2b spills.

        Blocks are whole warps and each thread has one nonce, so `offset - thread % 32` is the first thread's
        offset. `end` is at most 2^31, so nothing wraps.
        """
        if self.in_step:
            super().leave_at_end(offset, end)
        else:
            past = offset >= end + self.builtin(Builtin.THREAD) % 32
            self.put(f"bra.uni {self._exits[-1]}", self.value(past))

    def special(self, which: Builtin) -> Value:
        names = {Builtin.LANES: "%lanes", Builtin.THREAD: "%thread", Builtin.THREADS: str(self.threads)}
        return Value(names.get(which, "%lane"), 32)

    def any_lane(self, condition: Word) -> Word:
        if not self.in_step:
            return condition
        return self.word(self.let(1, "vote.sync.any.pred", self.value(condition).text, _WARP))

    def memory_load(self, space: Space, index: Value, vector: bool) -> Value:
        return self.let(32, f"ld.{_SPACES[space]}.u32", f"[{self._address(f'%{space}', index)}]")

    def memory_store(self, space: Space, index: Value, value: Value, vector: bool) -> None:
        self.put(f"st.{_SPACES[space]}.u32 [{self._address(f'%{space}', index)}], {value.text}")

    def load_quad(self, start: Word, offset: int) -> list[Value]:
        return self._loaded("shared", f"{self._address('%rows', self.value(start))}+{4 * offset}")

    def _loaded(self, space: str, address: str) -> list[Value]:
        quad = [self.register(32) for _ in range(4)]
        self.put(f"ld.{space}.v4.u32 {_braced(quad)}, [{address}]")
        return quad

    def _store(self, space: str, address: str, quad: Quad) -> None:
        self.put(f"st.{space}.v4.u32 [{address}], {_braced([self.read(word) for word in quad])}")

    def atomic_add(self, index: Value, amount: Value) -> Value:
        return self.let(32, "atom.global.add.u32", f"[{self._address('%results', index)}]", amount.text)

    def barrier(self) -> None:
        self.put("bar.sync 0")

    def scratchpad(self, op: Op, when: Value | None, line: Value, words: list[Value]) -> list[Value]:
        # The members' shares are interleaved, so that each instruction moves consecutive bytes.
        member = self.builtin(Builtin.THREAD) % self.team
        start = self._address("%pad", self.value(self.word(line) - member), 4 * self.line_words)
        start = self._address(start, self.value(member), 16)
        words = [self.read(word) for word in words]
        for k, quad in enumerate(quads_of(words)):
            address = f"{start}+{16 * self.team * k}"
            if op is Op.STORE:
                self._store("global", address, quad)
            else:
                self.put(f"ld.global.v4.u32 {_braced(quad)}, [{address}]", when)
        return words

    def meet(self) -> None:
        self.put(f"bar.warp.sync {_WARP}")

    def _in_tray(self, thread: Word, place: Word) -> str:
        """In 32 bits, where the assembler folds constants into the instruction."""
        start = self.let(32, "mad.lo.u32", self.value(place).text, 16, self.let(32, "mov.u32", "tray").text)
        return self.let(32, "mad.lo.u32", self.value(thread).text, 16 * TRAY_QUADS, start.text).text

    def store_in_tray(self, thread: Word, place: Word, quad: Quad) -> None:
        self._store("shared", self._in_tray(thread, place), quad)

    def load_from_tray(self, thread: Word, place: Word) -> Quad:
        return self._loaded("shared", self._in_tray(thread, place))

    def _pieces(self, lines: Sequence[Value], piece: Value) -> list[str]:
        start = self._address("%pad", piece, 16)
        return [self._address(start, line, 4 * self.line_words) for line in lines]

    def store_pieces(self, lines: Sequence[Value], piece: Value, quads: Sequence[Quad]) -> None:
        for address, quad in zip(self._pieces(lines, piece), quads, strict=True):
            self._store("global.cg", address, quad)

    def load_pieces(self, lines: Sequence[Value], piece: Value) -> list[Quad]:
        return [self._loaded("global.cg", address) for address in self._pieces(lines, piece)]

    def source(self) -> str:
        pointers = ("tasks", "results", "state", "pad")
        shared = {"rows": self.row_table_words, "tray": 4 * TRAY_QUADS * self.threads if self.has_tray else 0}
        registers = self.name("")
        return "\n".join(
            [
                # The oldest versions that have all we use, so that old drivers and cards load it.
                f".version 6.0\n.target sm_{self._architecture}\n.address_size 64",
                *(
                    f".const .align 4 .u32 {name}[{len(values)}] = {{{', '.join(map(hex, values))}}};"
                    for (values, _), name in self.tables.items()
                ),
                f".visible .entry search({', '.join(f'.param .u64 {p}' for p in pointers)}, .param .u32 one)",
                f".maxntid {self.threads}, 1, 1\n.minnctapersm {self._blocks}\n{{",
                *(f"  .reg .{_TYPES[bits]} {name}<{registers}>;" for bits, name in _REGISTERS.items()),
                f"  .reg .b64 {', '.join(f'%{name}' for name in (*pointers, 'rows'))};",
                "  .reg .b32 %one, %thread, %lane, %lanes;",
                *(f"  .shared .align 16 .u32 {name}[{max(size, 4)}];" for name, size in shared.items()),
                "  mov.u64 %rows, rows;",
                *(f"  ld.param.u64 %{name}, [{name}];" for name in pointers),
                "  ld.param.u32 %one, [one];",
                "  mov.u32 %thread, %tid.x;\n  mov.u32 %lane, %ctaid.x;\n  mov.u32 %lanes, %nctaid.x;",
                f"  mad.lo.u32 %lane, %lane, {self.threads}, %thread;",
                f"  mul.lo.u32 %lanes, %lanes, {self.threads};",
                *self.code,
                "  ret;\n}\n",
            ]
        )
