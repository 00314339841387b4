"""WGSL, for wgpu and for browsers. The entry point is `search`; dispatch it along x alone.

Group 0 binds `tasks` (0) and `results` (1). A kernel for a machine with a multiplier pipe also has a uniform
that holds 1 (2). Group 1 binds the `constants` of a kernel that has tables (0), and with a scratchpad the
lanes' state (1) and the buffers (2 and up).
"""

from collections.abc import Iterator

from powsmith.compiler.graph import Node, Op
from powsmith.compiler.layout import Header, Status
from powsmith.compiler.passes.pipes import ONE
from powsmith.compiler.render.clike import OPERATIONS, CLikeWriter, Dialect, Exchange, Shape
from powsmith.compiler.render.lines import TRAY_QUADS
from powsmith.compiler.writer import Value

WGSL = Dialect(
    operations=OPERATIONS
    | {
        Op.SELECT: "select({2}, {1}, {0})",
        Op.LOW: "u32({0})",
        Op.HIGH: "u32({0} >> 32u)",
        Op.JOIN: "u64({0}) | (u64({1}) << 32u)",
    },
    types={1: "bool", 32: "u32", 64: "u64", 128: "vec4<u32>"},
    suffixes={32: "u", 64: "lu"},
    let="let {0}",
    var="var {0}",
    loop="loop",
    quad="vec4<u32>",
    load_result="atomicLoad(&{0})",
    store_result="atomicStore(&{0}, {1});",
    atomic_add="atomicAdd(&{0}, {1})",
    barrier="workgroupBarrier();",
    exchanges={
        "subgroup": Exchange(
            "member",
            "subgroupShuffle({0}, {1})",
            "subgroupAny({0})",
            "subgroupBarrier();",
        )
    },
)

# Once a thread has used up its allowance of iterations, lavapipe ends every loop after one, without a word.
_PROBE = f"""\
  var probe = 0u;
  loop {{ probe += 1u; if (probe > min(tasks[{Header.TASKS}], 1u)) {{ break; }} }}
  if (probe < 2u) {{ atomicStore(&results[{Status.CUT_SHORT}], 1u); }}"""


class WgslWriter(CLikeWriter):
    dialect = WGSL

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._multiplies_by_one = False
        self._starts: dict[str, int] = {}

    def _look_up(self, node: Node, index: Value) -> Value:
        """From a buffer, since drivers copy a table that is written in the source for every thread."""
        name, words = self.table(node), node.bits // 32
        if name not in self._starts:
            self._starts[name] = len(self.bound_tables) // 4
            self.bound_tables += b"".join(entry.to_bytes(4 * words, "little") for entry in node.imm)
        parts = [f"constants[{index.text} * {words}u + {self._starts[name] + k}u]" for k in range(words)]
        return self.let(node.bits, WGSL.operations[Op.JOIN].format(*parts) if words == 2 else parts[0])

    def operation(self, node: Node, args: list[Value]) -> Value:
        if node.op is Op.TABLE:
            return self._look_up(node, args[0])
        if node.op is Op.DOT:
            weights = self.constant(int.from_bytes(node.imm, "little"), 32)
            return self.let(32, f"dot4U8Packed({args[0].text}, {weights.text}) + {args[1].text}")
        if node.op is Op.FUNNEL:  # Shifting bits out of a literal is an error, though not out of a `let`.
            args = [self.read(arg) if arg.text[0].isdigit() else arg for arg in args]
        self._multiplies_by_one |= self.inputs[ONE] in args
        return super().operation(node, args)

    def first_quad(self, line: Value) -> Value:
        """A binding is far smaller than 2^32 quads."""
        return self.let(32, f"{line.text} * {self.line_words // 4}u")

    def arrays(self) -> Iterator[str]:
        """There are no pointers to choose among, hence the branches."""
        # NVIDIA's driver loads five times as fast if it sees that a whole workgroup takes the same one.
        lane = "lane" if self.shape.buffer_lanes % self.shape.threads else f"group.x * {self.shape.threads}u"

        def among(low: int, high: int) -> Iterator[str]:
            middle = (low + high) // 2
            if middle == low:
                yield f"pad{low}"
                return
            with self.block(f"if ({lane} < {middle * self.shape.buffer_lanes}u)"):
                yield from among(low, middle)
            with self.block("else"):
                yield from among(middle, high)

        return among(0, self.shape.buffers)

    def _declarations(self) -> Iterator[str]:
        yield "@group(0) @binding(0) var<storage, read> tasks: array<u32>;"
        yield "@group(0) @binding(1) var<storage, read_write> results: array<atomic<u32>>;"
        if self._multiplies_by_one:
            yield "@group(0) @binding(2) var<uniform> uniform_one: u32;"
        if self.line_words:
            yield "@group(1) @binding(1) var<storage, read_write> state: array<u32>;"
            for k in range(self.shape.buffers):
                yield f"@group(1) @binding({2 + k}) var<storage, read_write> pad{k}: array<vec4<u32>>;"
        if self.row_table_words:
            yield f"var<workgroup> rows: array<vec4<u32>, {self.row_table_words // 4}>;"
        if self.has_tray:
            yield f"var<workgroup> tray: array<array<vec4<u32>, {TRAY_QUADS}>, {self.threads}>;"
        if self.bound_tables:
            yield "@group(1) @binding(0) var<storage, read> constants: array<u32>;"
            yield "// Its bytes: " + self.bound_tables.hex(" ", 4)

    def source(self) -> str:
        return "\n".join(
            [
                *self._declarations(),
                f"\n@compute @workgroup_size({self.shape.threads})\nfn search(",
                "  @builtin(global_invocation_id) place: vec3<u32>,",
                "  @builtin(workgroup_id) group: vec3<u32>,",
                "  @builtin(num_workgroups) grid: vec3<u32>,",
                *(["  @builtin(subgroup_invocation_id) member: u32,"] if self.exchange else []),
                "  @builtin(local_invocation_index) thread: u32,\n) {",
                f"  let lane = place.x;\n  let lanes = grid.x * {self.shape.threads}u;",
                *(["  let one = uniform_one;"] if self._multiplies_by_one else []),
                *self.code,
                _PROBE,
                "}\n",
            ]
        )
