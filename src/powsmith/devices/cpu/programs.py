"""Kernels on the CPU: plain ones, tuned for this machine, and those with a scratchpad."""

import ctypes
import mmap
import sys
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
_MADV_POPULATE_WRITE = 23
_NEAR_BYTES = 2 << 20  # A scratchpad up to this size stays in a cache near its core.
_CACHE_BYTES = 16 << 20  # Scratchpads larger than this would only flush the caches.


def native_width(kernel: Kernel) -> int:
    return jit.host().vector_bits // kernel.bits


class _Code(NamedTuple):
    address: int
    source: Source


def _compiled(
    kernel: Kernel, width: int, side: Kernel | None = None, sides: int = 0, streaming: bool = False
) -> _Code:
    processor = jit.host()
    machine = processor.machine._replace(keeps_order=width > 1)
    writer = LlvmWriter(width, streaming)
    code, source = cache.built(
        (kernel.fingerprint, processor, width, side and side.fingerprint, sides, streaming, machine),
        lambda: render(kernel, machine, writer, side, sides),
        lambda text: jit.compile_object(text, processor, machine.keeps_order),
    )
    return _Code(jit.load(code, "search"), source)


def _address(buffer: bytearray | mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def _running(board: Board, wait: Callable[[], None]) -> Run:
    return Run(wait, lambda index: board.results.__setitem__(board.stop_offset(index), 1))


class PlainProgram(LocalProgram):
    """Tuning picks a form: how many vectors to interleave, and how many scalar lanes to weave in."""

    def __init__(self, puzzle: Puzzle, pool: Callable[[], Pool], threads: int) -> None:
        self._puzzle, self._pool, self._threads = puzzle, pool, threads
        self._kernel = puzzle.trace()
        # As the hash is when it may use this CPU's special instructions, which work on one lane each.
        self._special = once(lambda: puzzle.trace(features=jit.host().flags))
        self._key = ("tuning", self._kernel.fingerprint, jit.host())
        chosen = cache.read(self._key)
        self._tuned = chosen is not None
        self._code = self._form(*map(int, chosen.split())) if chosen else self._form(1, 0)
        self.max_rows, self.lanes = self._code.source.max_rows, 12 * native_width(self._kernel)
        self.run_here = lambda piece: _run_here(self._code, piece)

    def _form(self, vectors: int, sides: int) -> _Code:
        if not vectors:
            return _compiled(self._special(), 1, self._special(), sides - 1)
        side = self._special() if sides else None
        return _compiled(self._kernel, vectors * native_width(self._kernel), side, sides)

    def start(self, board: Board) -> Run:
        call = (self._code.address, _address(board.tasks), _address(board.results), 0, 0)
        return _running(board, self._pool().start([call] * self._threads))

    def tune(self) -> None:
        if self._tuned:
            return
        self._tuned = True
        has_special = self._special().fingerprint != self._kernel.fingerprint
        times = self._race([(1, 0), (2, 0), *([(0, 3), (0, 4), (0, 6)] if has_special else [(1, 1)])])
        if times[2, 0] < 0.8 * times[1, 0]:  # The vector units were waiting for results, and may still be.
            times = self._race([*times, (3, 0)])
        best = min(times, key=times.__getitem__)
        self._code = self._form(*best)
        cache.write(self._key, b"%d %d" % best)

    def _race(self, forms: list[tuple[int, int]]) -> dict[tuple[int, int], float]:
        codes, puzzle = {form: self._form(*form) for form in forms}, self._puzzle

        # The engine tested only the present form, and one that finds nothing would never be caught.
        proof = Slice.blank(puzzle, min(self.max_rows, 3), self.lanes, bound=1 << 31)
        hits = sorted(_run_here(self._code, proof).hits)
        if any(sorted(_run_here(code, proof).hits) != hits for code in codes.values()):
            raise DeviceError(f"the forms of the {puzzle.name} kernel disagree")
        timed = Slice.blank(puzzle, self.max_rows, self.lanes)
        while _seconds(self._code, timed) < 3e-4:
            timed = timed._replace(nonces=2 * timed.nonces)
        # The best of many short turns is little disturbed by whatever else the machine does.
        rounds = [{form: _seconds(code, timed) for form, code in codes.items()} for _ in range(40)]
        return {form: min(times[form] for times in rounds) for form in forms}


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
            self.pages = mmap.mmap(-1, size + _HUGE_PAGE, **private)
        except OSError as error:
            raise NotEnoughMemory(f"cpu needs {size} bytes, and the system refused them: {error}") from error
        scratchpads.add(self.pages)
        with suppress(AttributeError, OSError):
            self.pages.madvise(mmap.MADV_HUGEPAGE)
        self.start = -(-_address(self.pages) // _HUGE_PAGE) * _HUGE_PAGE


class PadProgram(LocalProgram):
    """One hash in each vector lane. Or a single one, on a team of lanes, that gives the whole digest."""

    def __init__(
        self, puzzle: Puzzle, pad_rows: int, limits: Limits, pool: Callable[[], Pool] | None, threads: int
    ) -> None:
        """Without a `pool`, it is the digest program, and runs on the thread that waits for it."""
        self._pool, self._threads = pool, threads

        kernel = puzzle.trace(team=1 if pool else QUAD, digest=not pool)
        vector = native_width(kernel) if pool else kernel.team
        width, row_bytes = vector // kernel.team, 4 * kernel.row_words * kernel.team
        busy = width * threads
        # A second vector for each thread computes while the first one's rows arrive from memory.
        groups = 2 if pool and width * pad_rows * row_bytes > _NEAR_BYTES else 1
        appetite = Appetite(width, busy, groups * busy, latency=0.4, step_seconds=2e-7)
        budget = pad_budget(limits.memory)
        self.plan = plan = choose(appetite, pad_rows or 1, row_bytes or 4, budget, limits, "cpu")
        if plan.gap > 1:
            kernel = puzzle.trace(plan.gap, kernel.team, digest=not pool)
        self.lanes, self.groups = plan.lanes, -(-plan.lanes // busy)
        pad_bytes = self.groups * width * plan.lane_bytes
        self._code = _compiled(kernel, vector, streaming=bool(pool) and pad_bytes > _CACHE_BYTES)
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

    def tune(self) -> None:
        """Have the pages mapped now, which can take longer than a batch. In pieces, as this holds the GIL."""
        pages = self._memory.pages
        with suppress(OSError, ValueError):  # Before Linux 5.14, or closed meanwhile.
            for start in range(0, len(pages), _HUGE_PAGE) if sys.platform == "linux" else ():
                pages.madvise(_MADV_POPULATE_WRITE, start, _HUGE_PAGE)

    def close(self) -> None:
        self._memory.pages.close()
