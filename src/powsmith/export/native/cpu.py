"""`--target c`: every form that the engine might choose, for each instruction set, as assembly.

LLVM writes it for ELF. With its labels and sections behind macros, one text serves Mach-O and COFF too.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from powsmith.compiler.assembler import Processor
from powsmith.compiler.targets.cpu import AssemblyTarget
from powsmith.export.native import library
from powsmith.export.subject import Subject
from powsmith.kernels.artifact import Artifact

_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
_BUILT_FOR = {
    _X86: "defined(__x86_64__) && !defined(__ILP32__)",
    _ARM: "defined(__aarch64__) && !defined(__ILP32__)",
}
# The likeliest first. `supported` in static/cpu.h tests for each one's features.
_LEVELS = {
    "avx512": Processor(_X86, "x86-64-v4", "+avx2,+avx512f"),
    "avx2": Processor(_X86, "x86-64-v3", "+avx2"),
    "sha": Processor(_X86, "x86-64-v2", "+sha"),
    "sse2": Processor(_X86, "x86-64"),
    "sha3": Processor(_ARM, "generic", "+neon,+sha3,+reserve-x18"),  # It also has a rotation.
    "neon": Processor(_ARM, "generic", "+neon,+reserve-x18"),
}


class _Kernel(NamedTuple):
    level: str
    name: str
    symbol: str
    artifact: Artifact


def _artifacts(subject: Subject, level: str) -> list[Artifact]:
    recipe = subject.searching(AssemblyTarget(_LEVELS[level]))
    forms = recipe.forms()
    if level == "sha":  # Only forms without vectors use these instructions.
        forms = [form for form in forms if not form.vectors]
    if level == "sse2":  # A second vector would spill its registers.
        forms = [form for form in forms if form.vectors == 1]
    return library.distinct_artifacts(recipe, forms)


def _kernels(subject: Subject, name: str) -> list[_Kernel]:
    levels = {level: _artifacts(subject, level) for level in _LEVELS}
    levels["sha3"] = [artifact for artifact in levels["sha3"] if artifact not in levels["neon"]]
    return [
        _Kernel(level, f"{level}.{number}", f"{name}_{level}_{number}", artifact)
        for level, artifacts in levels.items()
        for number, artifact in enumerate(artifacts, 1)
    ]


def _for_any_format(kernel: _Kernel) -> str:
    text, own = kernel.artifact.code.decode(), kernel.name.replace(".", "_")
    symbol = f"SYMBOL({kernel.symbol})"
    for pattern, replacement in (
        (r"^\t\.(file|type|size|section\t\"\.note).*\n|^\n", ""),
        (r"^\t\.section\t\.rodata.*", "\tCONSTANTS"),
        (r"^\t\.globl\tsearch$", f"\t.globl\t{symbol}\n\tHIDDEN({symbol})"),
        (r"^search:", f"{symbol}:"),
        # Loops start on a cache line. Otherwise the rate depends on where the user's linker puts the kernel:
        # by a quarter, for a loop that only just fits the cache of decoded instructions.
        (r"^\t\.p2align\t4$", "\t.p2align\t6"),
        (r"(adrp\t\w+, )(\.L\w+)", r"\1PAGE_OF(\2)"),
        (r":lo12:(\.L\w+)", r"WITHIN_PAGE(\1)"),
        (r"\.L(\w+)", rf"LABEL({own}_\1)"),
    ):
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return "\t.arch\tarmv8.2-a+sha3\n" + text if kernel.level == "sha3" else text


def _entry(kernel: _Kernel) -> str:
    lanes = kernel.artifact.threads * kernel.artifact.each
    return f'    {{"{kernel.name}", {kernel.level.upper()}, {lanes}, {kernel.symbol}}},\n'


def _by_architecture(kernels: list[_Kernel], text_of: Callable[[_Kernel], str]) -> str:
    parts = []
    for triple, test in _BUILT_FOR.items():
        own = [kernel for kernel in kernels if _LEVELS[kernel.level].triple == triple]
        parts += [f"#if {test}\n", *map(text_of, own), "#endif\n"]
    return "".join(parts)


def files(subject: Subject) -> dict[str, str]:
    kernels = _kernels(subject, library.name_of(subject, "c"))
    values = {
        "assembly": _by_architecture(kernels, _for_any_format),
        "declarations": _by_architecture(kernels, lambda kernel: f"vector_code {kernel.symbol};\n"),
        "entries": _by_architecture(kernels, _entry) + '    {"scalar", PLAIN, 1, 0},\n',
    }
    own_files = {"back-end.h": "cpu.h", "vectors.S": "vectors.S"}
    return library.files(subject, "c", [kernel.artifact for kernel in kernels], own_files, values)
