"""The engine: the calls that start searches."""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Self

from powsmith.devices import Device, Fleet, Limits
from powsmith.devices.plan import MAX_GAP
from powsmith.engine import lifetime
from powsmith.engine.driver import DeviceStats, Driver
from powsmith.engine.roster import Roster
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import SURE, Area, Search, slice_of
from powsmith.errors import DeviceError
from powsmith.puzzles import Job, Solution

INLINE_HASHES = 2048  # A job expected to take no more is solved by the thread that asks.
MAX_THREADS = 4096


class Engine:
    """Runs any number of searches at once, for any number of threads.

    Without `devices` it starts on the CPU and moves to the best GPUs once there is enough to do.
    `memory` (bytes for each device), `lookup_gap` and `batch_seconds` bound memory-hard puzzles' plans.
    """

    def __init__(
        self,
        devices: str | Sequence[str | Device | Fleet] | None = None,
        *,
        threads: int | None = None,
        memory: int | None = None,
        lookup_gap: int | None = None,
    ) -> None:
        for name, value, most in ("threads", threads, MAX_THREADS), ("the lookup gap", lookup_gap, MAX_GAP):
            if value is not None and not (hasattr(value, "__index__") and 1 <= value <= most):
                raise ValueError(f"{name} must be from 1 to {most}, not {value!r}")
        if memory is not None and memory < 1:
            raise ValueError(f"memory must be a positive number of bytes, not {memory}")
        self._asked = [devices] if isinstance(devices, str) else list(devices or ())
        self._threads, self._memory, self._lookup_gap = threads, memory, lookup_gap
        self.batch_seconds: float | None = None
        self._roster = Roster(self._asked, threads, self._limits, duty=1)
        self._roster.start()
        lifetime.engines.add(self)

    def after_fork(self) -> None:
        self._roster = Roster(self._asked, self._threads, self._limits, self._roster.duty)

    @property
    def scheduler(self) -> Scheduler:
        return self._roster.scheduler

    # Searches

    def solve(
        self,
        job: Job,
        *,
        nonces: range | None = None,
        rows: range | None = None,
        priority: int = 0,
        check_on: Callable[[Callable[[], None]], object] | None = None,
    ) -> Search[Solution]:
        """Any one solution, sought from a random nonce on. The result is NoSolution if there is none.

        Given an event loop's `call_soon_threadsafe` as `check_on`, hits are checked there instead of on a
        thread between the device and the loop. For a quick hash, that thread's waking is most of the wait.
        """
        area = _area(job, rows, nonces, first=True)
        skip = int.from_bytes(os.urandom(9)) % (area.nonces or 1)
        # Each group of rows is searched whole before the next, so only the first starts at random.
        rows_first = min(area.rows, 256)
        areas = [
            Area(area.row, rows_first, area.nonce + skip, area.nonces - skip, True),
            Area(area.row, rows_first, area.nonce, skip, True),
            Area(area.row + rows_first, area.rows - rows_first, area.nonce, area.nonces, True),
        ]
        search: Search[Solution] = Search(job, areas, True, priority)
        search.check_on = check_on
        if not search.todo:
            search.exhaust()
        elif job.expected > INLINE_HASHES or not self._solved_here(search):
            self._roster.submit(search)
        return search

    def scan(
        self,
        job: Job,
        *,
        nonces: range | None = None,
        rows: range | None = None,
        priority: int = 0,
        on_solution: Callable[[Solution], Any] | None = None,
        best_only: bool = False,
    ) -> Search[list[Solution]]:
        """Every solution, exactly once: in the result, sorted, or passed to `on_solution` as it is found.

        `on_solution` runs on a thread of the engine. With `best_only` the result has one solution at most.
        """
        if best_only and on_solution:
            raise ValueError("the best solution is known only at the end: give best_only or on_solution")
        search: Search[list[Solution]] = Search(job, [_area(job, rows, nonces, first=False)], False, priority)
        search.on_solution, search.best_only = on_solution, best_only
        if search.todo:
            self._roster.submit(search)
        else:
            search.exhaust()
        return search

    def digest(self, job: Job, row: int, nonce: int) -> bytes:
        """The hash of one attempt, as the host checks it."""
        _area(job, range(row, row + 1), range(nonce, nonce + 1), first=False)
        return self._roster.checker.digest(job, row, nonce)

    def _solved_here(self, search: Search[Solution]) -> bool:
        cpu, job = self._roster.cpu, search.job
        loaded = cpu.programs.get(search.key) if cpu and not cpu.retired and cpu.duty else None
        if not cpu or not loaded or not (run_here := loaded.program.run_here):
            return False
        row, _, nonce, nonces, _ = search.todo[-1]
        nonces = min(nonces, int(SURE * job.expected), (1 << 32) - nonce % (1 << 32))
        piece = slice_of(job, Area(row, 1, nonce, nonces, True), job.puzzle.deciding_word(job.target))
        outcome = run_here(piece)
        try:
            found = self._roster.checker.solutions(search, piece, outcome)
        except DeviceError as error:
            cpu.retire(error)
            return False
        if found:
            cpu.hashes += outcome.hashes
            search.hashes = outcome.hashes
            search.set_result(found[0])
        return bool(found)

    def warm(self, job: Job) -> None:
        """Start the GPUs now; compile, test and tune this job's kernel on each device that will run it."""
        self._roster.start()
        self._roster.seek_gpus()
        # It has no work and never ends by itself, but drivers load its program before all else.
        waiting: Search[None] = Search(job, [], False, priority=sys.maxsize)
        self._roster.submit(waiting)
        try:
            with self.scheduler.changed:
                while not waiting.done() and (
                    self._roster.seeking or any(d.must_load(waiting) for d in self._roster.drivers)
                ):
                    self.scheduler.changed.wait(0.1)
            self._roster.fail_stranded()
            if waiting.done():
                waiting.result()
            for driver in self.working_on(job):
                if loaded := driver.programs.get(waiting.key):
                    # Not on this thread, which could not take a signal while the compiler runs.
                    tuner = lifetime.in_background(loaded.tune, gpu=driver is not self._roster.cpu)
                    while tuner.is_alive() and not waiting.done():
                        tuner.join(0.1)
        finally:
            waiting.cancel()

    def warming(self, job: Job) -> Future[None]:
        """`warm` in the background. Neither `close` nor an event loop's shutdown waits for it."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()

        def warm() -> None:
            try:
                self.warm(job)
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        lifetime.in_background(warm, gpu=False)
        return done

    # Devices

    def stats(self) -> list[DeviceStats]:
        return [driver.stats() for driver in self._roster.drivers]

    def throttle(self, duty: float, device: str | None = None) -> None:
        """Let a device, or all, work for this share of the time. 0 pauses it."""
        if not 0 <= duty <= 1:
            raise ValueError(f"the duty must be from 0 to 1, not {duty}")
        self._roster.throttle(duty, device)

    def working_on(self, job: Job) -> list[Driver]:
        return self._roster.working_on(job)

    def _limits(self) -> Limits:
        return Limits(self._memory, self.batch_seconds, self._lookup_gap)

    def close(self) -> None:
        """Cancel all searches and release the devices. It does not wait for a compiler."""
        self._roster.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _area(job: Job, rows: range | None, nonces: range | None, first: bool) -> Area:
    if not isinstance(job, Job):
        raise ValueError(f"a search takes a Job(puzzle, data, target), not a {type(job).__name__}")
    bounds: list[int] = []
    for name, chosen, count in ("rows", rows, job.rows), ("nonces", nonces, job.puzzle.nonces):
        if chosen is not None and not isinstance(chosen, range):
            raise ValueError(
                f"the {name} must be a range, such as range(1000), not a {type(chosen).__name__}"
            )
        start, stop = (0, count) if chosen is None else (chosen.start, chosen.stop)
        if not 0 <= start <= stop <= count or (chosen is not None and chosen.step != 1):
            raise ValueError(
                f"the {name} must be consecutive and within 0 to {count - 1}, not {start} to {stop - 1}"
            )
        bounds += start, stop - start
    return Area(bounds[0], bounds[1], bounds[2], bounds[3], first)


_shared: dict[object, Engine] = {}


def shared_engine(device: str | Sequence[str] | None = None, threads: int | None = None) -> Engine:
    """The process's engine for these devices, so that library calls share kernels, threads and turns."""
    key = ((device,) if isinstance(device, str) else tuple(device or ()), threads)
    with lifetime.sharing:
        if key not in _shared or _shared[key].scheduler.closed:
            _shared[key] = Engine(key[0], threads=threads)
        return _shared[key]
