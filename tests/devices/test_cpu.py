"""The CPU's forms of a kernel, of which a machine's tuning picks only one."""

import ctypes
import sys
import time

import pytest

from powsmith.compiler import assembler
from powsmith.compiler.targets.cpu import AVX512, CpuTarget
from powsmith.devices.cpu.code import Code
from powsmith.devices.cpu.driver import CpuDevice
from powsmith.engine import Engine
from powsmith.engine.programs import Program
from powsmith.puzzles import algorithms, nano
from tests.devices.support import CPU, NARROW_CPUS, assert_healthy, engines_on, force, forms_of, program_of
from tests.devices.test_battery import CASES, check_all_mode, ranking
from tests.support import wait_until


@pytest.mark.parametrize(
    ("target", "name"),
    [
        (CPU.values[0], "nano"),
        (CPU.values[0], "sha256d+roll"),
        (NARROW_CPUS[0].values[0], "webcash-equal"),
    ],
)
def test_every_form_is_exact(target, name, monkeypatch):
    case = CASES[name]
    rows, nonces = case.areas[0]
    with engines_on(target):
        forms = forms_of(CpuDevice(), case.job(1))
    for form in forms:
        force(monkeypatch, form)
        with engines_on(target) as engines:
            check_all_mode(engines(), case, ranking(name, rows, nonces), {"rows": rows, "nonces": nonces})
            assert program_of(engines(), case.job(1)).form == form
            assert_healthy(engines())


def test_tuning_keeps_its_winner_and_frees_the_others(monkeypatch, tmp_path):
    monkeypatch.setenv("POWSMITH_CACHE", str(tmp_path))
    job, linked, link, close = nano.job(bytes(32), 0), set(), Code.__init__, Code.close
    with Engine("cpu", threads=1) as engine:
        engine.solve(job).wait()
        monkeypatch.setattr(Code, "__init__", lambda self, *what: (linked.add(self), link(self, *what))[1])
        monkeypatch.setattr(Code, "close", lambda self: (linked.discard(self), close(self)))
        first = program_of(engine, job)
        engine.warm(job)
        wait_until(lambda: len(linked) == (program_of(engine, job) is not first))
        assert len(engine.scan(job, nonces=range(10)).wait()) == 10


def test_tuning_refuses_a_form_that_finds_nothing(monkeypatch, tmp_path):
    """It would win any race."""
    monkeypatch.setenv("POWSMITH_CACHE", str(tmp_path))
    job = nano.job(bytes(32), 0)
    with Engine("cpu", threads=1) as engine:
        engine.solve(job).wait()
        nothing = assembler.compile_object("define void @search() { ret void }", assembler.host())
        monkeypatch.setattr(assembler, "_compile", lambda *_: nothing)
        engine.warm(job)
        assert len(engine.scan(job, nonces=range(10)).wait()) == 10
        assert_healthy(engine)


@pytest.mark.parametrize("algorithm", ["scrypt:2", "scrypt:16"])
def test_the_self_test_fits_the_smallest_scratchpads(algorithm):
    job = algorithms.header_job(algorithm, bytes(80), 2**255)
    assert job.pad_lines >= job.self_test.pad_lines
    with Engine("cpu", threads=2) as engine:
        found = [solution.nonce for solution in engine.scan(job, nonces=range(200)).wait()]
    assert found == [nonce for nonce in range(200) if job.check(0, nonce)[-1] < 128]


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("POWSMITH_CPU", "mmx")
    with pytest.raises(ValueError, match="POWSMITH_CPU is 'mmx'"):
        Engine("cpu")


LARGE_FRAME = """
@table = private constant [2 x i32] [i32 5, i32 7]
define i32 @entry(i32 %k) nounwind {
  %frame = alloca [20000 x i32]
  %from = getelementptr i32, ptr @table, i32 %k
  %to = getelementptr i32, ptr %frame, i32 %k
  %value = load i32, ptr %from
  store volatile i32 %value, ptr %to
  ret i32 %value
}
"""


def test_code_with_constants_and_a_large_frame_runs():
    address = Code(assembler.compile_object(LARGE_FRAME, assembler.host()), "entry").address
    assert ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(address)(1) == 7


def test_code_for_windows_is_elf_and_calls_the_stack_probe_that_is_linked():
    code = assembler.compile_object(LARGE_FRAME, assembler.Processor("x86_64-pc-windows-msvc", "x86-64"))
    assert code.startswith(b"\x7fELF")
    assert b"\0__chkstk\0" in code


def test_a_long_kernel_is_compiled_apart_to_the_same_code(monkeypatch):
    expected = assembler.compile_object(LARGE_FRAME, assembler.host())
    monkeypatch.setattr(assembler, "_MOST_LINES", 0)
    with pytest.raises(RuntimeError, match="parsing error"):
        assembler.compile_object("nonsense\n", assembler.host())
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", "/no/python")
        assert assembler.compile_object(LARGE_FRAME, assembler.host()) == expected
    monkeypatch.setattr(assembler, "_compile", lambda *_: pytest.fail("it would hold up other kernels"))
    assert assembler.compile_object(LARGE_FRAME, assembler.host()) == expected


@pytest.mark.parametrize("name", ["nano", "sha256d", "webcash", "create2"])
def test_the_favourite_form_is_one_that_tuning_races(name):
    target, job = CpuTarget(AVX512._replace(name="znver5")), algorithms.sample(name)
    kernel = job.puzzle.trace(job.test.kind)
    assert target.favourite(kernel) in target.forms(kernel)
    assert target.favourite(kernel).vectors == (1 if name == "create2" else 2)
    assert CpuTarget(AVX512).favourite(kernel) == target.forms(kernel)[0]


def test_a_slow_copy_of_a_tuned_kernel_is_replaced(monkeypatch):
    job, copies, run_here = algorithms.sample("nano"), [], Program.run_here
    with Engine("cpu", threads=1) as engine:
        engine.warm(job)

    def slow_at_first(program, piece):
        if program not in copies:
            copies.append(program)
        if program is copies[0]:
            time.sleep(0.002)
        return run_here(program, piece)

    monkeypatch.setattr(Program, "run_here", slow_at_first)
    with Engine("cpu", threads=1) as engine:
        engine.warm(job)
        first, second = copies
        assert second.form == first.form
        assert program_of(engine, job) is second
