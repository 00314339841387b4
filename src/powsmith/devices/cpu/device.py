"""The CPU as a device, and as the engine's reference for hashes that `hashlib` lacks."""

import threading
from functools import cache

from powsmith.devices.base import Device, Limits, Program, Slice
from powsmith.devices.board import Board
from powsmith.devices.cpu import jit
from powsmith.devices.cpu.pool import Pool
from powsmith.devices.cpu.programs import PadProgram, PlainProgram
from powsmith.devices.host import cores
from powsmith.devices.local import Batch
from powsmith.puzzles import Puzzle


class CpuDevice(Device):
    name = "cpu"

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or cores()
        self.seconds = 0.02 + 2e-4 * self.threads / cores()  # Each thread must get to work within a launch.
        processor = jit.host()
        plural = "s" * (self.threads > 1)
        self.description = f"{processor.name}, {processor.instruction_set}, {self.threads} thread{plural}"
        self._pool = cache(lambda: Pool(self.threads))

    def load(self, puzzle: Puzzle, pad_rows: int, limits: Limits) -> Program:
        if pad_rows:
            return PadProgram(puzzle, pad_rows, limits, self._pool, self.threads)
        return PlainProgram(puzzle, self._pool, self.threads)

    def close(self) -> None:
        if self._pool.cache_info().currsize:
            self._pool().close()
            self._pool.cache_clear()


class SingleHash:
    """Whole digests, one at a time, with the least delay. Ctrl-C acts between its turns."""

    def __init__(self, puzzle: Puzzle, pad_rows: int, limits: Limits) -> None:
        self._size, self._lock = puzzle.digest_size, threading.Lock()
        self._program = PadProgram(puzzle, pad_rows, Limits(limits.memory), None, 1)

    def __call__(self, piece: Slice) -> bytes:
        assert self._program.plan
        board = Board([piece], self._program.plan.gap)
        batch = Batch(self._program, board)
        with self._lock:
            while batch.wait() is None:
                pass
        return board.digest(self._size)
