"""Machine code from LLVM IR, through llvmlite."""

import os
import pickle
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm

from powsmith.compiler.llvm_lock import LLVM_BUSY, hold_during_forks

# llvmlite takes this around each call. Its destructors call it on whichever thread collects garbage.
with suppress(AttributeError):  # It is private.
    hold_during_forks(llvm.ffi.lib._lock._lock)
hold_during_forks(LLVM_BUSY)

# Of IR that is compiled in this process. They take about a second, and a child's start 0.1 s.
_MOST_LINES = 40_000
# Strength reduction takes a scalar hash for a loop's arithmetic: 25 SHA-256s in a row cost it minutes.
_MOST_SCALAR_ADDS = 2000
_WITHOUT = {
    "native": (),
    "avx2+sha": ("avx512", "avx10", "evex", "amx"),
    "avx2": ("avx512", "avx10", "evex", "amx", "sha"),
}
# A call out of an object, such as to the stack probe, needs a writable table of addresses. llvmlite's memory
# manager reserves nothing for it and aborts, unless it finds room left beside other writable data.
_ROOM = "\n@room = private global [256 x i8] zeroinitializer\n"


class Processor(NamedTuple):
    triple: str
    name: str
    features: str = ""
    compiler: str = llvmlite.__version__

    @property
    def flags(self) -> frozenset[str]:
        return frozenset(flag[1:] for flag in self.features.split(",") if flag.startswith("+"))

    @property
    def vector_bits(self) -> int:
        return 512 if "avx512f" in self.flags else 256 if "avx2" in self.flags else 128

    @property
    def instruction_set(self) -> str:
        narrow = "SSE2" if self.triple.startswith("x86") else "NEON" if "64-" in self.triple else "SIMD"
        return {512: "AVX-512", 256: "AVX2", 128: narrow}[self.vector_bits]


def host() -> Processor:
    """This CPU, or a narrower one if POWSMITH_CPU says `avx2+sha`, `avx2` or `sse2`."""
    return _host(os.environ.get("POWSMITH_CPU", "").strip().lower() or "native")


@cache
def _host(level: str) -> Processor:
    triple = llvm.get_process_triple()
    if level == "sse2" and triple.startswith("x86"):
        return Processor(triple, "x86-64")
    if level not in _WITHOUT:
        raise ValueError(f"POWSMITH_CPU is {level!a}: use {', '.join(_WITHOUT)} or, on x86, sse2")
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM has no list for some systems; the CPU's name then implies the features.
        features = {}
    flags = [
        f"{'+' if on and not name.startswith(_WITHOUT[level]) else '-'}{name}"
        for name, on in features.items()
    ]
    return Processor(triple, llvm.get_host_cpu_name(), ",".join(sorted(flags)))


def target_machine(processor: Processor, for_linker: bool = False) -> "llvm.TargetMachine":
    native = processor.triple == llvm.get_process_triple() and not for_linker
    if native:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    # The JIT's default code model gives every constant a 64-bit address in a register. Our driver keeps an
    # object's code and constants together, so x86 can reach them from the instruction pointer.
    model = {"reloc": "pic", "codemodel": "small"} if processor.triple.startswith("x86") or for_linker else {}
    # The JIT loads only ELF reliably, and llvmlite asks for that on Windows only with the default code model.
    triple = f"{processor.triple}-elf" if "windows" in processor.triple else processor.triple
    return llvm.Target.from_triple(triple).create_target_machine(
        processor.name,
        processor.features,
        opt=3,
        jit=native,
        **(model if native or for_linker else {"codemodel": "default"}),
    )


def compile_object(text: str, processor: Processor, keep_order: bool = False) -> bytes:
    """A long text goes to a child process: LLVM does one thing at a time, and other kernels would wait."""
    if text.count("\n") > _MOST_LINES and not hasattr(sys, "frozen"):
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # Then it is compiled, or fails, here.
            return _in_child(text, processor, keep_order)
    with LLVM_BUSY:
        return _compile(text, processor, keep_order)


def compile_assembly(text: str, processor: Processor, keep_order: bool = False) -> bytes:
    """The same code as text, for another program's assembler and linker."""
    with LLVM_BUSY:
        return _compile(text, processor, keep_order, assembly=True)


def _in_child(text: str, processor: Processor, keep_order: bool) -> bytes:
    import subprocess

    from powsmith import processes

    with LLVM_BUSY:  # A fork meanwhile would hold open the pipe by which `subprocess` learns of the start.
        child = processes.start(_serve, stderr=subprocess.DEVNULL)
    with child:
        assert child.stdin
        assert child.stdout
        pickle.dump((text, processor, keep_order), child.stdin)
        child.stdin.flush()
        code: bytes = pickle.load(child.stdout)
    return code


def _serve() -> None:
    def end_with_input() -> None:
        os.read(0, 1)
        os._exit(1)

    arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=end_with_input, daemon=True).start()
    pickle.dump(_compile(*arguments), sys.stdout.buffer)


def _switch(scheduler: bool, strength_reduction: bool) -> None:
    llvm.set_option("powsmith", f"-enable-misched={int(scheduler)}")
    llvm.set_option("powsmith", f"-disable-lsr={int(not strength_reduction)}")


def _compile(text: str, processor: Processor, keep_order: bool, assembly: bool = False) -> bytes:
    """No pass runs before code generation: LLVM's own regrouping would undo ours."""
    machine = target_machine(processor, assembly)
    context = llvm.create_context()
    room = _ROOM if processor.triple.startswith("x86") and not assembly else ""
    module = llvm.parse_assembly(text + room, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # Its scheduler would undo our interleaving. The switches are the whole process's, so they are put back.
    _switch(scheduler=not keep_order, strength_reduction=text.count("= add i") <= _MOST_SCALAR_ADDS)
    try:
        code: bytes = machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)
    finally:
        _switch(scheduler=True, strength_reduction=True)
    module.close()
    return code
