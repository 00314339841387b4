"""OpenCL C 1.2, for little-endian devices.

The entry point is `search(tasks, results, one)`, where `one` is the number 1. With a scratchpad, the lanes'
state and the scratchpad's buffers follow.
"""

from collections.abc import Iterator, Sequence

from powsmith.compiler.graph import Node, Op, ordered
from powsmith.compiler.render.clike import OPERATIONS, CLikeWriter, Dialect, Exchange
from powsmith.compiler.render.lines import TRAY_QUADS
from powsmith.compiler.writer import Value

_NVIDIA = "cl_nv_device_attribute_query"
_INLINE_PTX = """\
static inline uint warp_shuffle(uint word, uint place) {
  uint theirs;
  asm volatile("shfl.sync.idx.b32 %0, %1, %2, 31, -1;" : "=r"(theirs) : "r"(word), "r"(place));
  return theirs;
}
static inline bool warp_any(uint own) {
  uint some;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.any.pred p, p, -1; selp.u32 %0, 1, 0, p; }"
               : "=r"(some) : "r"(own));
  return some;
}"""
_SUB_GROUPS = Exchange(
    place="get_sub_group_local_id()",
    shuffle="sub_group_shuffle({0}, {1})",
    vote="sub_group_any({0})",
    meet="sub_group_barrier(CLK_LOCAL_MEM_FENCE);",
    preamble="#pragma OPENCL EXTENSION cl_khr_subgroups : enable",
)
# By the extension that shows that a device has it, the best first. NVIDIA has none but its own assembly.
EXCHANGES = {
    _NVIDIA: Exchange(
        "thread",
        "warp_shuffle({0}, {1})",
        "warp_any({0})",
        'asm volatile("bar.warp.sync -1;" ::: "memory");',
        _INLINE_PTX,
    ),
    "cl_intel_subgroups": _SUB_GROUPS._replace(shuffle="intel_sub_group_shuffle({0}, {1})", preamble=""),
    "cl_khr_subgroup_shuffle": _SUB_GROUPS,
}

OPENCL = Dialect(
    operations=OPERATIONS
    | {
        Op.TABLE: "{i}[{0}]",
        Op.BSWAP: "as_uint(as_uchar4({0}).wzyx)",
        Op.SELECT: "{0} ? {1} : {2}",
        Op.LOW: "as_uint2({0}).x",
        Op.HIGH: "as_uint2({0}).y",
        Op.JOIN: "as_ulong((uint2)({0}, {1}))",
    },
    types={1: "bool", 32: "uint", 64: "ulong", 128: "uint4"},
    suffixes={32: "u", 64: "ul"},
    let="const {1} {0}",
    var="{1} {0}",
    loop='_Pragma("unroll 1") for (;;)',
    quad="(uint4)",
    load_result="{0}",
    store_result="{0} = {1};",
    atomic_add="atomic_add(&{0}, {1})",
    barrier="barrier(CLK_LOCAL_MEM_FENCE);",
    exchanges=EXCHANGES,
)


class OpenClWriter(CLikeWriter):
    dialect = OPENCL

    def set_apart(self, roots: Sequence[Node]) -> None:
        """NVIDIA's compiler moves work out of the branch, unless it cannot see what enters it."""
        if self.shape.exchange != _NVIDIA:
            return
        for node in dict.fromkeys(arg for new in ordered(roots, self.known) for arg in new.args):
            value = self.known.get(node)
            if isinstance(value, Value) and node.bits == 32 and node.op is not Op.CONST:
                hidden = self.known[node] = self.let(32, value.text, OPENCL.var)
                self.put(f'asm volatile("mov.u32 %0, %0;" : "+r"({hidden.text}));')

    def first_quad(self, line: Value) -> Value:
        return self.let(64, f"(ulong){line.text} * {self.line_words // 4}u")

    def arrays(self) -> Iterator[str]:
        yield "pad"

    def _locals(self) -> Iterator[str]:
        yield "const uint lane = get_global_id(0), lanes = get_global_size(0), thread = get_local_id(0);"
        if self.row_table_words:
            yield f"__local uint4 rows[{self.row_table_words // 4}];"
        if self.has_tray:
            yield f"__local uint4 tray[{self.threads}][{TRAY_QUADS}];"
        if self.line_words:
            yield "__global uint4 *pad = pad0;"
            for k in range(1, self.shape.buffers):
                yield f"if (lane >= {k * self.shape.buffer_lanes}u) {{ pad = pad{k}; }}"

    def source(self) -> str:
        parameters = ["__global const uint *restrict tasks", "__global volatile uint *results", "uint one"]
        if self.line_words:
            pads = (f"__global uint4 *pad{k}" for k in range(self.shape.buffers))
            parameters += ["__global uint *restrict state", *pads]
        return "\n".join(
            [
                *([self.exchange.preamble] if self.exchange else []),
                *(
                    f"__constant {OPENCL.types[bits]} {name}[] = {{{', '.join(map(hex, values))}}};"
                    for (values, bits), name in self.tables.items()
                ),
                f"__kernel __attribute__((reqd_work_group_size({self.shape.threads}, 1, 1)))",
                f"void search({', '.join(parameters)}) {{",
                *(f"  {line}" for line in self._locals()),
                *self.code,
                "}\n",
            ]
        )
