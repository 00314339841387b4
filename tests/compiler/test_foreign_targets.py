"""Code for machines that the tests may not have: PTX is assembled, and NEON is run under QEMU."""

import mmap
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from powsmith.compiler.render import render
from powsmith.compiler.render.llvm import LlvmWriter
from powsmith.compiler.render.targets import default_target
from powsmith.devices import Device
from powsmith.devices.cpu import jit
from powsmith.devices.local import LocalProgram, Run
from powsmith.devices.plan import Plan
from powsmith.engine import Engine
from powsmith.puzzles import algorithms
from tests.compiler import graphs
from tests.compiler.test_renderers import check_random_puzzle
from tests.devices.support import assert_healthy
from tests.devices.test_battery import CASES, check_all_mode, check_first_mode, ranking
from tests.support import absent, program


def ptxas():
    packaged = (path for folder in sys.path for path in Path(folder).glob("nvidia/*/bin/ptxas"))
    return shutil.which("ptxas") or next(packaged, None) or absent("ptxas is absent (PyPI nvidia-cuda-nvcc)")


def assemble(kernel, folder):
    (folder / "search.ptx").write_text(render(kernel, *default_target("ptx", kernel)).text)
    command = [ptxas(), "-arch=sm_90", "-O0", "--warning-as-error", "search.ptx", "-o", "search.cubin"]
    subprocess.run(command, cwd=folder, check=True)
    assert (folder / "search.cubin").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("algorithm", "gap"),
    [("nano", 1), ("sha256d", 1), ("sha256d+roll", 1), ("webcash", 1), ("scrypt", 1), ("scrypt-jane", 3)],
)
def test_ptx_assembles(algorithm, gap, tmp_path):
    assemble(algorithms.sample(algorithm).puzzle.trace(gap), tmp_path)


def test_ptx_of_random_graphs_assembles(tmp_path):
    for seed in range(10):
        assemble(graphs.puzzle(seed, bool(seed % 2)).trace(), tmp_path)


ARM = jit.Processor("aarch64-unknown-linux-gnu", "generic", "+neon")
PART = 4 << 20  # Of the file that holds a kernel's four arguments: tasks, results, state and scratchpad.
START = f"""
.globl _start
_start: // mmap(0, size, read and write, shared, standard input, 0); search(...); exit(0)
    mov x0, 0; mov x1, {4 * PART}; mov x2, 3; mov x3, 1; mov x4, 0; mov x5, 0; mov x8, 222; svc 0
    add x1, x0, {PART}; add x2, x1, {PART}; add x3, x2, {PART}; bl search
    mov x0, 0; mov x8, 93; svc 0
"""


class Emulated(Device):
    """Each launch is a run of a freestanding AArch64 program."""

    name, description, depth, seconds = "qemu", "an emulated ARM processor", 1, 1

    def __init__(self, folder):
        self.folder, self.qemu = folder, program("qemu-aarch64", "qemu-user")
        assembler, self.linker = (
            program(f"aarch64-linux-gnu-{tool}", "binutils-aarch64-linux-gnu") for tool in ("as", "ld")
        )
        subprocess.run([assembler, "-o", folder / "start.o"], input=START, text=True, check=True)

    def load(self, puzzle, pad_rows, limits):
        return EmulatedProgram(self, puzzle.trace(limits.lookup_gap or 1), pad_rows, limits.lookup_gap)


class EmulatedProgram(LocalProgram):
    steps = 5000

    def __init__(self, device, kernel, pad_rows, gap):
        self.lanes = ARM.vector_bits // kernel.bits
        source, folder = render(kernel, ARM.machine, LlvmWriter(self.lanes)), device.folder
        self.max_rows = source.max_rows
        self.plan = Plan(self.lanes, gap, 128 * pad_rows) if pad_rows else None
        (folder / "search.o").write_bytes(jit.compile_object(source.text, ARM))
        self.command, self.memory = [device.qemu, folder / kernel.fingerprint], folder / "memory"
        subprocess.run([device.linker, "start.o", "search.o", "-o", self.command[1]], cwd=folder, check=True)
        self.memory.write_bytes(bytes(4 * PART))

    def start(self, board):
        with self.memory.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            results = slice(PART, PART + len(board.results))
            memory[: len(board.tasks)], memory[results] = board.tasks, board.results
            subprocess.run(self.command, stdin=file, check=True)
            board.results[:] = memory[results]
        return Run(lambda: None)


@pytest.mark.parametrize("name", ["nano", "sha256d", "webcash-stamped", "scrypt-80-gap1"])
def test_neon_is_exact(name, tmp_path):
    case = CASES[name]
    rows, nonces = case.areas[0]
    area = {"rows": rows, "nonces": nonces[:21] if case.gap else nonces}
    with Engine([Emulated(tmp_path)], lookup_gap=case.gap) as engine:
        for check in check_all_mode, check_first_mode:
            check(engine, case, ranking(name, **area), area)
        assert_healthy(engine)


def test_neon_runs_random_graphs(tmp_path):
    with Engine([Emulated(tmp_path)]) as engine:
        for seed in range(2):
            check_random_puzzle(engine, seed)
