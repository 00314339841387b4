"""The engine: searches, on the devices that were asked for."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, Self

from powsmith.devices import Device, Fleet
from powsmith.engine import inline, lifetime
from powsmith.engine.areas import Area
from powsmith.engine.calls import Calls
from powsmith.engine.queue import Queue
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import First, Search, Warming
from powsmith.engine.supervisor import Supervisor
from powsmith.engine.worker import DeviceStats, Worker
from powsmith.errors import PowsmithError, PuzzleError
from powsmith.kernels.plan import MAX_GAP, Limits
from powsmith.puzzles import Job, Solution

MAX_THREADS = 4096


class Engine(Calls):
    """Runs any number of searches at once, for any number of threads.

    Without `devices` it starts on the CPU and moves to the best GPUs once there is enough to do.
    `memory` (bytes for each device), `lookup_gap` and `batch_seconds` bound memory-hard puzzles' plans.
    One that is dropped, with all its searches, closes by itself.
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
        named = [devices] if isinstance(devices, str) else list(devices or ())
        self._supervisor = Supervisor(self, named, threads, Limits(memory, None, lookup_gap), duty=1)
        try:
            self._supervisor.start()
            lifetime.engines.add(self)
        except BaseException:
            self.close(0)
            raise

    def after_fork(self) -> None:
        if not self.scheduler.closed:
            for search in list(self.scheduler.searches):
                search.disown(PowsmithError("the search was started before a fork, and runs in the parent"))
            old = self._supervisor
            self._supervisor = Supervisor(self, old.named, old.threads, old.limits, old.duty)

    @property
    def scheduler(self) -> Scheduler:
        return self._supervisor.scheduler

    @property
    def batch_seconds(self) -> float | None:
        return self._supervisor.limits.batch_seconds

    @batch_seconds.setter
    def batch_seconds(self, seconds: float | None) -> None:
        self._supervisor.limits = self._supervisor.limits._replace(batch_seconds=seconds)

    # Searches

    def submit(self, search: Search[Any]) -> None:
        search.engine = self
        if not search.todo:
            search.end(search.conclusion())
            return
        try:
            solved = isinstance(search, First) and inline.trivial(self._supervisor, search.job, search.area)
        except PuzzleError as error:
            search.end(error)
            return
        if solved:
            solution, search.hashes = solved
            search.set_result(solution)
        else:
            self._supervisor.submit(search)

    def _found_here(self, job: Job, area: Area) -> Solution | None:
        solved = inline.trivial(self._supervisor, job, area)
        return solved[0] if solved else None

    def _search_here(self, search: Search[Any], timeout: float | None) -> None:
        if timeout is None or timeout > 10 * inline.WAITING_SECONDS:
            inline.while_waiting(self._supervisor, search)

    def queue(self) -> Queue:
        """A new line of searches, each of which starts behind the earlier ones."""
        return Queue(self.submit, self.scheduler)

    def digest(self, job: Job, row: int, nonce: int) -> bytes:
        """The hash of one attempt, as the host checks it."""
        Area.of(job, range(row, row + 1), range(nonce, nonce + 1))  # It refuses what the job does not have.
        return self._supervisor.checker.digest(job, row, nonce)

    def warm(self, job: Job) -> None:
        """Start the GPUs now; compile, test and tune this job's kernel on each device that will run it."""
        supervisor, waiting = self._supervisor, Warming(job)
        try:
            supervisor.submit(waiting)
            supervisor.want_gpus()
            while supervisor.prepares(waiting):
                if waiting.ends_within(0.01):
                    break
            supervisor.fail_stranded()
            if waiting.done():
                waiting.result()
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

        lifetime.in_background(warm, "set-up")
        return done

    # Devices

    def stats(self) -> list[DeviceStats]:
        return [worker.stats() for worker in self._supervisor.workers]

    def throttle(self, duty: float, device: str | None = None) -> None:
        """Let a device, or all, work for this share of the time. 0 pauses it."""
        if not 0 <= duty <= 1:
            raise ValueError(f"the duty must be from 0 to 1, not {duty}")
        if device is None:
            self._supervisor.duty = duty
        for worker in self._supervisor.workers:
            if device in (None, worker.device.name):
                worker.duty = duty
        self.scheduler.wake()

    def working_on(self, job: Job) -> list[Worker]:
        search = Warming(job)
        return [worker for worker in self._supervisor.workers if worker.runs(search) and worker.wants(search)]

    def close(self, patience: float = 1) -> None:
        """Cancel all searches and release the devices. It does not wait for a compiler."""
        self._supervisor.close(patience)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_shared: dict[object, Engine] = {}


def shared_engine(device: str | Sequence[str] | None = None, threads: int | None = None) -> Engine:
    """The process's engine for these devices, so that library calls share kernels, threads and turns."""
    key = ((device,) if isinstance(device, str) else tuple(device or ()), threads)
    with lifetime.sharing:
        if key not in _shared or _shared[key].scheduler.closed:
            _shared[key] = Engine(key[0], threads=threads)
        return _shared[key]
