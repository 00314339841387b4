"""The engine: which devices work, and the calls that start searches."""

import atexit
import logging
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from typing import Any, Self

from powsmith.devices import Device, Fleet, Limits, registry
from powsmith.devices.plan import MAX_GAP
from powsmith.engine.checker import Checker
from powsmith.engine.driver import DeviceStats, Driver
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import SURE, Area, Key, Search, slice_of
from powsmith.errors import DeviceError
from powsmith.puzzles import Job, Solution

log = logging.getLogger("powsmith")

INLINE_HASHES = 2048  # A job expected to take no more is solved by the thread that asks.
GPUS_AFTER = 0.3  # Seconds of CPU search, after which it pays to look for GPUs.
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
        self._duty = 1.0
        self._reset()
        self._start()
        _engines.add(self)

    def _reset(self) -> None:
        """Also in a forked child, which has none of the parent's threads."""
        self.scheduler, self.checker = Scheduler(), Checker(self.limits)
        self._drivers: list[Driver] = []
        self._cpu: Driver | None = None
        self._cpu_seconds = 0.0
        self._starting = threading.RLock()
        self._gpus_sought = bool(self._asked)
        self._seeking = 0
        self._hope_until = 0.0  # Until then, a fleet may still replace the last device.
        self._failed: list[tuple[str, int]] = []  # APIs and vendors.

    def _start(self) -> None:
        with self._starting:
            if not self._drivers:
                names = [str(name) for name in self._asked or ["cpu"] if not isinstance(name, Device | Fleet)]
                given = [device for device in self._asked if isinstance(device, Device | Fleet)]
                chosen = (*registry.named(names, self._threads), *given)
                for fleet in (fleet for fleet in chosen if isinstance(fleet, Fleet)):
                    self._follow(fleet)  # First, as this may fail.
                for device in (device for device in chosen if isinstance(device, Device)):
                    self.add(device)

    def _follow(self, fleet: Fleet) -> None:
        """Put a fleet's devices to work, now and as they join."""

        def admit() -> None:
            for device in fleet.arrivals():
                self.add(device)
            if not all(driver.retired for driver in self._drivers):
                self._hope_until = time.monotonic() + fleet.patience

        def keep_admitting() -> None:
            try:
                with closing(fleet):
                    while not self.scheduler.closed:
                        admit()
                        self._fail_stranded()
            except Exception as error:  # Whatever its library raises.
                log.warning("no more devices can join: %s", error)
                self._hope_until = 0.0
                self._fail_stranded()

        admit()
        self.in_background(keep_admitting)
        # Exit handlers run last to first, and ours must precede any that the fleet's library just added.
        atexit.unregister(_close_all)
        atexit.register(_close_all)

    def add(self, device: Device) -> None:
        """Put one more device to work."""
        driver = Driver(device, self)
        driver.duty = self._duty
        if device.name == "cpu":
            self._cpu = driver
        else:
            _gpu_threads.add(driver.thread)
        with self.scheduler.changed:  # It must not take work before it is listed, nor be joined unstarted.
            driver.thread.start()
            self._drivers = [*self._drivers, driver]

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
            self._submit(search)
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
            self._submit(search)
        else:
            search.exhaust()
        return search

    def digest(self, job: Job, row: int, nonce: int) -> bytes:
        """The hash of one attempt, as the host checks it."""
        return self.checker.digest(job, row, nonce)

    def _solved_here(self, search: Search[Solution]) -> bool:
        cpu, job = self._cpu, search.job
        loaded = cpu.programs.get(search.key) if cpu and not cpu.retired and cpu.duty else None
        if not cpu or not loaded or not (run_here := loaded.program.run_here):
            return False
        row, _, nonce, nonces, _ = search.todo[-1]
        nonces = min(nonces, int(SURE * job.expected), (1 << 32) - nonce % (1 << 32))
        piece = slice_of(job, Area(row, 1, nonce, nonces, True), job.puzzle.deciding_word(job.target))
        outcome = run_here(piece)
        try:
            found = self.checker.solutions(search, piece, outcome)
        except DeviceError as error:
            cpu.retire(error)
            return False
        if found:
            cpu.hashes += outcome.hashes
            search.hashes = outcome.hashes
            search.set_result(found[0])
        return bool(found)

    def _submit(self, search: Search[Any]) -> None:
        if not self._drivers:
            self._start()
        self.scheduler.add(search)
        if all(driver.retired for driver in self._drivers):
            self._fail_stranded()

    def warm(self, job: Job) -> None:
        """Start the GPUs now; compile, test and tune this job's kernel on each device that will run it."""
        self._start()
        self._seek_gpus()
        # It has no work and never ends by itself, but drivers load its program before all else.
        waiting: Search[None] = Search(job, [], False, priority=sys.maxsize)
        self._submit(waiting)
        try:
            with self.scheduler.changed:
                while not waiting.done() and (
                    self._seeking or any(d.must_load(waiting) for d in self._drivers)
                ):
                    self.scheduler.changed.wait(0.1)
            self._fail_stranded()
            if waiting.done():
                waiting.result()
            for driver in self.working_on(job):
                if loaded := driver.programs.get(waiting.key):
                    # Not on this thread, which could not take a signal while the compiler runs.
                    tuner = self.in_background(loaded.tune, gpu=driver is not self._cpu)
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

        self.in_background(warm, gpu=False)
        return done

    def working_on(self, job: Job) -> list[Driver]:
        key = (job.puzzle, job.pad_rows)
        return [d for d in self._drivers if key in d.programs and not d.retired and not self.rests(d, key)]

    # Devices

    def stats(self) -> list[DeviceStats]:
        return [driver.stats() for driver in self._drivers]

    def throttle(self, duty: float, device: str | None = None) -> None:
        """Let a device, or all, work for this share of the time. 0 pauses it."""
        if not 0 <= duty <= 1:
            raise ValueError(f"the duty must be from 0 to 1, not {duty}")
        if device is None:
            self._duty = duty
        for driver in self._drivers:
            if device in (None, driver.device.name):
                driver.duty = duty
        self.scheduler.wake()

    def limits(self) -> Limits:
        return Limits(self._memory, self.batch_seconds, self._lookup_gap)

    def rests(self, driver: Driver, key: Key) -> bool:
        """Unless it was named, the CPU leaves a puzzle to the GPUs that have proved themselves on it."""
        if self._asked or driver is not self._cpu:
            return False
        return any(
            other is not driver and not other.retired and key in other.programs for other in self._drivers
        )

    def worked(self, driver: Driver, seconds: float) -> None:
        self._cpu_seconds += seconds
        if self._cpu_seconds > GPUS_AFTER:
            self._seek_gpus()

    def lost(self, driver: Driver) -> None:
        """A device was retired, or has no room for a search."""
        device = driver.device
        if driver.retired:
            log.warning("%s is retired: %s", device.name, driver.retired)
        if driver.retired and not self._asked and driver is not self._cpu:
            self._failed.append((device.name.partition(":")[0], device.vendor))
            self._gpus_sought = False  # Another API may still reach the card.
        self._seek_gpus()
        self._fail_stranded()

    def _seek_gpus(self) -> None:
        if self._gpus_sought:
            return
        with self.scheduler.changed:
            if self._gpus_sought or self.scheduler.closed:
                return
            self._gpus_sought = True
            self._seeking += 1
        try:
            self.in_background(self._add_gpus)
        except RuntimeError as error:  # No thread can be had, and nobody must wait for this one.
            log.warning("cannot look for GPUs: %s", error)
            self._end_seeking()

    def _add_gpus(self) -> None:
        try:
            if registry.forked_from_gpu_user(real=True):
                log.warning("using the CPU: GPUs do not work in a child forked after one was started")
                return
            with self._starting:
                working = {d.device.vendor for d in self._drivers if not d.retired and d is not self._cpu}
                backends = (name for name in registry.GPU_BACKENDS if not self.scheduler.closed)
                for device in registry.best_gpus(self._failed, working, backends):
                    self.add(device)
        finally:
            self._end_seeking()

    def _end_seeking(self) -> None:
        with self.scheduler.changed:
            self._seeking -= 1
            self.scheduler.changed.notify_all()
        self._fail_stranded()

    def _fail_stranded(self) -> None:
        """End the searches that no device is left to run."""
        if time.monotonic() < self._hope_until and all(driver.retired for driver in self._drivers):
            return
        for search in [] if self._seeking else self.scheduler.snapshot():
            errors = [
                DeviceError(f"{d.device.name} is retired: {d.retired}")
                if d.retired
                else d.refused.get(search)
                for d in self._drivers
            ]
            if all(errors):
                search.end(errors[0] if len(errors) == 1 else DeviceError("; ".join(map(str, errors))))

    def in_background(self, function: Callable[[], None], gpu: bool = True) -> threading.Thread:
        """The process's exit waits a little for a function that may be calling a `gpu`'s driver."""
        thread = threading.Thread(target=function, name="powsmith set-up", daemon=True)
        if gpu:
            _gpu_threads.add(thread)
        thread.start()
        return thread

    def close(self) -> None:
        """Cancel all searches and release the devices. It does not wait for a compiler."""
        self.scheduler.closed = True
        for search in self.scheduler.snapshot():
            search.cancel()
        self.scheduler.wake()
        self.checker.close()
        for driver in self._drivers:
            if not driver.loading and driver.thread is not threading.current_thread():
                driver.thread.join(1)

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


_engines: weakref.WeakSet[Engine] = weakref.WeakSet()
_gpu_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
_shared: dict[object, Engine] = {}
_sharing = threading.Lock()


def shared_engine(device: str | Sequence[str] | None = None, threads: int | None = None) -> Engine:
    """The process's engine for these devices, so that library calls share kernels, threads and turns."""
    key = ((device,) if isinstance(device, str) else tuple(device or ()), threads)
    with _sharing:
        if key not in _shared or _shared[key].scheduler.closed:
            _shared[key] = Engine(key[0], threads=threads)
        return _shared[key]


@atexit.register
def _close_all() -> None:
    for engine in list(_engines):
        engine.close()
    # A thread that is inside a driver while the process tears that down can crash it.
    deadline = time.monotonic() + 5
    for thread in list(_gpu_threads):
        if thread.is_alive():
            thread.join(max(0, deadline - time.monotonic()))


def _after_fork() -> None:
    global _sharing
    _sharing = threading.Lock()
    _gpu_threads.clear()
    for engine in _engines:
        if not engine.scheduler.closed:
            engine._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
