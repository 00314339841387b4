"""Code for machines that the tests may not have: PTX is assembled, and NEON is run under QEMU."""

import mmap
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from powsmith.compiler.assembler import Processor
from powsmith.compiler.targets import Form
from powsmith.compiler.targets.cpu import CpuTarget
from powsmith.compiler.targets.ptx import PtxTarget
from powsmith.devices import Device, Module, Run
from powsmith.engine import Engine
from powsmith.kernels.plan import DeviceModel
from powsmith.kernels.recipe import Recipe
from powsmith.puzzles import Job, algorithms
from tests.compiler import graphs
from tests.compiler.test_renderers import check_random_puzzle
from tests.devices.support import assert_healthy
from tests.devices.test_battery import CASES, check_all_mode, check_first_mode, ranking
from tests.devices.test_conditions import DATA, KECCAKS, conditions
from tests.support import absent, program


def ptxas():
    packaged = (path for folder in sys.path for path in Path(folder).glob("nvidia/*/bin/ptxas"))
    return shutil.which("ptxas") or next(packaged, None) or absent("ptxas is absent (PyPI nvidia-cuda-nvcc)")


def assemble(job, capability, folder, planned=Form(), most=None, options=()):  # noqa: B008
    """Each form that the card may be given, as relocatable code, which is what the driver's linker makes."""
    recipe = Recipe(job.puzzle, job.test.kind, PtxTarget(capability))
    kernel = recipe.kernel(planned)
    forms = recipe.target.forms(kernel)
    forms += [] if kernel.sweeps else recipe.target.variations(kernel, forms[0])
    for form in forms[:most]:
        form = form._replace(machine=form.machine._replace(short_chains=planned.team > 1))
        (folder / "search.ptx").write_bytes(
            recipe.build(form._replace(gap=planned.gap, team=planned.team)).code
        )
        command = [ptxas(), f"-arch=sm_{capability}", "--compile-only", "--warning-as-error", *options]
        subprocess.run([*command, "search.ptx", "-o", "search.cubin"], cwd=folder, check=True)
        assert (folder / "search.cubin").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("capability", [75, 86, 90, 120])
@pytest.mark.parametrize(
    ("algorithm", "planned"),
    [("nano", Form()), ("webcash", Form()), ("scrypt-jane", Form()), ("scrypt-jane", Form(gap=3, team=4))],
    ids=["nano", "webcash", "scrypt-jane", "scrypt-jane in teams"],
)
def test_every_form_of_ptx_assembles(algorithm, planned, capability, tmp_path):
    assemble(algorithms.sample(algorithm), capability, tmp_path, planned)


@pytest.mark.parametrize("capability", [75, 86, 90, 120])
def test_ptx_of_conditions_and_of_sliced_forms_assembles(capability, tmp_path):
    puzzle, oracle, _ = KECCAKS
    made = conditions([oracle(0, nonce) for nonce in range(200)], puzzle.order)
    for name in made if capability == 90 else ["mask"]:
        assemble(Job(puzzle, DATA, made[name][0]), capability, tmp_path, most=None if name == "mask" else 1)


def test_nano_keeps_its_words_in_registers(tmp_path):
    assemble(algorithms.sample("nano"), 90, tmp_path, most=2, options=["--warn-on-spills"])


def test_ptx_of_random_graphs_assembles(tmp_path, seeds):
    for seed in seeds(6):
        assemble(graphs.job(seed, seed % 2, 0), 90, tmp_path)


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
    target = CpuTarget(Processor("aarch64-unknown-linux-gnu", "generic", "+neon"))

    def __init__(self, folder):
        self.folder, self.qemu = folder, program("qemu-aarch64", "qemu-user")
        assembler, self.linker = (
            program(f"aarch64-linux-gnu-{tool}", "binutils-aarch64-linux-gnu") for tool in ("as", "ld")
        )
        subprocess.run([assembler, "-o", folder / "start.o"], input=START, text=True, check=True)

    def load(self, artifact, memory=()):
        return EmulatedModule(self, artifact)

    def models(self, lane_bytes, wide=False):
        return [DeviceModel(4, 4, 4, 0, 1e-6)]

    def free_memory(self, asked):
        return PART

    def allocate(self, size):
        assert size <= PART

    def release(self, buffer):
        pass


class EmulatedModule(Module):
    threads = 4

    def __init__(self, device, artifact):
        folder = Path(tempfile.mkdtemp(dir=device.folder))
        (folder / "search.o").write_bytes(artifact.code)
        self.command, self.memory = [device.qemu, folder / "program"], folder / "memory"
        subprocess.run([device.linker, "../start.o", "search.o", "-o", "program"], cwd=folder, check=True)
        self.memory.write_bytes(bytes(4 * PART))

    def start(self, tasks, results, threads):
        with self.memory.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            place = slice(PART, PART + len(results))
            memory[: len(tasks)], memory[place] = tasks, results
            subprocess.run(self.command, stdin=file, check=True)
            results[:] = memory[place]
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


def test_neon_runs_random_graphs(tmp_path, seeds):
    with Engine([Emulated(tmp_path)]) as engine:
        for seed in seeds(2):
            check_random_puzzle(engine, seed)
