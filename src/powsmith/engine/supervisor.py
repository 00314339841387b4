"""Which devices work: starting them, seeking GPUs, watching them, and failing when none is left."""

import logging
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

from powsmith.devices import Device, Fleet, registry
from powsmith.engine import lifetime, watchdog
from powsmith.engine.checker import Checker
from powsmith.engine.scheduler import Scheduler
from powsmith.engine.search import Search
from powsmith.engine.threads import Wakeup
from powsmith.engine.worker import Worker
from powsmith.errors import DeviceError, NotEnoughMemory, PuzzleError
from powsmith.kernels.plan import Limits

log = logging.getLogger("powsmith")

GPUS_AFTER = 0.3  # Seconds of CPU search, done or expected, for which it pays to look for GPUs.
_FASTEST_THREAD = 2e8  # Hashes a second. A search that is long even at this rate needs no measuring.
RETIRED_KEPT = 64  # Devices that stay listed once retired. A fleet may retire new ones for ever.


def _joined(errors: Sequence[Exception]) -> Exception:
    """One error for the objections of all devices."""
    if len(errors) == 1:
        return errors[0]
    kinds, message = {type(error) for error in errors}, "; ".join(map(str, errors))
    if PuzzleError in kinds:
        return PuzzleError(message)
    return NotEnoughMemory(message) if kinds == {NotEnoughMemory} else DeviceError(message)


class Supervisor:
    """An engine's threads and all that they share. A forked child, which has none of them, gets a new one."""

    def __init__(
        self,
        engine: object,
        named: Sequence[str | Device | Fleet],
        threads: int | None,
        limits: Limits,
        duty: float,
    ) -> None:
        self._engine = weakref.ref(engine)
        self.named, self.threads, self.limits, self.duty = named, threads, limits, duty
        self.scheduler, self.checker = Scheduler(), Checker(limits.memory)
        self.workers: list[Worker] = []
        self.cpu: Worker | None = None
        self._wakeup = Wakeup()
        self._cpu_seconds = 0.0
        self._starting = threading.RLock()
        self._gpus_wanted = False
        self._gpus_sought = bool(named)
        self._seeker: threading.Thread | None = None
        self._hope_until = 0.0  # Until then, a fleet may still replace the last device.
        self._failed: list[tuple[str, int]] = []  # APIs and vendors.

    def start(self) -> None:
        with self._starting:
            if self.workers:
                return
            names = [str(name) for name in self.named or ["cpu"] if not isinstance(name, Device | Fleet)]
            chosen = [*registry.named(names, self.threads), *self.named]
            for fleet in chosen:
                if isinstance(fleet, Fleet):  # First, as this may fail.
                    self._admit(fleet)
                    lifetime.in_background(partial(self._follow, fleet), "fleet", gpu=True)
                    lifetime.close_first()  # Before any exit handler that the fleet's library has just added.
            lifetime.in_background(self._supervise, "supervisor")
            for device in chosen:
                if isinstance(device, Device):
                    self._add(device)

    def _admit(self, fleet: Fleet) -> None:
        for device in fleet.arrivals():
            self._add(device)
        if not self._all_retired:
            self._hope_until = time.monotonic() + fleet.patience

    def _follow(self, fleet: Fleet) -> None:
        try:
            with closing(fleet):
                while not self.scheduler.closed:
                    self._admit(fleet)
                    self.fail_stranded()
        except Exception as error:  # Whatever its library raises.
            log.warning("no more devices can join: %s", error)
            self._hope_until = 0.0
            self.fail_stranded()

    def _add(self, device: Device) -> None:
        with self.scheduler.lock:  # It must not take work before it is listed.
            worker = Worker(device, self, self.duty)
            if device.is_host:
                self.cpu = worker
            self.scheduler.wakeups.append(worker.wakeup)
            self.workers = [*self.workers, worker]

    @property
    def _gpus(self) -> list[Worker]:
        return [worker for worker in self.workers if worker is not self.cpu]

    @property
    def _all_retired(self) -> bool:
        return all(worker.retired for worker in self.workers)

    def submit(self, search: Search[Any]) -> None:
        if not self.workers:
            self.start()
        self.scheduler.add(search)
        threads = self.cpu.device.threads if self.cpu else 1
        if not self._gpus_sought and search.expected > GPUS_AFTER * _FASTEST_THREAD * threads:
            self.want_gpus()
        if self._all_retired:
            self.fail_stranded()

    def worked(self, seconds: float, seconds_to_go: float) -> None:
        self._cpu_seconds += seconds
        if self._cpu_seconds + seconds_to_go > GPUS_AFTER:
            self.want_gpus()
        self._share_cores()

    def _share_cores(self) -> None:
        """Starting a GPU is work for the CPU, and worth far more than one thread's hashing."""
        if self.cpu and not self.named:
            starting = any(gpu.loader.loading for gpu in self._gpus)
            self.cpu.device.leaves_a_core = starting or self.seeking

    def lost(self, worker: Worker) -> None:
        """Needs the lock, so that nobody sees a retired card without the search for its successor."""
        device = worker.device
        if not self.named and worker is not self.cpu:
            self._failed.append((device.name.partition(":")[0], device.vendor))
            self._gpus_sought = False  # Another API may still reach the card.
        self._forget_retired()

    def _forget_retired(self) -> None:
        """The next in line takes over the counts of one that is forgotten, so that no total falls."""
        retired = [worker for worker in self.workers if worker.retired]
        if len(retired) > RETIRED_KEPT:
            oldest, heir = retired[:2]
            heir.hashes += oldest.hashes
            heir.errors += oldest.errors
            self.workers = [worker for worker in self.workers if worker is not oldest]
            self.scheduler.wakeups = [worker.wakeup for worker in self.workers]

    def reassign(self) -> None:
        """A device was retired, or has refused a search."""
        self.want_gpus()
        self.scheduler.wake()
        self.fail_stranded()

    # Seeking GPUs. Any thread may want them, and the supervisor acts on that.

    def want_gpus(self) -> None:
        if not self._gpus_sought:
            self._gpus_wanted = True
            self._share_cores()
            if not self._seeker:  # It wakes us as it ends. Until then, that would only put off the watchdog.
                self._wakeup.set()

    @property
    def seeking(self) -> bool:
        return (self._gpus_wanted and not self._gpus_sought) or bool(self._seeker)

    def prepares(self, search: Search[Any]) -> bool:
        """Whether a device may yet be found for the search, or load or tune its program."""
        with self.scheduler.lock:
            return self.seeking or any(worker.prepares(search) for worker in self.workers)

    def _supervise(self) -> None:
        dog = watchdog.Watchdog()
        while not self.scheduler.closed:
            if not self._wakeup.wait(watchdog.TICK_SECONDS):
                dog.tick(self.workers)
                if self._seeker and dog.age(self._seeker) > watchdog.DISCOVERY_TICKS:
                    log.warning("going on without further GPUs: their driver does not answer")
                    self._sought()
                if self.scheduler.searches:  # Ctrl-C may have struck before a search was announced.
                    self.scheduler.wake()
                if self._engine() is None:
                    self.close(patience=0)
            if self._gpus_wanted and not self._gpus_sought and not self._seeker:
                self._seek()
        self.scheduler.threads.close()
        self.checker.close()

    def _seek(self) -> None:
        with self.scheduler.lock:
            try:
                self._seeker = lifetime.in_background(self._add_gpus, "discovery", gpu=True)
            except RuntimeError as error:  # No thread can be had, and nobody must wait for this one.
                log.warning("cannot look for GPUs: %s", error)
            self._gpus_sought = True
        self.fail_stranded()

    def _add_gpus(self) -> None:
        with self.scheduler.lock:  # Until it is noted as the seeker.
            working = {gpu.device.vendor for gpu in self._gpus if not gpu.retired}
        try:
            if registry.forked_from_gpu_user(real=True):
                log.warning("using the CPU: GPUs do not work in a child forked after one was started")
                return
            backends = (name for name in registry.GPU_BACKENDS if self._ready_for_more())
            for device in registry.best_gpus(self._failed, working, backends):
                self._add(device)
        finally:
            self._sought()

    def _sought(self) -> None:
        self._seeker = None
        self._share_cores()
        self._wakeup.set()
        self.fail_stranded()

    def _ready_for_more(self) -> bool:
        """Importing another back end holds the GIL, so the cards that were found get to start first."""
        gpus, deadline = self._gpus, time.monotonic() + 2

        def starting(gpu: Worker) -> bool:
            return not gpu.retired and not gpu.launches and bool(self.scheduler.searches)

        while any(map(starting, gpus)) and time.monotonic() < deadline:
            time.sleep(0.02)
        return not self.scheduler.closed

    def fail_stranded(self) -> None:
        """End the searches that no device is left to run."""
        if self.seeking:
            return
        for search in self.scheduler.snapshot():
            workers = self.workers
            errors = [error for worker in workers if (error := worker.objection(search))]
            # Only after the objections, since the last device may be retired at any moment.
            if time.monotonic() < self._hope_until and all(worker.retired for worker in workers):
                return
            if errors and len(errors) == len(workers):
                search.end(_joined(errors))

    def close(self, patience: float) -> None:
        """It waits that many seconds for the devices, but not for one that is compiling."""
        self.scheduler.closed = True
        for search in self.scheduler.snapshot():
            search.cancel()
        self.scheduler.wake()
        self._wakeup.set()
        deadline = time.monotonic() + patience
        for worker in self.workers:
            if not worker.loader.calls and worker.thread is not threading.current_thread():
                worker.thread.join(max(0, deadline - time.monotonic()))
            if worker.thread.is_alive():
                worker.device.abort()
