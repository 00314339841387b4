"""Plain C, one hash at a time. It builds for any processor, and by another compiler than the vector kernels.

The entry point is `search(tasks, results)`, for one thread.
"""

from powsmith.compiler.graph import Op
from powsmith.compiler.kernel import Kernel
from powsmith.compiler.render.clike import Shape
from powsmith.compiler.render.opencl import OPENCL, OpenClWriter
from powsmith.compiler.targets import Form, Target
from powsmith.compiler.writer import Writer

_PREAMBLE = """\
#include <stdbool.h>
#include <stdint.h>

#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wtype-limits"

typedef struct { uint32_t x, y, z, w; } quad;
#define QUAD(...) (quad){__VA_ARGS__}
"""


class _CWriter(OpenClWriter):
    dialect = OPENCL._replace(
        operations={
            **OPENCL.operations,
            Op.BSWAP: "__builtin_bswap32({0})",
            Op.LOW: "(uint32_t){0}",
            Op.HIGH: "(uint32_t)({0} >> 32)",
            Op.JOIN: "(uint64_t){1} << 32 | {0}",
        },
        types={1: "bool", 32: "uint32_t", 64: "uint64_t", 128: "quad"},
        suffixes={32: "u", 64: "ull"},
        loop="for (;;)",
        quad="QUAD",
        atomic_add="({0} += {1}) - {1}",
        barrier="",
    )

    def source(self) -> str:
        return "\n".join(
            [
                _PREAMBLE,
                *(
                    f"static const uint{bits}_t {name}[] = {{{', '.join(map(hex, values))}}};"
                    for (values, bits), name in self.tables.items()
                ),
                "void search(const uint32_t *restrict tasks, uint32_t *restrict results) {",
                "  const uint32_t lane = 0, lanes = 1, thread = 0, one = 1;",
                *([f"  quad rows[{self.row_table_words // 4}];"] if self.row_table_words else []),
                *self.code,
                "}\n",
            ]
        )


class ScalarTarget(Target):
    def forms(self, kernel: Kernel) -> list[Form]:
        return [Form()]

    def writer(self, kernel: Kernel, form: Form) -> Writer:
        return _CWriter(Shape(threads=1))
