"""OpenCL C 1.2, for little-endian devices.

The entry point is `search(tasks, results, one)`, where `one` is the number 1. With a scratchpad, the lanes'
state and the scratchpad's buffers follow.
"""

from collections.abc import Iterator

from powsmith.compiler.graph import Op
from powsmith.compiler.render.clike import OPERATIONS, CLikeWriter, Dialect
from powsmith.compiler.writer import Value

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
)


class OpenClWriter(CLikeWriter):
    dialect = OPENCL

    def places(self, row: Value) -> Iterator[tuple[str, Value]]:
        yield "pad", self.let(64, f"(ulong){row.text} * {self.row_words // 4}u")

    def _locals(self) -> Iterator[str]:
        yield "const uint lane = get_global_id(0), lanes = get_global_size(0), thread = get_local_id(0);"
        if self.row_table_words:
            yield f"__local uint4 rows[{self.row_table_words // 4}];"
        if self.row_words:
            yield "__global uint4 *pad = pad0;"
            for k in range(1, self.shape.buffers):
                yield f"if (lane >= {k * self.shape.buffer_lanes}u) {{ pad = pad{k}; }}"

    def source(self) -> str:
        parameters = ["__global const uint *restrict tasks", "__global volatile uint *results", "uint one"]
        if self.row_words:
            pads = (f"__global uint4 *pad{k}" for k in range(self.shape.buffers))
            parameters += ["__global uint *restrict state", *pads]
        return "\n".join(
            [
                *(
                    f"__constant {OPENCL.types[bits]} {name}[] = {{{', '.join(map(hex, values))}}};"
                    for (values, bits), name in self.tables.items()
                ),
                f"__kernel __attribute__((reqd_work_group_size({self.shape.threads}, 1, 1)))",
                f"void search({', '.join(parameters)}) {{",
                *(f"  {line}" for line in self._locals()),
                *self.lines,
                "}\n",
            ]
        )
