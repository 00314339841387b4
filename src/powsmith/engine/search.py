"""One search: a future, and the part of its rows and nonces that nobody has taken yet."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from powsmith.devices import Launch, Program, Slice
from powsmith.devices.base import HIT_CAPACITY
from powsmith.errors import NoSolution
from powsmith.puzzles import Job, Puzzle, Solution

Result = TypeVar("Result")
Key = tuple[Puzzle, int]  # Searches with equal keys run on one program: the puzzle and its scratchpad's size.
_SIGNAL_SECONDS = 0.1  # On Windows, Ctrl-C does not interrupt a wait for a lock.
SURE = 8  # So many times the expected work fails to find a solution once in 3,000 tries.


class Area(NamedTuple):
    row: int
    rows: int
    nonce: int
    nonces: int
    first: bool


def slice_of(job: Job, area: Area, bound: int) -> Slice:
    size = job.puzzle.row_size
    row_data = job.table[area.row * size : (area.row + area.rows) * size]
    return Slice(job.data, row_data, job.pad_rows, bound, area.first, *area[:4])


class Search(Future[Result]):
    """Cancelling the future stops the search. `priority` may be changed while it runs: higher goes first.

    Everything below `wait` is the engine's, and guarded by its scheduler's lock.
    """

    def __init__(self, job: Job, areas: list[Area], first: bool, priority: int = 0) -> None:
        super().__init__()
        self.job, self.first, self.priority = job, first, priority
        self.key: Key = (job.puzzle, job.pad_rows)
        self.hashes = 0
        # The mean number of hashes that it takes.
        self.expected = job.expected if first else float(sum(area.rows * area.nonces for area in areas))
        self.target = job.target
        self.best_only = False
        self.check_on: Callable[[Callable[[], None]], object] | None = None
        self.on_solution: Callable[[Solution], Any] | None = None
        self.solutions: list[Solution] = []
        self.todo = [area for area in reversed(areas) if area.rows and area.nonces]
        self.unsettled = 0  # Hashes in the slices that are running or being checked.
        self.checking = 0  # Slices whose hits wait for the host.
        self.launches: set[tuple[Launch, int]] = set()  # Each with the slice's place in it.
        # A future's cancellation wakes `concurrent.futures.wait` only once its executor has taken note.
        self.add_done_callback(lambda search: search.cancelled() and search.set_running_or_notify_cancel())

    def wait(self, timeout: float | None = None) -> Result:
        """The result. A timeout or Ctrl-C cancels the search."""
        try:
            deadline = math.inf if timeout is None else time.monotonic() + timeout
            while not self.done():
                if (left := deadline - time.monotonic()) > 0:
                    with suppress(TimeoutError):
                        self.exception(min(left, _SIGNAL_SECONDS))
                elif self.cancel():
                    raise TimeoutError(f"no solution within {timeout:g} s")
            return self.result()
        finally:
            self.cancel()

    def end(self, result: Any) -> None:
        """Deliver a result or an exception, unless the search has just been cancelled."""
        with suppress(InvalidStateError):
            (self.set_exception if isinstance(result, BaseException) else self.set_result)(result)

    def exhaust(self) -> None:
        """All of it has been searched."""
        self.end(NoSolution("no nonce in the range solves") if self.first else sorted(self.solutions))

    @property
    def wants_work(self) -> bool:
        if self.first:
            return bool(self.todo) and not self.checking and self.unsettled < SURE * self.expected
        return bool(self.todo) and self.checking < 4

    def take(self, program: Program, hashes: float) -> Slice:
        """The next slice: about `hashes` large, or less if that is sure to solve or fill the hit buffer."""
        area = self.todo.pop()
        bound = self.job.puzzle.deciding_word(self.target)
        useful = (SURE if area.first else HIT_CAPACITY // 4) * (1 << 32) / (bound + 1)
        rows = min(area.rows, program.max_rows, max(1, int(useful)))
        if area.first:  # Lanes that have one nonce each are done sooner than one lane with many rows.
            rows = min(rows, max(1, int(useful / program.lanes)))
        nonces = max(1, round(hashes / rows / program.lanes)) * program.lanes
        # A memory-hard batch takes as long with idle lanes as with full ones.
        least = min(program.lanes, HIT_CAPACITY // 2) if self.job.pad_rows else 1
        nonces = min(nonces, max(least, int(useful / rows)), program.max_nonces)
        nonces = min(nonces, area.nonces, (1 << 32) - area.nonce % (1 << 32))
        if rows < area.rows:
            self.todo.append(area._replace(row=area.row + rows, rows=area.rows - rows))
        if nonces < area.nonces:
            self.todo.append(Area(area.row, rows, area.nonce + nonces, area.nonces - nonces, area.first))
        if (fewer := max(1, round(hashes / nonces))) <= rows // 2:  # Even one nonce for each lane takes long.
            self.todo.append(Area(area.row + fewer, rows - fewer, area.nonce, nonces, area.first))
            rows = fewer
        self.unsettled += rows * nonces
        return slice_of(self.job, Area(area.row, rows, area.nonce, nonces, area.first), bound)

    def give_back(self, piece: Slice, had_hits: bool = False) -> None:
        """A slice that ended at a false candidate is rerun to its end; one that overflowed, in halves."""
        area = Area(piece.row, piece.rows, piece.nonce, piece.nonces, piece.first and not had_hits)
        if had_hits and not piece.first and (half := area.nonces // 2):
            self.todo.append(area._replace(nonce=area.nonce + half, nonces=area.nonces - half))
            area = area._replace(nonces=half)
        self.todo.append(area)
