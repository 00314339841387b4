"""Kernels on the CPU: plain ones, tuned for this machine, and those with a scratchpad."""

import ctypes
import mmap
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache as once
from typing import NamedTuple

from powsmith.compiler.kernel import Kernel
from powsmith.compiler.render import Source, render
from powsmith.compiler.render.llvm import LlvmWriter
from powsmith.compiler.team import QUAD
from powsmith.devices import cache
from powsmith.devices.base import Limits, Outcome, Slice
from powsmith.devices.board import Board
from powsmith.devices.cpu import jit
from powsmith.devices.cpu.pool import Pool
from powsmith.devices.host import pad_budget, scratchpads
from powsmith.devices.local import LocalProgram, Run
from powsmith.devices.plan import Appetite, choose
from powsmith.errors import DeviceError, NotEnoughMemory
from powsmith.puzzles import Puzzle

_POINTERS = [ctypes.c_void_p] * 4
_HOLDING_GIL, _WITHOUT_GIL = ctypes.PYFUNCTYPE(None, *_POINTERS), ctypes.CFUNCTYPE(None, *_POINTERS)
_HUGE_PAGE = 2 << 20
_CACHE_BYTES = 16 << 20  # Scratchpads larger than this would only flush the caches.


def llvm_source(kernel: Kernel, width: int, streaming: bool = False) -> Source:
    # Windows needs large frames touched page by page, and its helper for that is not linked.
    writer = LlvmWriter(width, streaming, attributes='"probe-stack"="inline-asm"')
    return render(kernel, jit.host().machine, writer)


def native_width(kernel: Kernel) -> int:
    return jit.host().vector_bits // kernel.bits


class _Code(NamedTuple):
    address: int
    width: int
    source: Source


def _compiled(kernel: Kernel, width: int, streaming: bool = False) -> _Code:
    processor = jit.host()
    code, source = cache.built(
        (kernel.fingerprint, processor, width, streaming),
        lambda: llvm_source(kernel, width, streaming),
        lambda text: jit.compile_object(text, processor),
    )
    return _Code(jit.load(code, "search"), width, source)


def _address(buffer: bytearray | mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def _running(board: Board, wait: Callable[[], None]) -> Run:
    return Run(wait, lambda index: board.results.__setitem__(board.stop_offset(index), 1))


class PlainProgram(LocalProgram):
    """Tuning picks a form: how many streams to interleave, and whether to use special instructions."""

    def __init__(self, puzzle: Puzzle, pool: Callable[[], Pool], threads: int) -> None:
        self._puzzle, self._pool, self._threads = puzzle, pool, threads
        self._kernel = puzzle.trace()
        # As the hash is when it may use this CPU's special instructions, which work on one lane each.
        self._special = once(lambda: puzzle.trace(features=jit.host().flags))
        self._key = ("tuning", self._kernel.fingerprint, jit.host())
        chosen = cache.read(self._key)
        self._tuned = chosen is not None
        self._code = self._form(*map(int, chosen.split())) if chosen else self._form(1, False)
        self.max_rows, self.lanes = self._code.source.max_rows, 12 * native_width(self._kernel)
        self.run_here = lambda piece: _run_here(self._code, piece)

    def _form(self, streams: int, special: int) -> _Code:
        if special:
            return _compiled(self._special(), streams)
        return _compiled(self._kernel, streams * native_width(self._kernel))

    def start(self, board: Board) -> Run:
        call = (self._code.address, _address(board.tasks), _address(board.results), 0, 0)
        return _running(board, self._pool().start([call] * self._threads))

    def tune(self) -> None:
        if self._tuned:
            return
        self._tuned = True
        forms = {(streams, 0): self._form(streams, 0) for streams in (1, 2, 3)}
        if self._special().fingerprint != self._kernel.fingerprint:
            forms |= {(streams, 1): self._form(streams, 1) for streams in (2, 3, 4)}
        puzzle, rows = self._puzzle, self.max_rows
        piece = Slice(
            bytes(puzzle.data_size), bytes(puzzle.row_size * rows), 0, 0, False, 0, rows, 0, self.lanes
        )
        # The engine tested only the present form, and one that finds nothing would never be caught.
        proof = piece._replace(
            bound=1 << 31, rows=min(rows, 3), row_data=bytes(puzzle.row_size * min(rows, 3))
        )
        hits = sorted(_run_here(self._code, proof).hits)
        if any(sorted(_run_here(code, proof).hits) != hits for code in forms.values()):
            raise DeviceError(f"the forms of the {puzzle.name} kernel disagree")
        while _seconds(self._code, piece) < 3e-4:
            piece = piece._replace(nonces=2 * piece.nonces)
        # The best of many short turns is little disturbed by whatever else the machine does.
        rounds = [{form: _seconds(code, piece) for form, code in forms.items()} for _ in range(40)]
        best = min(forms, key=lambda form: min(times[form] for times in rounds))
        self._code = forms[best]
        cache.write(self._key, b"%d %d" % best)


def _run_here(code: _Code, piece: Slice) -> Outcome:
    board = Board([piece])
    _HOLDING_GIL(code.address)(_address(board.tasks), _address(board.results), 0, 0)
    return board.outcomes()[0]


def _seconds(code: _Code, piece: Slice) -> float:
    started = time.perf_counter()
    _run_here(code, piece)
    return time.perf_counter() - started


class _Memory:
    """Pages that cost nothing until touched; huge ones where there are any, as rows are read at random."""

    def __init__(self, size: int) -> None:
        private = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
        try:
            self.pages = mmap.mmap(-1, size + _HUGE_PAGE, **private)  # type: ignore[arg-type]
        except OSError as error:
            raise NotEnoughMemory(f"cpu needs {size} bytes, and the system refused them: {error}") from error
        scratchpads.add(self.pages)
        with suppress(AttributeError, OSError):
            self.pages.madvise(mmap.MADV_HUGEPAGE)
        self.start = -(-_address(self.pages) // _HUGE_PAGE) * _HUGE_PAGE


class PadProgram(LocalProgram):
    """One hash in each vector lane. With `digest`, a single lane that gives the whole hash."""

    def __init__(
        self, puzzle: Puzzle, pad_rows: int, limits: Limits, pool: Callable[[], Pool] | None, threads: int
    ) -> None:
        """Without a `pool`, it is the digest program, and runs on the thread that waits for it."""
        self._pool, self._threads = pool, threads
        import os

        kernel = puzzle.trace(team=int(os.environ.get("XT", 1)) if pool else QUAD, digest=not pool)
        vector = native_width(kernel) if pool else kernel.team
        width = vector // kernel.team
        row_bytes, busy = 4 * kernel.row_words * kernel.team, width * threads
        # A second vector for each thread computes while the first one's rows arrive.
        appetite = Appetite(
            width,
            busy,
            most=int(os.environ.get("XG", 2)) * busy if pool else 1,
            latency=float(os.environ.get("XL", 0.5)),
            step_seconds=1.5e-7,
        )
        self.plan = plan = choose(
            appetite, pad_rows or 1, row_bytes or 4, pad_budget(limits.memory), limits, "cpu"
        )
        if plan.gap > 1:
            kernel = puzzle.trace(plan.gap, team=kernel.team, digest=not pool)
        self.lanes, self.groups = plan.lanes, -(-plan.lanes // busy)
        pad_bytes = self.groups * width * plan.lane_bytes
        self._code = _compiled(
            kernel, vector, streaming=bool(pool) and pad_bytes > int(os.environ.get("XS", _CACHE_BYTES))
        )
        state_bytes = -(-4 * self.groups * vector * self._code.source.state_words // 4096) * 4096
        working = min(threads, plan.lanes // width)
        self._memory = _Memory(working * (pad_bytes + state_bytes))
        pads, states = self._memory.start, self._memory.start + working * pad_bytes
        self._places = [(states + k * state_bytes, pads + k * pad_bytes) for k in range(working)]

    def start(self, board: Board) -> Run:
        shared = (self._code.address, _address(board.tasks), _address(board.results))
        calls = [(*shared, *place) for place in self._places]
        if not self._pool:
            return _running(board, lambda: _WITHOUT_GIL(calls[0][0])(*calls[0][1:]))
        return _running(board, self._pool().start(calls))

    def close(self) -> None:
        self._memory.pages.close()
