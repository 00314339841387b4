"""What all devices of this machine share: a launch is a board, run once or, with a scratchpad, in turns."""

import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from powsmith.devices.base import Launch, Outcome, Program, Slice
from powsmith.devices.board import Board
from powsmith.devices.plan import Plan

TURN_SECONDS = 0.04  # Longer than other launches, as the device idles for a moment between turns.
_FIRST_STEPS = 256


class Run(NamedTuple):
    """A kernel that has been started."""

    wait: Callable[[], None]  # Sleeps until the board's results are in.
    stop: Callable[[int], None] | None = None  # Sets a slice's stop flag; may be called after `wait`.


class LocalProgram(Program):
    plan: Plan | None = None  # For a kernel with a scratchpad.
    groups = 1
    steps = _FIRST_STEPS  # That fill a turn.
    max_steps = 1 << 24

    @abstractmethod
    def start(self, board: Board) -> Run: ...

    def launch(self, slices: Sequence[Slice]) -> Launch:
        if self.plan:
            return Batch(self, Board(slices, self.plan.gap, self.groups))
        return _Once(self, Board(slices))


class _Once(Launch):
    def __init__(self, program: LocalProgram, board: Board) -> None:
        self._board, self._run = board, program.start(board)

    def wait(self) -> list[Outcome]:
        self._run.wait()
        return self._board.outcomes()

    def stop(self, index: int) -> None:
        if self._run.stop:
            self._run.stop(index)


class Batch(Launch):
    def __init__(self, program: LocalProgram, board: Board) -> None:
        self._program, self._board = program, board
        self._run: Run | None = None

    def wait(self) -> list[Outcome] | None:
        program, started = self._program, time.perf_counter()
        self._board.allow(program.steps, fresh=self._run is None)
        self._run = program.start(self._board)
        self._run.wait()
        if not self._board.paused:
            return self._board.outcomes()
        # Steps of the reading sweep cost more than those of the filling one, so grow with care.
        scale = min(TURN_SECONDS / (time.perf_counter() - started), 4)
        program.steps = max(16, min(int(program.steps * scale), program.max_steps))
        return None

    def stop(self, index: int) -> None:
        if self._run and self._run.stop:
            self._run.stop(index)
