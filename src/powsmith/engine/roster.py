"""Which devices work: starting them, seeking GPUs, resting the CPU, and failing when none is left."""

import logging
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from powsmith.devices import Device, Fleet, registry
from powsmith.engine import lifetime, watchdog
from powsmith.engine.checker import Checker
from powsmith.engine.crew import Crew
from powsmith.engine.feeder import Feeder
from powsmith.engine.scheduler import Bell, Scheduler
from powsmith.engine.search import Search, Warming
from powsmith.errors import DeviceError, PuzzleError
from powsmith.kernels.plan import Limits
from powsmith.puzzles import Job

log = logging.getLogger("powsmith")

GPUS_AFTER = 0.3  # Seconds of CPU search, done or expected, for which it pays to look for GPUs.
_FASTEST_THREAD = 2e8  # Hashes a second. A search that is long even at this rate needs no measuring.


class Roster:
    """An engine's threads and all that they share. A forked child, which has none of them, gets a new one."""

    def __init__(
        self,
        engine: object,
        asked: Sequence[str | Device | Fleet],
        threads: int | None,
        allowed: Limits,
        duty: float,
    ) -> None:
        self._engine = weakref.ref(engine)
        self._asked, self._threads, self.allowed, self.duty = asked, threads, allowed, duty
        self.scheduler, self.checker, self.crew = Scheduler(), Checker(self.limits), Crew()
        self.feeders: list[Feeder] = []
        self.cpu: Feeder | None = None
        self._feeding: list[threading.Thread] = []
        self._bell = Bell()
        self._cpu_seconds = 0.0
        self._starting = threading.RLock()
        self._gpus_wanted = False
        self._gpus_sought = bool(asked)
        self._seeker: threading.Thread | None = None
        self._hope_until = 0.0  # Until then, a fleet may still replace the last device.
        self._failed: list[tuple[str, int]] = []  # APIs and vendors.

    def limits(self) -> Limits:
        return self.allowed

    def start(self) -> None:
        with self._starting:
            if not self.feeders:
                names = [str(name) for name in self._asked or ["cpu"] if not isinstance(name, Device | Fleet)]
                given = [device for device in self._asked if isinstance(device, Device | Fleet)]
                chosen = (*registry.named(names, self._threads), *given)
                for fleet in (fleet for fleet in chosen if isinstance(fleet, Fleet)):
                    self._follow(fleet)  # First, as this may fail.
                lifetime.in_background(self._supervise, "supervisor")
                for device in (device for device in chosen if isinstance(device, Device)):
                    self.add(device)

    def _follow(self, fleet: Fleet) -> None:
        """Put a fleet's devices to work, now and as they join."""

        def admit() -> None:
            for device in fleet.arrivals():
                self.add(device)
            if not all(feeder.retired for feeder in self.feeders):
                self._hope_until = time.monotonic() + fleet.patience

        def keep_admitting() -> None:
            try:
                with closing(fleet):
                    while not self.scheduler.closed:
                        admit()
                        self.fail_stranded()
            except Exception as error:  # Whatever its library raises.
                log.warning("no more devices can join: %s", error)
                self._hope_until = 0.0
                self.fail_stranded()

        admit()
        lifetime.in_background(keep_admitting, "fleet", gpu=True)
        lifetime.close_first()  # Before any exit handler that the fleet's library has just added.

    def add(self, device: Device) -> None:
        """Put one more device to work."""
        feeder = Feeder(device, self, self.duty)
        with self.scheduler.lock:  # It must not take work before it is listed.
            self._feeding.append(lifetime.in_background(feeder.run, device.name, gpu=not device.is_host))
            if device.is_host:
                self.cpu = feeder
            self.scheduler.bells.append(feeder.bell)
            self.feeders = [*self.feeders, feeder]

    def submit(self, search: Search[Any]) -> None:
        if not self.feeders:
            self.start()
        self.scheduler.add(search)
        threads = self.cpu.device.threads if self.cpu else 1
        if not self._gpus_sought and search.expected > GPUS_AFTER * _FASTEST_THREAD * threads:
            self.want_gpus()
        if all(feeder.retired for feeder in self.feeders):
            self.fail_stranded()

    def working_on(self, job: Job) -> list[Feeder]:
        search = Warming(job)
        return [feeder for feeder in self.feeders if feeder.runs(search) and feeder.intake.wants(search)]

    def throttle(self, duty: float, device: str | None) -> None:
        if device is None:
            self.duty = duty
        for feeder in self.feeders:
            if device in (None, feeder.device.name):
                feeder.duty = duty
        self.scheduler.wake()

    def rests(self, device: Device, search: Search[Any]) -> bool:
        """Unless it was named, the CPU leaves a search to the GPUs that run it."""
        if self._asked or not device.is_host:
            return False
        return any(gpu.runs(search) for gpu in self.feeders if gpu.device is not device)

    def another_runs(self, device: Device, search: Search[Any]) -> bool:
        others = (feeder for feeder in self.feeders if feeder.device is not device and feeder.duty)
        return any(other.runs(search) and other.intake.wants(search) for other in others)

    def worked(self, seconds: float, seconds_to_go: float) -> None:
        self._cpu_seconds += seconds
        if self._cpu_seconds + seconds_to_go > GPUS_AFTER:
            self.want_gpus()
        self._share_cores()

    def _share_cores(self) -> None:
        """Starting a GPU is work for the CPU, and worth far more than one thread's hashing."""
        if self.cpu and not self._asked:
            starting = any(gpu.shelf.loading for gpu in self.feeders if gpu is not self.cpu)
            self.cpu.device.leaves_a_core = starting or self.seeking

    def lost(self, feeder: Feeder) -> None:
        device = feeder.device
        log.warning("%s is retired: %s", device.name, feeder.retired)
        if not self._asked and feeder is not self.cpu:
            self._failed.append((device.name.partition(":")[0], device.vendor))
            self._gpus_sought = False  # Another API may still reach the card.
        self.reassign()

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
            if not self._seeker:  # It rings as it ends. Until then, each ring would put off the watchdog.
                self._bell.ring()

    @property
    def seeking(self) -> bool:
        return (self._gpus_wanted and not self._gpus_sought) or bool(self._seeker)

    def _supervise(self) -> None:
        dog = watchdog.Watchdog()
        while not self.scheduler.closed:
            if not self._bell.sleep(watchdog.TICK_SECONDS):
                dog.tick(self.feeders)
                if self._seeker and dog.age(self._seeker) > watchdog.DISCOVERY_TICKS:
                    log.warning("going on without further GPUs: their driver does not answer")
                    self._sought()
                if self.scheduler.searches:  # Ctrl-C may have struck before a search was announced.
                    self.scheduler.wake()
                if self._engine() is None:
                    self.close(patience=0)
            if self._gpus_wanted and not self._gpus_sought and not self._seeker:
                self._seek()
        self.crew.close()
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
            working = {f.device.vendor for f in self.feeders if not f.retired and f is not self.cpu}
        try:
            if registry.forked_from_gpu_user(real=True):
                log.warning("using the CPU: GPUs do not work in a child forked after one was started")
                return
            backends = (name for name in registry.GPU_BACKENDS if self._ready_for_more())
            for device in registry.best_gpus(self._failed, working, backends):
                self.add(device)
        finally:
            self._sought()

    def _sought(self) -> None:
        self._seeker = None
        self._share_cores()
        self._bell.ring()
        self.fail_stranded()

    def _ready_for_more(self) -> bool:
        """Importing another back end holds the GIL, so the cards that were found get to start first."""
        gpus, deadline = [feeder for feeder in self.feeders if feeder is not self.cpu], time.monotonic() + 2

        def starting(gpu: Feeder) -> bool:
            return not gpu.retired and not gpu.landings and bool(self.scheduler.searches)

        while any(map(starting, gpus)) and time.monotonic() < deadline:
            time.sleep(0.02)
        return not self.scheduler.closed

    def fail_stranded(self) -> None:
        """End the searches that no device is left to run."""
        if self.seeking or (time.monotonic() < self._hope_until and all(f.retired for f in self.feeders)):
            return
        for search in self.scheduler.snapshot():
            errors = [
                DeviceError(f"{f.device.name} is retired: {f.retired}")
                if f.retired
                else f.intake.refused.get(search)
                for f in self.feeders
            ]
            if errors and all(errors):
                kinds = {type(error) for error in errors}
                kind = PuzzleError if PuzzleError in kinds else DeviceError
                search.end(errors[0] if len(errors) == 1 else kind("; ".join(map(str, errors))))

    def close(self, patience: float) -> None:
        """It waits that many seconds for the devices, but not for one that is compiling."""
        self.scheduler.closed = True
        for search in self.scheduler.snapshot():
            search.cancel()
        self.scheduler.wake()
        self._bell.ring()
        deadline = time.monotonic() + patience
        for feeder, thread in zip(self.feeders, self._feeding, strict=False):
            if not feeder.shelf.calling and thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                feeder.device.abort()
